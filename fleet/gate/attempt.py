"""One attempt at a part: doing the work, judging it, and landing its changes if it passed."""

import contextlib
import time
from dataclasses import replace
from functools import partial

from fleet.gate.commit_message import passed_message
from fleet.gate.copies import enter_attempt, needs_copy
from fleet.gate.doubts import decide_doubt
from fleet.gate.judge import failing_verdict, judge
from fleet.gate.recheck import land_checked
from fleet.gate.suite_preflight import require_suites, require_suites_to_merge
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.records import Attempt, Conflict
from fleet.types.agent import Agent
from fleet.types.checks import TESTS_PASS, CheckResult, Proof
from fleet.types.errors import Stop
from fleet.types.outcomes import (
    Accepted,
    Approval,
    Halt,
    Result,
    flatten,
)
from fleet.types.work import Task
from fleet.workspace import PrivateCopy


async def attempt(agent: Agent, task: Task, scope: Scope) -> Attempt:
    """Make one attempt, in a private copy if the agent needs one, or return the journaled result."""
    if earlier := scope.step.read(kinds.ATTEMPT):
        return earlier
    # An orchestrator takes no slot: holding one while its parts wait for one could deadlock.
    async with contextlib.nullcontext() if agent.subagents else scope.run.attempt_slots:
        started, copy = time.monotonic(), None
        # Orchestrators and graphs run here, since they land and park work. Only their parts go to workers.
        # A program runs here too, since its installation and login are on this machine.
        make = (
            produce_and_judge
            if agent.subagents or agent.graph or agent.program
            else scope.run.remote_executor or produce_and_judge
        )
        if needs_copy(agent, scope.run.home):
            copy, copy_scope, task = await enter_attempt(task, scope)
            made = await _resolve_doubt(agent, await make(agent, task, copy_scope, copy), scope)
            made = await _land(agent, task, made, copy, scope)
        else:
            made = await make(agent, task, scope, None)
        if made.settled:
            await scope.step.record(kinds.ATTEMPT, made, time.monotonic() - started)
            if copy:
                await copy.discard()
    return made


async def produce(agent: Agent, task: Task, scope: Scope, copy: PrivateCopy | None) -> Result:
    """Invoke the agent and return its result, with every change found in its copy, whatever made it."""
    result = Result()
    try:
        result = await scope.run.invoke(agent, task, scope)
        if copy is None:
            return result
        patch = await copy.changes()
    except Stop as stop:
        return replace(result, halt=Halt(stop.reason, stop.detail))
    diff = scope.run.secrets.redact(copy.diff(patch))
    dropped = scope.run.secrets.redact_json(copy.all_dropped(result.evidence.dropped, patch))
    return replace(result, evidence=replace(result.evidence, patch=patch, diff=diff, dropped=dropped))


async def produce_and_judge(agent: Agent, task: Task, scope: Scope, copy: PrivateCopy | None) -> Attempt:
    """Invoke the agent and judge its result. This is the part of an attempt that a worker can run."""
    passed = (scope / keys.PASSED).step
    if earlier := passed.read(kinds.ATTEMPT):
        return earlier
    if copy:
        await require_suites(agent, task, copy, scope)
    result = await produce(agent, task, scope, copy)
    evidence = result.evidence
    made = Attempt(
        result.output,
        halt=result.halt,
        approvals=result.approvals,
        patch=evidence.patch,
        diff=evidence.diff,
        denied=evidence.denied,
        parts=result.parts,
        dropped=evidence.dropped,
    )
    if result.halt or result.approvals:
        return made
    scope.emit("judging", agent=agent.name)
    try:
        verdict, evidence = await judge(agent, task, result.output, evidence, scope)
    except Stop as stop:
        return replace(made, halt=Halt(stop.reason, stop.detail))
    made = replace(made, verdict=verdict, proof=evidence.proof, doubt=evidence.doubt)
    if verdict.passed and made.patch:
        await passed.record(kinds.PASSED, made)
    return made


async def _resolve_doubt(agent: Agent, made: Attempt, scope: Scope) -> Attempt:
    """Ask a person about a change that passed with a doubt. A refusal becomes a failing verdict."""
    if not (made.doubt and made.patch and made.verdict and made.verdict.passed):
        return made
    answer = await decide_doubt(agent, made.doubt, made.proof or Proof(), made.patch, scope)
    if isinstance(answer, Approval):
        return replace(made, approvals=(answer,))
    if answer.approved:
        return made
    reason = f": {scope.run.secrets.redact(answer.reason)}" if answer.reason else "."
    detail = f"A person refused this change{reason}\nThey were asked because {'; '.join(made.doubt.reasons)}."
    verdict = failing_verdict(made.verdict.rubric, [CheckResult(TESTS_PASS, False, detail)])
    return replace(made, verdict=verdict, denied=(*made.denied, TESTS_PASS))


async def _land(agent: Agent, task: Task, made: Attempt, copy: PrivateCopy, scope: Scope) -> Attempt:
    """Land the patch of an attempt that passed. A conflict or a halt is recorded in the result."""
    if made.approvals or not (made.verdict and made.verdict.passed and made.patch):
        return made
    # An orchestrator's changes are its parts' changes, so their commands must hold on the combined tree too.
    team = {agent.name, *(p.part.agent for p in flatten(made.parts) if isinstance(p, Accepted) and p.files)}
    message = partial(passed_message, agent.name, task.text, made, made.verdict, scope)
    on_miss = (
        partial(require_suites_to_merge, agent, task, copy, scope) if scope.run.remote_executor else None
    )
    try:
        end = await land_checked(copy, made.patch, filter(None, team), scope, message, on_miss)
    except Stop as stop:
        return replace(made, halt=Halt(stop.reason, stop.detail))
    return replace(made, conflict=end.detail) if isinstance(end, Conflict) else made
