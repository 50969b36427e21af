"""Nodes that hand their work to a model: a subagent's loop, or one prompt."""

import contextlib
import json
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fleet.gate.copies import needs_copy
from fleet.gate.part import describe_acceptance, emit_outcome, work_on
from fleet.graphs.forks import on_own_fork
from fleet.graphs.loading.templates import as_text, fill_data
from fleet.graphs.spec import AgentCall, PromptCall, Template
from fleet.graphs.trail import merge_evidence
from fleet.loop.approvals import actions_under, inherit_actions
from fleet.loop.converse import Query, converse
from fleet.loop.scope import Scope
from fleet.loop.specialist import run_specialist
from fleet.models import find_json
from fleet.prompts import excerpt, render
from fleet.store import keys, kinds
from fleet.types.agent import Agent
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.outcomes import Halt, Parked, Part, Result, Wait, Waiting
from fleet.types.schemas import strict_object
from fleet.types.work import Task

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit


def input_of(visit: "Visit") -> str:
    """With no `input`, it is the item, or else the graph's task."""
    if "input" in visit.values:
        return as_text(visit.values["input"])
    if visit.node.input:
        return visit.render(visit.node.input)
    return as_text(visit.values.get("item", visit.state.task.text))


async def ask_model(action: PromptCall, visit: "Visit") -> Any:
    bare, task = _without_tools(visit.agent, action), _task(visit.render(action.prompt), action.prompt, visit)
    return _value(await run_specialist(bare, task, visit.scope), bare, visit)


async def choose(action: PromptCall, visit: "Visit") -> str:
    """One of the node's choices, letter for letter. With only one, no model is asked."""
    given = fill_data(action.choices, visit.names)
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

    prompt = render("graph/choose", prompt=visit.render(action.prompt), choices=choices)
    schema = strict_object(choice={"type": "string", "enum": choices})
    ask = Query(prompt, read, schema, minutes=visit.agent.limits.minutes)
    try:
        return await converse(_without_tools(visit.agent, action), ask, visit.scope)
    except InvalidReply as error:
        raise Stop(Reason.FAILED_GRADING, str(error)) from None


def _without_tools(folder: Agent, action: PromptCall) -> Agent:
    return Agent(
        folder.name,
        folder.folder,
        folder.description,
        folder.instructions,
        action.model or folder.model,
        limits=folder.limits,
        output_schema=action.schema,
    )


async def call_agent(action: AgentCall, visit: "Visit") -> Any:
    scope, home = visit.scope, visit.scope.run.home
    agent, task = home.agents[action.agent], _task(input_of(visit), visit.node.input, visit)
    delegates = bool(agent.subagents or agent.graph)
    if action.gated or delegates:
        part = scope.nested_id(visit.label)
        inherit_actions(scope, [part])
        scope = replace(scope, part=part)
    if action.gated:
        return _value(await _gated(agent, task, scope), agent, visit)

    async def call(inside: Scope) -> Any:
        return _value(await scope.run.invoke(agent, task, inside.paid_by(agent)), agent, visit)

    async with contextlib.nullcontext() if delegates else scope.run.attempt_slots:
        return await (on_own_fork(visit, agent, scope, call) if needs_copy(agent, home) else call(scope))


def _task(text: str, template: Template | None, visit: "Visit") -> Task:
    """What the graph was told beside its task goes wherever the task goes, but not to a verifier."""
    given = visit.state.task
    uses_task = "task" in template.reads if template else text == given.text
    if uses_task and not visit.node.verifies:
        return replace(given, text=text, actions=actions_under(visit.scope))
    return Task(text)


async def _gated(agent: Agent, task: Task, scope: Scope) -> Result:
    outcome = await work_on(Part(scope.part, agent.name, task.text), agent, task, scope)
    emit_outcome(outcome, scope)
    if isinstance(outcome, Waiting):
        return Result(approvals=outcome.approvals, parts=(outcome,))
    if isinstance(outcome, Parked):
        return Result(halt=Halt(outcome.reason, outcome.detail), parts=(outcome,))
    calls = (scope / keys.attempt(outcome.attempts)).step.values(*kinds.TOOL_CALLS)
    evidence = merge_evidence(call.outcome.evidence for call in calls)
    return Result(
        outcome.output, replace(evidence, accepted=(describe_acceptance(outcome),)), parts=(outcome,)
    )


def _value(result: Result, agent: Agent, visit: "Visit") -> Any:
    visit.trail.found.append(result.evidence)
    visit.trail.ended += result.parts
    if result.approvals:
        raise Wait(result.approvals)
    if result.halt:
        raise Stop(result.halt.reason, result.halt.detail)
    return json.loads(result.output) if agent.output_schema and not agent.is_orchestrator else result.output
