"""Keeping whatever judges an agent's work on its usual model, while the default model changes.

The judges are the grader, a graph's verifying nodes, and the subagents that only such nodes call. If they
changed too, a lenient model would pass its own work.
"""

from collections.abc import Mapping
from dataclasses import dataclass, fields, replace
from typing import Any

from fleet.graphs.spec import GraphNode, NodeAction
from fleet.store import keys
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.messages import ModelSpec


@dataclass(frozen=True, slots=True)
class Roles:
    """An agent's team on one default model. `workers` names the agents that do the work; the rest judge."""

    home: HomeConfig
    workers: tuple[str, ...]

    @property
    def work_models(self) -> dict[str, list[ModelSpec]]:
        """The models that each worker's work can call."""
        return {name: _work_models(self.home.agents[name]) for name in self.workers}

    def is_judging(self, agent: str, key: str) -> bool:
        """Whether the model call that this agent made, under this step key, judged work."""
        if agent not in self.workers:
            return True
        return any(node.name == keys.innermost_node(key) for node in _verifiers(self.home.agents[agent]))

    def judge_models(self, agents: list[Agent]) -> dict[str, list[ModelSpec]]:
        """Return the models of the judges among these agents. A node is named as `AGENT/NODE`."""
        found = {}
        for agent in agents:
            if agent.name not in self.workers:
                found[agent.name] = list(agent.models)
            else:
                found |= {f"{agent.name}/{node.name}": _models_of(node, agent) for node in _verifiers(agent)}
        return {name: models for name, models in found.items() if models}


def assign_roles(agent: str, changed: HomeConfig, usual: HomeConfig) -> Roles:
    """Return an agent's team with its workers as in the home `changed`, and its judges as in `usual`."""
    workers = [agent]
    for name in workers:
        workers += [each for each in _delegates(changed.agents[name]) if each not in (*workers, usual.grader)]
    agents = {name: _with_usual_verifiers(changed.agents[name], usual.agents[name]) for name in workers}
    return Roles(replace(changed, agents={**usual.agents, **agents}), tuple(workers))


def _verifiers(agent: Agent) -> list[GraphNode]:
    return [node for node in agent.graph.nodes.values() if node.verifies] if agent.graph else []


def _delegates(agent: Agent) -> list[str]:
    """Return the agents to which this one hands work, other than to have it verified."""
    if not agent.graph:
        return list(agent.reaches)
    working = (node for node in agent.graph.nodes.values() if not node.verifies)
    named = {getattr(action, "agent", None) for node in working for action in node.action.nested}
    return [name for name in agent.reaches if name in named]


def _models_of(node: GraphNode, owner: Agent) -> list[ModelSpec]:
    return [model or owner.model for action in node.action.nested for model in action.models]


def _work_models(agent: Agent) -> list[ModelSpec]:
    models = list(agent.models)
    if agent.graph:
        working = (node for node in agent.graph.nodes.values() if not node.verifies)
        models = [model for node in working for model in _models_of(node, agent)]
    return [model.without_fallbacks for model in models]


def _with_usual_verifiers(agent: Agent, usual: Agent) -> Agent:
    usual_graph = usual.small_graph or usual.graph
    if not (agent.graph and usual_graph):
        return agent
    nodes = {
        name: _pinned(usual_graph.nodes[name], usual.model) if node.verifies else node
        for name, node in agent.graph.nodes.items()
    }
    return replace(agent, graph=replace(agent.graph, nodes=nodes))


def _pinned(value: Any, model: ModelSpec) -> Any:
    """Return a node, or a part of one, with `model` named wherever it would use its folder's model."""
    if isinstance(value, Mapping):
        return {name: _pinned(each, model) for name, each in value.items()}
    if not (isinstance(value, NodeAction) or hasattr(value, "action")):
        return value
    node: Any = value
    settings = {each.name: _pinned(getattr(node, each.name), model) for each in fields(node)}
    if "model" in settings:
        settings["model"] = settings["model"] or model
    return replace(node, **settings)
