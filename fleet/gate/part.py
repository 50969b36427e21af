"""The retry loop: attempt a part until it is accepted, parked or waiting for a person."""

from dataclasses import asdict, replace
from functools import partial
from urllib.parse import quote

from fleet.gate.approvals import run_with_approvals
from fleet.gate.attempt import attempt
from fleet.loop.approvals import actions_under
from fleet.loop.scope import Scope
from fleet.store import keys
from fleet.store.approvals import digest
from fleet.store.disk import write_atomically
from fleet.store.records import Attempt
from fleet.types.agent import Agent
from fleet.types.errors import Reason
from fleet.types.outcomes import Accepted, Halt, Outcome, Parked, Part, Waiting
from fleet.types.verdict import Score, Verdict
from fleet.types.work import Feedback, Task

RETRIED_REASONS = frozenset({Reason.FAILED_GRADING, Reason.LIMIT})
LONGEST_FILE_NAME = 100


async def work_on(part: Part, agent: Agent, task: Task, scope: Scope) -> Outcome:
    """Make attempts at a part, each with feedback from the one before, and return its outcome."""
    scope = scope.paid_by(agent)
    attempts: list[Attempt] = []
    while True:
        attempt_scope = scope / keys.attempt(len(attempts) + 1)
        scope.emit("attempt", agent=agent.name, attempt=len(attempts) + 1)
        last = await run_with_approvals(partial(attempt, agent, task, attempt_scope), attempt_scope)
        attempts.append(last)
        if last.approvals:
            return Waiting(part, len(attempts), last.approvals, last.parts, proof=last.proof)
        if last.verdict and last.verdict.passed and not (last.conflict or last.halt):
            files = tuple(change.path for change in last.patch)
            return Accepted(
                part,
                len(attempts),
                last.output,
                last.verdict,
                files,
                last.parts,
                dropped=last.dropped,
                proof=last.proof,
            )
        if not _may_retry(attempts, agent.limits.attempts):
            return _parked(part, task, attempts, scope)
        verdict = _feedback_verdict(agent, last)
        scope.emit("retry", agent=agent.name, attempt=len(attempts), verdict=verdict.to_json())
        feedback = Feedback(last.output, last.diff, verdict, last.patch if agent.retry == "keep" else ())
        task = replace(task, feedback=feedback, actions=actions_under(scope))


def emit_outcome(outcome: Outcome, scope: Scope) -> None:
    """Emit the event that says how a part ended."""
    data: dict[str, object] = {"agent": outcome.part.agent, "attempts": outcome.attempts}
    if isinstance(outcome, Accepted):
        data["verdict"] = outcome.verdict.to_json()
    elif isinstance(outcome, Parked):
        data |= {"reason": outcome.reason.value, "detail": outcome.detail}
    else:
        data["approvals"] = [asdict(approval) for approval in outcome.approvals if not outcome.parts]
    scope.emit(outcome.status, **data)


def describe_acceptance(accepted: Accepted) -> str:
    """Return the line that tells the grader of an enclosing part that this one passed."""
    return f"{accepted.part.agent} passed {accepted.verdict.rubric}: {accepted.verdict.summary}"


def _failure(made: Attempt) -> Halt:
    if made.conflict:
        return Halt(Reason.MERGE_CONFLICT, made.conflict)
    return made.halt or Halt(Reason.FAILED_GRADING, made.verdict.summary if made.verdict else "")


def _may_retry(attempts: list[Attempt], limit: int) -> bool:
    """Return whether to try again. Work that passed but met a conflict gets one extra attempt."""
    conflicts = sum(each.conflict is not None for each in attempts)
    if attempts[-1].conflict:
        return conflicts == 1
    return (
        attempts[-1].settled
        and _failure(attempts[-1]).reason in RETRIED_REASONS
        and len(attempts) - conflicts < limit
    )


def _feedback_verdict(agent: Agent, made: Attempt) -> Verdict:
    """Return the verdict to give as feedback. An attempt without a failing one gets one for its halt."""
    if made.verdict and not made.verdict.passed:
        return made.verdict
    failure = _failure(made)
    rubric = agent.judged_by
    return Verdict(rubric.name, (Score(failure.reason.value, "The attempt ended so.", 0),), failure.detail)


def _patch_name(part: Part) -> str:
    name = quote(part.id, safe="")
    return f"{name if len(name) <= LONGEST_FILE_NAME else digest(part.id)}.patch"


def _parked(part: Part, task: Task, attempts: list[Attempt], scope: Scope) -> Parked:
    last, failure = attempts[-1], _failure(attempts[-1])
    reason, detail = failure.reason, failure.detail
    denied = sorted({tool for each in attempts for tool in each.denied})
    if denied and reason in RETRIED_REASONS | {Reason.DECLINED}:
        reason, detail = Reason.DENIED, f"A person denied {', '.join(denied)}. {detail}"
    elif reason in RETRIED_REASONS and any(each.conflict for each in attempts):
        reason, detail = Reason.MERGE_CONFLICT, f"It passed, met a conflict, and failed when redone. {detail}"
    patch = None
    if changes := next((each.patch for each in reversed(attempts) if each.patch), None):
        patch = scope.run.folder / "patches" / _patch_name(part)
        write_atomically(patch, scope.workspace.patch_file(changes))
    return Parked(
        part,
        reason,
        detail,
        attempts=len(attempts),
        last_output=next((each.output for each in reversed(attempts) if each.output), None),
        verdict=next((each.verdict for each in reversed(attempts) if each.verdict), None),
        inputs=task.inputs,
        actions=actions_under(scope),
        patch=str(patch) if patch else None,
        parts=last.parts,
        dropped=last.dropped,
        proof=next((each.proof for each in reversed(attempts) if each.proof), None),
    )
