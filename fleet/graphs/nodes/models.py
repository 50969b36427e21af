"""The nodes that hand their work to a model: `agent` and `prompt`."""

from __future__ import annotations

import contextlib
import json
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Self

from fleet.gate.copies import needs_copy
from fleet.gate.part import describe_acceptance, emit_outcome, work_on
from fleet.graphs.nodes.base import DeclaredNames, Fields, NodeType, Parsers
from fleet.graphs.spec import GraphNode, Template
from fleet.graphs.templates import TEMPLATE, TEMPLATED_DATA, as_text, fill_data
from fleet.loop.approvals import actions_under, inherit_actions
from fleet.loop.converse import Query, converse
from fleet.loop.scope import Scope
from fleet.loop.specialist import run_specialist
from fleet.models import find_json
from fleet.parsing.json_schema import JSON_SCHEMA
from fleet.parsing.models import model_parser
from fleet.parsing.parsers import BOOLEAN, TRIMMED
from fleet.parsing.yaml_nodes import YamlNode
from fleet.prompts import excerpt, render
from fleet.store import keys, kinds
from fleet.types.agent import Agent
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import Json, ModelSpec
from fleet.types.outcomes import Halt, Parked, Part, Result, Wait, Waiting
from fleet.types.schemas import strict_object
from fleet.types.work import Task, merge_evidence

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit


class ModelNode(NodeType):
    """A node that shows one text to a model. The rules on schemas and on large channels apply to these."""

    __slots__ = ()

    def template(self, node: GraphNode) -> Template | None:
        """Return the template of the text that the model is shown."""
        raise NotImplementedError

    def with_template(self, node: GraphNode, template: Template) -> GraphNode:
        """Return a copy of the node that shows `template` instead."""
        raise NotImplementedError

    def answerer(self, owner: Agent, home: HomeConfig) -> Agent | None:
        """Return the agent that answers, with its model and output schema. None if it did not load."""
        raise NotImplementedError

    def is_capped(self, node: GraphNode) -> bool:
        return node.each is not None


@dataclass(frozen=True, slots=True)
class AgentCall(ModelNode):
    """`agent`: runs a subagent on the node's `input`. With `gated`, its work is graded as a part."""

    yaml_key = "agent"
    stray_key_advice = 'remove it, and set "model" or "output" in the subagent\'s agent.yaml'

    agent: str
    gated: bool = False

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        subagent = TRIMMED.then(declared.subagent)
        return {
            "agent": subagent.about("A declared subagent. Its task is the node's input."),
            "gated": BOOLEAN.about("The subagent's own rubric judges this node. Default: false."),
        }

    @classmethod
    def from_fields(cls, fields: Fields, place: YamlNode) -> Self:
        return cls(fields["agent"], fields.get("gated", False))

    async def run(self, visit: Visit) -> Any:
        scope, home = visit.scope, visit.scope.run.home
        agent, task = home.agents[self.agent], _task(visit.input_text(), visit.node.input, visit)
        delegates = bool(agent.subagents or agent.graph)
        if self.gated or delegates:
            part = scope.nested_id(visit.label)
            inherit_actions(scope, [part])
            scope = replace(scope, part=part)
        if self.gated:
            return _value_of(await _run_as_part(agent, task, scope), agent, visit)

        async def call(inside: Scope) -> Any:
            return _value_of(await scope.run.invoke(agent, task, inside.paid_by(agent)), agent, visit)

        async with contextlib.nullcontext() if delegates else scope.run.attempt_slots:
            return await (visit.in_own_copy(agent, scope, call) if needs_copy(agent, home) else call(scope))

    @property
    def subject(self) -> str:
        return self.agent

    @property
    def is_gated(self) -> bool:
        return self.gated

    def template(self, node: GraphNode) -> Template | None:
        return node.input

    def with_template(self, node: GraphNode, template: Template) -> GraphNode:
        return replace(node, input=template)

    def answerer(self, owner: Agent, home: HomeConfig) -> Agent | None:
        return home.agents.get(self.agent)

    def is_read_only(self, home: HomeConfig) -> bool:
        team = home.team(self.agent)
        parks = any(tool.parks_work for member in team for tool in member.built_in_tools.values())
        if parks or any(member.remote or member.program for member in team):
            return False
        return all(
            member.effect_of(tool) == "read" and grant.mode == "allow"
            for member in team
            for tool, grant in member.grants.items()
        )

    def writes_files(self, owner: Agent, home: HomeConfig) -> bool:
        return any(member.writes_files for member in home.team(self.agent))

    def has_own_copy(self, home: HomeConfig) -> bool:
        return needs_copy(home.agents[self.agent], home)


