"""Listing past runs, and pruning those that nothing depends on."""

import contextlib
from dataclasses import asdict
from datetime import UTC, datetime, timedelta
from pathlib import Path

from fleet.runtime.claims import Claims, PastRun
from fleet.runtime.parking import UNLISTED
from fleet.runtime.report import read_report
from fleet.store.disk import writing
from fleet.store.parked import ParkedList, parkings
from fleet.store.runs import RunBusyError, RunFolder
from fleet.store.schedules import runs_needed
from fleet.types.errors import FleetError
from fleet.types.messages import Json
from fleet.workspace.tree import remove

ENDED = ("done", "partial", "failed", "refused")


def summary(folder: RunFolder) -> Json:
    """Return a run's row in `fleet runs`. An unreadable run has the status `damaged` and an `error`."""
    try:
        report = read_report(folder)
    except FleetError as error:
        unknown = dict.fromkeys(("started_at", "goal", "usage", "changes", "schedule"))
        return {"run_id": folder.id, "status": "damaged", "error": str(error), "parts": [], **unknown}
    return {
        "run_id": report.run_id,
        "status": report.status,
        "error": report.error,
        "started_at": report.started_at,
        "goal": report.goal,
        "usage": asdict(report.usage),
        "changes": report.changes,
        "schedule": report.schedule and asdict(report.schedule),
        "parts": [
            {"id": part.id, "status": part.status, "accepted_by_person": part.accepted_by_person is not None}
            for part in report.parts
        ],
    }


def prune(state: Path, keep: int, older_than: timedelta | None, *, dry_run: bool) -> Json:
    """Delete the runs that are not among the newest `keep` and are old enough.

    In the result, `kept` names those that are still needed, and why.
    """
    items = ParkedList(state).read()
    parked = {parking.get("run_id", "") for item in items for parking in parkings(item)}
    needed = {need for item in items for need in item["needs"]}
    pruned, kept = [], []
    claims, superseding = Claims(state), set[str]()
    folders = RunFolder.all(state)[: -keep or None]
    # Read after the folders, so that a run which a schedule starts meanwhile is not among them.
    scheduled = runs_needed(state)
    for folder in folders:
        run = summary(folder)
        if older_than is not None and run["started_at"] and _age(run) < older_than:
            continue
        why = _why_kept(folder, run["status"], parked, needed, superseding)
        why = why or ("needed by a schedule" if folder.id in scheduled else None)
        if why or not (dry_run or _deleted(folder)):
            kept.append({"run_id": folder.id, "why": why or "running"})
            if why != "damaged":
                superseding |= {later.id for later, _ in claims.superseding(PastRun(folder))}
        else:
            pruned.append(folder.id)
    if not dry_run:
        _drop_tickets(state)
    return {"dry_run": dry_run, "pruned": pruned, "kept": kept}


def _age(run: Json) -> timedelta:
    return datetime.now(UTC) - datetime.fromisoformat(run["started_at"])


def _why_kept(
    folder: RunFolder, status: str, parked: set[str], needed: set[str], superseding: set[str]
) -> str | None:
    if status not in ENDED:
        return status
    if PastRun(folder).changes.unfinished:
        return "unfinished undo, apply or accept"
    retries = folder.header().order.retries.values()
    # A blocked item takes its inputs from the run that retried what blocked it.
    feeds = any(retry.item in needed for retry in retries)
    if folder.id in parked or feeds or (folder.path / UNLISTED).exists():
        return "parked"
    # Only this run's folder stops the earlier run from being resumed and doing the same work again.
    return "retry of a kept run" if folder.id in superseding else None


def _drop_tickets(state: Path) -> None:
    """Delete the tickets of runs that are gone. `fleet serve` keeps a ticket for each call with a key."""
    for ticket in state.glob("served/[!.]*"):
        with writing(ticket), contextlib.suppress(FileNotFoundError):
            if not (state / "runs" / ticket.read_text(errors="replace")).is_dir():
                ticket.unlink()


def _deleted(folder: RunFolder) -> bool:
    """Delete a run and return True, or return False if it is running."""
    try:
        with folder.held(), writing(folder.path):
            # The header goes first: without it a folder is not a run, so a kill leaves no partial run.
            (folder.path / "run.json").unlink()
            remove(folder.path)
    except RunBusyError:
        return False
    return True
