"""Building the thread of a run that follows up on earlier ones."""

import contextlib
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from pathlib import Path

from fleet.prompts import THREAD_CHARACTERS, fit_thread
from fleet.runtime.claims import Claims, PastRun
from fleet.runtime.report import read_report
from fleet.runtime.run_report import ReportedPart, RunReport
from fleet.store import kinds
from fleet.store.runs import RunFolder
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError
from fleet.types.outcomes import PLAN_REVIEW
from fleet.types.thread import Changes, EarlierPart, EarlierRun, Thread

Runs = Mapping[str, PastRun]


def latest_run_in(state: Path, workspace: Path) -> RunFolder:
    """Return the newest run on this workspace that a tick did not start."""
    for folder in reversed(RunFolder.all(state)):
        # A damaged header is an error and is not skipped, since that run may be the one that is meant.
        request = folder.header().order
        if _is_same_folder(request.workspace, workspace) and not (request.schedule and request.schedule.due):
            return folder
    raise FleetError(
        f"There is no run to follow up on in {workspace.resolve()}. "
        "Leave out --continue, or name a run with --continue-from, as you must for a scheduled one."
    )


def thread_after(folder: RunFolder, state: Path, workspace: Path, secrets: Secrets) -> Thread:
    """Return the thread of a new run in `workspace` that follows up on this one.

    Each run is told as it stands now, since it may have been resumed or undone. One that has been pruned
    is told as the last thread had it.
    """
    runs = Claims(state).runs
    last = _run_to_follow(PastRun(folder), runs)
    before = last.request.thread or Thread(last.id, ())
    told = {each.run_id: each for each in before.runs}
    for run_id in told.keys() & runs.keys():
        with contextlib.suppress(FleetError):
            told[run_id] = _earlier_run(runs[run_id], workspace)
    # The retries from before the last run began are in its thread already.
    for run in (last, *(each for each in retries_of({*told, last.id}, runs) if each.id > last.id)):
        if run.is_running:
            raise FleetError(f"Run {run.id} is still going. Let it end before you follow up on it.")
        told[run.id] = _earlier_run(run, workspace)
    thread = Thread(last.id, secrets.redact_json(tuple(told.values())), before.left_out)
    return fit_thread(thread, THREAD_CHARACTERS)


def with_current_changes(thread: Thread, runs: Runs, workspace: Path) -> Thread:
    """Return a stored thread with each run's changes where they are now, after any undo or apply."""
    told = list(thread.runs)
    for at, each in enumerate(told):
        if each.run_id in runs:
            with contextlib.suppress(FleetError):
                told[at] = replace(each, changes=_changes(read_report(runs[each.run_id].folder), workspace))
    return replace(thread, runs=tuple(told))


def thread_of(folder: RunFolder, workspace: Path, secrets: Secrets) -> Thread:
    """Return a thread of this one run, without those that it followed."""
    told = secrets.redact_json((_earlier_run(PastRun(folder), workspace),))
    return fit_thread(Thread(folder.id, told), THREAD_CHARACTERS)


def retries_of(run_ids: Collection[str], runs: Runs) -> Iterator[PastRun]:
    """Yield the runs that retried work which these runs parked, oldest first."""
    return (run for run in runs.values() if not _sources(run).isdisjoint(run_ids))


def follow_up_notices(thread: Thread, branch: str | None) -> Iterator[str]:
    """Yield whether a run on `branch`, or on none, stays there, and the changes that it cannot build on."""
    if branch and thread.runs[-1].branch == branch:
        yield f"Going on with the branch {branch}. To change your own files instead, add: --no-branch"
    for run in thread.runs:
        if run.changes == "not_applied":
            yield (
                f"This run does not see the changes of run {run.run_id}, which were not applied. "
                f"To land them: fleet apply {run.run_id}"
            )
        elif run.changes == "branch" and run.branch != branch:
            yield (
                f"The changes of run {run.run_id} are on the branch {run.branch}. This run sees them only if "
                "you have merged it or checked it out. "
                f"To build on them otherwise, add: --branch {run.branch}"
            )


def _sources(run: PastRun) -> set[str]:
    return {source for retry in run.request.retries.values() for source in retry.sources}


def _run_to_follow(run: PastRun, runs: Runs) -> PastRun:
    """Return the run itself or, for a retry, the latest run of the thread whose work it retried."""
    sources = _sources(run)
    for other in reversed(list(runs.values())) if sources else ():
        earlier = other.request.thread.runs if other.request.thread else ()
        in_thread = not sources.isdisjoint((other.id, *(each.run_id for each in earlier)))
        if in_thread and other.id < run.id and not other.request.retries:
            return other
    return run


def _earlier_run(run: PastRun, workspace: Path) -> EarlierRun:
    report = read_report(run.folder)
    return EarlierRun(
        run.id,
        report.goal,
        report.status,
        _changes(report, workspace),
        notes="\n".join(_notes(report, run)),
        parts=tuple(_earlier_part(part) for part in report.parts if _is_told(part)),
        branch=report.branch,
    )


def _is_told(part: ReportedPart) -> bool:
    """Whether a part is worth its room. A nested part that passed is covered by the part above it."""
    return part.parent is None or part.status == "parked"


def _earlier_part(part: ReportedPart) -> EarlierPart:
    status = "unfinished" if part.status == "waiting" else part.standing
    result = f"{part.reason}. {part.detail}" if part.reason else part.output or ""
    files = part.accepted_by_person.files if part.accepted_by_person else part.files
    return EarlierPart(part.id, part.agent, part.task, status, result, files)


def _changes(report: RunReport, workspace: Path) -> Changes:
    if report.changes is None:
        return "none"
    return report.changes if _is_same_folder(report.workspace, workspace) else "elsewhere"


def _notes(report: RunReport, run: PastRun) -> Iterator[str]:
    yield from (f"The user added: {answer}" for answer in run.step.values(kinds.ANSWER))
    if report.question:
        yield f"The planner asked: {report.question}"
    if report.error:
        yield f"{report.error_headline} {report.error}"
    if report.status == "refused":
        yield "The user refused this plan, and none of it was done:"
        yield from (f"{part.agent or 'no agent'}: {part.task}" for part in report.plan_reviews[-1].parts)
    for waiting in (each for each in report.approvals if each.tool == PLAN_REVIEW):
        yield "The user has not agreed to this plan, and none of it was done:"
        yield from (f"{part['agent'] or 'no agent'}: {part['task']}" for part in waiting.arguments["parts"])


def _is_same_folder(stored: str, workspace: Path) -> bool:
    return Path(stored).resolve() == workspace.resolve()