@dataclass(frozen=True, slots=True)
class PromptCall(ModelNode):
    """`prompt`: one model call with no tools.

    With no `model` it uses the folder's. `choices` gives the only answers allowed.
    """

    yaml_key = "prompt"
    input_belongs_in = "prompt"

    prompt: Template
    model: ModelSpec | None = None
    schema: Json | None = None
    choices: Any = None

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        return {
            "prompt": TEMPLATE.about("One model call, with no tools."),
            "model": model_parser(declared.models).about("Default: the folder's."),
            "schema": JSON_SCHEMA.about("A JSON Schema for the prompt's answer, inline or in a file."),
            "choices": TEMPLATED_DATA.about("A list, or a template for one. The answer is one of its texts."),
        }

    @classmethod
    def from_fields(cls, fields: Fields, place: YamlNode) -> Self:
        if "choices" in fields and fields.get("schema"):
            raise place.error('"choices" and "schema" both say what the answer is; keep one of the two')
        return cls(fields["prompt"], fields.get("model"), fields.get("schema"), fields.get("choices"))

    async def run(self, visit: Visit) -> Any:
        agent = self.answerer(visit.agent, visit.scope.run.home)
        if self.choices is not None:
            return await self._choose(agent, visit)
        task = _task(visit.render(self.prompt), self.prompt, visit)
        return _value_of(await run_specialist(agent, task, visit.scope), agent, visit)

    async def _choose(self, agent: Agent, visit: Visit) -> str:
        """Return one of the choices, letter for letter. If there is only one, no model is asked."""
        given = fill_data(self.choices, visit.variables)
        if not isinstance(given, list) or not given:
            held = excerpt(as_text(given), 200) or "nothing"
            raise Stop(Reason.AGENT_ERROR, f'"choices" needs a list with an item or more, and holds {held}')
        choices = list(dict.fromkeys(map(as_text, given)))
        if len(choices) == 1:
            return choices[0]

        def read(text: str) -> str:
            if (choice := find_json(text).get("choice")) not in choices:
                raise InvalidReply('"choice" must be one of the choices, copied exactly.')
            return str(choice)

        prompt = render("graph/choose", prompt=visit.render(self.prompt), choices=choices)
        schema = strict_object(choice={"type": "string", "enum": choices})
        query = Query(prompt, read, schema, minutes=visit.agent.limits.minutes)
        try:
            return await converse(agent, query, visit.scope)
        except InvalidReply as error:
            raise Stop(Reason.FAILED_GRADING, str(error)) from None

    @property
    def subject(self) -> str | None:
        return str(self.model) if self.model else None

    @property
    def models(self) -> tuple[ModelSpec | None, ...]:
        return (self.model,)

    def template(self, node: GraphNode) -> Template:
        return self.prompt

    def with_template(self, node: GraphNode, template: Template) -> GraphNode:
        return replace(node, action=replace(self, prompt=template))

    def answerer(self, owner: Agent, home: HomeConfig) -> Agent:
        """Return an agent with the folder's instructions and limits, and no tools."""
        return Agent(
            owner.name,
            owner.folder,
            owner.description,
            owner.instructions,
            self.model or owner.model,
            limits=owner.limits,
            output_schema=self.schema,
        )

    def is_read_only(self, home: HomeConfig) -> bool:
        return True


def _task(text: str, template: Template | None, visit: Visit) -> Task:
    """Build a node's task. If it uses the graph's task, it also gets that task's inputs and feedback.

    A verifier never gets them.
    """
    given = visit.state.task
    uses_task = "task" in template.reads if template else text == given.text
    if uses_task and not visit.node.verifies:
        return replace(given, text=text, actions=actions_under(visit.scope))
    return Task(text)


async def _run_as_part(agent: Agent, task: Task, scope: Scope) -> Result:
    """Run a subagent through the gate, with its checks, grading and retries."""
    outcome = await work_on(Part(scope.part, agent.name, task.text), agent, task, scope)
    emit_outcome(outcome, scope)
    if isinstance(outcome, Waiting):
        return Result(approvals=outcome.approvals, parts=(outcome,))
    if isinstance(outcome, Parked):
        return Result(halt=Halt(outcome.reason, outcome.detail), parts=(outcome,))
    calls = (scope / keys.attempt(outcome.attempts)).step.values(*kinds.TOOL_CALLS)
    evidence = merge_evidence(call.outcome.evidence for call in calls)
    evidence = replace(evidence, accepted=(describe_acceptance(outcome),))
    return Result(outcome.output, evidence, parts=(outcome,))


def _value_of(result: Result, agent: Agent, visit: Visit) -> Any:
    """Log a result's evidence and parts, then return its output or raise why there is none."""
    visit.log.own_evidence.append(result.evidence)
    visit.log.own_parts += result.parts
    if result.approvals:
        raise Wait(result.approvals)
    if result.halt:
        raise Stop(result.halt.reason, result.halt.detail)
    return json.loads(result.output) if agent.output_schema and not agent.is_orchestrator else result.output
