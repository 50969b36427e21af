"""Sending a plan's parts to their agents, each the moment that what it needs is accepted."""

import asyncio
import time
from collections.abc import Mapping, Sequence
from dataclasses import replace

from fleet.gate.approvals import run_with_approvals
from fleet.gate.attempt import produce
from fleet.gate.copies import enter_copy, needs_copy
from fleet.gate.part import emit_outcome, work_on
from fleet.loop.approvals import actions_under
from fleet.loop.concurrency import run_concurrently
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.records import PartRecord
from fleet.types.agent import Agent
from fleet.types.errors import Reason
from fleet.types.outcomes import Accepted, Outcome, Parked, Part, Waiting, all_final
from fleet.types.work import Task


async def dispatch(
    parts: Sequence[Part],
    scope: Scope,
    fallback: str | None = None,
    given: Mapping[str, Task] | None = None,
) -> list[Outcome]:
    """The outcome of every part, in the plan's order. `given` holds inputs and feedback, by part."""
    ends: dict[str, asyncio.Future[Outcome]] = {part.id: asyncio.Future() for part in parts}

    async def see_through(planned: Part) -> Outcome:
        needed = {need: await asyncio.shield(ends[need]) for need in planned.needs}
        part = replace(
            planned, id=scope.nested_id(planned.id), needs=tuple(map(scope.nested_id, planned.needs))
        )
        here = replace(scope / keys.part(planned.id), part=part.id)
        earlier = here.step.read(kinds.PART)
        if earlier and all_final([earlier.outcome]) and not _was_blocked(earlier.outcome):
            outcome = earlier.outcome
        else:
            started = time.monotonic()
            task = (given or {}).get(planned.id, Task(part.task))
            outcome = await _outcome(part, needed, task, fallback, here)
            await here.step.record(kinds.PART, PartRecord(outcome), time.monotonic() - started)
        ends[planned.id].set_result(outcome)
        emit_outcome(outcome, here)
        if not scope.part:
            await scope.run.park(outcome)
        return outcome

    planned = [{"id": scope.nested_id(part.id), "agent": part.agent, "task": part.task} for part in parts]
    scope.emit("plan", parts=planned)
    return await run_concurrently(see_through(part) for part in parts)


async def _outcome(
    part: Part, needed: Mapping[str, Outcome], given: Task, fallback: str | None, scope: Scope
) -> Outcome:
    # By full id, since a nested plan may use the same short ids as the plan above it.
    inputs = {
        **given.inputs,
        **{each.part.id: each.output for each in needed.values() if isinstance(each, Accepted)},
    }
    if parked := [each.part.id for each in needed.values() if isinstance(each, Parked)]:
        detail = f"It needs {', '.join(parked)}, which did not pass."
        return Parked(part, Reason.BLOCKED, detail, inputs=inputs, actions=actions_under(scope))
    if any(isinstance(each, Waiting) for each in needed.values()):
        return Waiting(part)
    agents = scope.run.home.agents
    task = replace(given, inputs=inputs, actions=actions_under(scope))
    if part.agent is not None:
        agent = agents[part.agent]
        if agent.name == scope.run.home.root and agent.is_orchestrator:
            # The root's rubric is for plans, and here its parts' output is what is judged.
            agent = replace(agent, rubric=None)
        return await work_on(part, agent, task, scope)
    unhandled = Parked(part, Reason.NO_SPECIALIST, "No declared subagent does this.", inputs=inputs)
    return await _best_effort(unhandled, agents[fallback], task, scope) if fallback else unhandled


async def _best_effort(parked: Parked, agent: Agent, task: Task, scope: Scope) -> Outcome:
    """The fallback's answer is not graded, so the part stays parked and no file that it changes lands."""
    scope, copy = (scope / keys.FALLBACK).paid_by(agent), None
    if needs_copy(agent, scope.run.home):
        copy, scope = await enter_copy(scope)
    result = await run_with_approvals(lambda: produce(agent, task, scope, copy), scope)
    if result.approvals:
        return Waiting(parked.part, approvals=result.approvals)
    if copy:
        await copy.discard()
    parked = replace(parked, actions=actions_under(scope))
    if result.halt:
        return replace(parked, detail=f"{parked.detail} The fallback gave no answer: {result.halt.detail}")
    detail = f"{parked.detail} {agent.name} gave a best-effort answer, which was not graded."
    return replace(parked, detail=detail, last_output=result.output, best_effort=agent.name)


def _was_blocked(outcome: Outcome) -> bool:
    return isinstance(outcome, Parked) and outcome.reason is Reason.BLOCKED
