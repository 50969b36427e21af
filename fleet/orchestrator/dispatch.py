"""Running a plan's parts. Each starts as soon as the parts that it needs are accepted."""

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
    """Run every part, and return the outcomes in the plan's order.

    `fallback` names the agent for parts that have none. `given` has inputs and feedback, by part id.
    """
    outcomes: dict[str, asyncio.Future[Outcome]] = {part.id: asyncio.Future() for part in parts}

    async def run_part(planned: Part) -> Outcome:
        needed = {need: await asyncio.shield(outcomes[need]) for need in planned.needs}
        part = replace(
            planned, id=scope.nested_id(planned.id), needs=tuple(map(scope.nested_id, planned.needs))
        )
        part_scope = replace(scope / keys.part(planned.id), part=part.id)
        earlier = part_scope.step.read(kinds.PART)
        if earlier and all_final([earlier.outcome]) and not _was_blocked(earlier.outcome):
            outcome = earlier.outcome
        else:
            started = time.monotonic()
            task = (given or {}).get(planned.id, Task(part.task))
            outcome = await _work_on_part(part, needed, task, fallback, part_scope)
            await part_scope.step.record(kinds.PART, PartRecord(outcome), time.monotonic() - started)
        outcomes[planned.id].set_result(outcome)
        emit_outcome(outcome, part_scope)
        if not scope.part:
            await scope.run.park(outcome)
        return outcome

    planned = [{"id": scope.nested_id(part.id), "agent": part.agent, "task": part.task} for part in parts]
    scope.emit("plan", parts=planned)
    return await run_concurrently(run_part(part) for part in parts)


async def _work_on_part(
    part: Part, needed: Mapping[str, Outcome], given: Task, fallback: str | None, scope: Scope
) -> Outcome:
    """Work on one part, unless a part that it needs was parked or is waiting."""
    # Inputs are keyed by full id, since a nested plan may reuse the short ids of the plan above it.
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
    return await _ask_fallback(unhandled, agents[fallback], task, scope) if fallback else unhandled


async def _ask_fallback(parked: Parked, agent: Agent, task: Task, scope: Scope) -> Outcome:
    """Ask the fallback agent. Its answer is not graded, so the part stays parked and no change lands."""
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
