"""The gate: attempt a part until it is accepted, or park it."""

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

RETRIED = frozenset({Reason.FAILED_GRADING, Reason.LIMIT})
LONGEST_FILE_NAME = 100


async def work_on(part: Part, agent: Agent, task: Task, scope: Scope) -> Outcome:
    scope = scope.paid_by(agent)
    tried: list[Attempt] = []
    while True:
        here = scope / keys.attempt(len(tried) + 1)
        scope.emit("attempt", agent=agent.name, attempt=len(tried) + 1)
        last = await run_with_approvals(partial(attempt, agent, task, here), here)
        tried.append(last)
        if last.approvals:
            return Waiting(part, len(tried), last.approvals, last.parts, proof=last.proof)
        if last.verdict and last.verdict.passed and not (last.conflict or last.halt):
            files = tuple(change.path for change in last.patch)
            return Accepted(
                part,
                len(tried),
                last.output,
                last.verdict,
                files,
                last.parts,
                dropped=last.dropped,
                proof=last.proof,
            )
        if not _may_retry(tried, agent.limits.attempts):
            return _parked(part, task, tried, scope)
        verdict = _objection(agent, last)
        scope.emit("retry", agent=agent.name, attempt=len(tried), verdict=verdict.to_json())
        feedback = Feedback(last.output, last.diff, verdict, last.patch if agent.retry == "keep" else ())
        task = replace(task, feedback=feedback, actions=actions_under(scope))


def emit_outcome(outcome: Outcome, scope: Scope) -> None:
    """Tell those who follow the run how a part ended."""
    data: dict[str, object] = {"agent": outcome.part.agent, "attempts": outcome.attempts}
    if isinstance(outcome, Accepted):
        data["verdict"] = outcome.verdict.to_json()
    elif isinstance(outcome, Parked):
        data |= {"reason": outcome.reason.value, "detail": outcome.detail}
    else:
        data["approvals"] = [asdict(approval) for approval in outcome.approvals if not outcome.parts]
    scope.emit(outcome.status, **data)


def describe_acceptance(accepted: Accepted) -> str:
    """What the grader of the part around this one is told of it."""
    return f"{accepted.part.agent} passed {accepted.verdict.rubric}: {accepted.verdict.summary}"


def _failure(made: Attempt) -> Halt:
    if made.conflict:
        return Halt(Reason.MERGE_CONFLICT, made.conflict)
    return made.halt or Halt(Reason.FAILED_GRADING, made.verdict.summary if made.verdict else "")


def _may_retry(tried: list[Attempt], limit: int) -> bool:
    """Good work that met a conflict is redone once, and that does not use up an attempt."""
    conflicts = sum(each.conflict is not None for each in tried)
    if tried[-1].conflict:
        return conflicts == 1
    return tried[-1].settled and _failure(tried[-1]).reason in RETRIED and len(tried) - conflicts < limit


def _objection(agent: Agent, made: Attempt) -> Verdict:
    if made.verdict and not made.verdict.passed:
        return made.verdict
    failure = _failure(made)
    rubric = agent.judged_by
    return Verdict(rubric.name, (Score(failure.reason.value, "The attempt ended so.", 0),), failure.detail)


def _patch_name(part: Part) -> str:
    name = quote(part.id, safe="")
    return f"{name if len(name) <= LONGEST_FILE_NAME else digest(part.id)}.patch"


def _parked(part: Part, task: Task, tried: list[Attempt], scope: Scope) -> Parked:
    last, failure = tried[-1], _failure(tried[-1])
    reason, detail = failure.reason, failure.detail
    denied = sorted({tool for each in tried for tool in each.denied})
    if denied and reason in RETRIED | {Reason.DECLINED}:
        reason, detail = Reason.DENIED, f"A person denied {', '.join(denied)}. {detail}"
    elif reason in RETRIED and any(each.conflict for each in tried):
        reason, detail = Reason.MERGE_CONFLICT, f"It passed, met a conflict, and failed when redone. {detail}"
    patch = None
    if changes := next((each.patch for each in reversed(tried) if each.patch), None):
        patch = scope.run.folder / "patches" / _patch_name(part)
        write_atomically(patch, scope.workspace.patch_file(changes))
    return Parked(
        part,
        reason,
        detail,
        attempts=len(tried),
        last_output=next((each.output for each in reversed(tried) if each.output), None),
        verdict=next((each.verdict for each in reversed(tried) if each.verdict), None),
        inputs=task.inputs,
        actions=actions_under(scope),
        patch=str(patch) if patch else None,
        parts=last.parts,
        dropped=last.dropped,
        proof=next((each.proof for each in reversed(tried) if each.proof), None),
    )
