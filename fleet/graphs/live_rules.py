"""The rule table as a graph or a node starts, on the live payload. Each decision goes in the run's report."""

import re
from dataclasses import replace
from typing import Any

from fleet.graphs.channels import as_list
from fleet.graphs.fake_edges import fake_edges, without_fake_edges
from fleet.graphs.loading.templates import as_text, fill_data
from fleet.graphs.patterns import summary_layers
from fleet.graphs.rules.piles import taken_whole, template_of
from fleet.graphs.spec import (
    AgentCall,
    FunctionCall,
    Graph,
    GraphNode,
    PromptCall,
    RunCommand,
    Template,
    ToolUse,
    find_all,
)
from fleet.graphs.visit import Visit
from fleet.loop.converse import prompt_capacity
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.records import DecisionRecord
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.rule_table import Fact


async def as_it_runs(graph: Graph, scope: Scope) -> Graph:
    """The graph with its fake edges cut."""
    cut = without_fake_edges(graph, scope.run.home)
    for edge in fake_edges(graph, scope.run.home) if cut is not graph else ():
        step = (scope / keys.cut_edge(f"{edge.source}.{edge.target}")).step
        if edge.cut and not step.done:
            text = f'It uses nothing that "{edge.source}" writes, so that fake edge was cut.'
            scope.emit("decision", node=edge.target, text=text)
            await step.record(kinds.DECISION, DecisionRecord(scope.part, edge.target, text))
    return cut


async def prepared(visit: Visit) -> Visit:
    """The visit as it is to run."""
    _note_duplicates(visit)
    _note_own_workspace(visit)
    for pile in taken_whole(visit.node, visit.state.graph):
        visit = await _within_window(visit, pile)
    return visit


def _note_duplicates(visit: Visit) -> None:
    for name, channel in visit.state.graph.channels.items():
        if channel.merge == "unique" and name in visit.node.reads:
            offered = sum(len(as_list(value)) for value in visit.state.writes_to(name))
            if repeats := offered - len(visit.state[name]):
                visit.decide(f'Duplicates in "{name}" marked seen and left out: {repeats:,} of {offered:,}.')


def _note_own_workspace(visit: Visit) -> None:
    node, graph, home = visit.node, visit.state.graph, visit.scope.run.home
    if isinstance(node.action, FunctionCall) or not _writes_files(node, visit.agent, home):
        return
    rivals = [
        f'"{name}"'
        for name, other in graph.nodes.items()
        if visit.state.order.can_run_together(node.name, name) and _writes_files(other, visit.agent, home)
    ]
    if rivals := ["its other items"] * (node.each is not None and node.width != 1) + rivals:
        visit.decide(
            f"Its writes could collide with those of {', '.join(rivals)}, "
            "so each gets its own workspace and lands through the merge gate."
        )


def _writes_files(node: GraphNode, folder: Agent, home: HomeConfig) -> bool:
    members = [member for call in find_all(node.action, AgentCall) for member in home.team(call.agent)]
    effects = [member.effect_of(tool) for member in members for tool in member.grants]
    effects += [folder.effect_of(use.tool) for use in find_all(node.action, ToolUse)]
    return "write" in effects or any(find_all(node.action, RunCommand))


async def _within_window(visit: Visit, pile: str) -> Visit:
    home, action, template = visit.scope.run.home, visit.node.action, template_of(visit.node)
    assert template is not None
    value = fill_data(Template(f"{{{{ {pile} }}}}"), visit.names)
    items, most = _items(value), int(home.rules[Fact.PILE].threshold)
    model = action.model if isinstance(action, PromptCall) else None
    reader = home.agents[action.agent] if isinstance(action, AgentCall) else visit.agent
    room = prompt_capacity(replace(reader, model=model or reader.model), visit.scope)
    if len(items) <= most and (len(items) < 2 or len(as_text(value)) <= room):
        return visit
    visit.decide(f'"{pile}" has {len(items):,} items, more than one call holds, so it gets a summary layer.')
    name = f"summary_of_{pile.replace('.', '_')}"
    purpose = (
        visit.render(template, **_emptied(pile.split("."), visit.names)).strip() or visit.state.task.text
    )
    whole = replace(visit, node=replace(visit.node, each=None))
    summary = await whole.below(name).once(
        kinds.SUB_STEP, lambda inner: summary_layers(inner, items, purpose, most, model)
    )
    return _given_summary(visit, template, pile, name, summary)


def _items(value: Any) -> list[Any]:
    if isinstance(value, dict):
        return [{key: item} for key, held in value.items() for item in as_list(held)]
    return as_list(value)


def _given_summary(visit: Visit, template: Template, pile: str, name: str, summary: str) -> Visit:
    """It stands where the pile was shown. A loop over the pile gets nothing, and the summary comes last."""
    shown = rf"\{{\{{-?\s*{re.escape(pile)}\s*(\|\s*(tojson|join(\([^)]*\))?)\s*)?-?\}}\}}"
    text, places = re.subn(shown, f"{{{{ {name} }}}}", template.text)
    if not places:
        text += f"\n\nA summary of {pile}:\n{{{{ {name} }}}}"
    node, template = visit.node, replace(template, text=text)
    if isinstance(node.action, PromptCall):
        node = replace(node, action=replace(node.action, prompt=template))
    else:
        node = replace(node, input=template)
    values = {**visit.values, name: summary}
    if pile in taken_whole(node, visit.state.graph):
        values |= _emptied(pile.split("."), visit.names)
    return replace(visit, node=node, values=values)


def _emptied(path: list[str], held: Any) -> dict[str, Any]:
    """The first name of a path, with no items at the path's end."""
    first, *rest = path
    if rest:
        return {first: {**held[first], **_emptied(rest, held[first])}}
    return {first: {} if isinstance(held[first], dict) else _Summarised(held[first])}


class _Summarised(list[Any]):
    """Empty to a loop, while its length and an item picked by number are still the pile's."""

    def __init__(self, pile: list[Any]) -> None:
        self._pile = pile

    def __len__(self) -> int:
        return len(self._pile)

    def __getitem__(self, index: Any) -> Any:
        return self._pile[index]
