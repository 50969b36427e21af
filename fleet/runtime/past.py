"""Past runs: listing them, and pruning those that nothing depends on."""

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
from fleet.types.errors import FleetError
from fleet.types.messages import Json
from fleet.workspace.tree import remove

ENDED = ("done", "partial", "failed")


def summary(folder: RunFolder) -> Json:
    """A run in brief. One that cannot be read is `damaged`, and `error` says where."""
    try:
        report = read_report(folder)
    except FleetError as error:
        unknown = dict.fromkeys(("started_at", "goal", "usage"))
        return {"run_id": folder.id, "status": "damaged", "error": str(error), "parts": [], **unknown}
    return {
        "run_id": report.run_id,
        "status": report.status,
        "error": report.error,
        "started_at": report.started_at,
        "goal": report.goal,
        "usage": asdict(report.usage),
        "parts": [{"id": part.id, "status": part.status} for part in report.parts],
    }


def prune(state: Path, keep: int, older_than: timedelta | None, *, dry_run: bool) -> Json:
    """Delete the runs past the newest `keep` that are old enough. `kept` names those spared, and why."""
    items = ParkedList(state).read()
    parked = {parking.get("run_id", "") for item in items for parking in parkings(item)}
    needed = {need for item in items for need in item["needs"]}
    pruned, kept = [], []
    claims, superseding = Claims(state), set[str]()
    for folder in RunFolder.all(state)[: -keep or None]:
        run = summary(folder)
        if older_than is not None and run["started_at"] and _age(run) < older_than:
            continue
        why = _why_kept(folder, run["status"], parked, needed, superseding)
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
    retries = folder.header().order.retries.values()
    # A blocked item takes its inputs from the run that retried what blocked it.
    feeds = any(retry.item in needed for retry in retries)
    if folder.id in parked or feeds or (folder.path / UNLISTED).exists():
        return "parked"
    # It is all that stops an earlier run from doing the same work again.
    return "retry of a kept run" if folder.id in superseding else None


def _drop_tickets(state: Path) -> None:
    """`fleet serve` keeps a ticket for each call with a key. One whose run is gone stands for nothing."""
    for ticket in state.glob("served/[!.]*"):
        with writing(ticket), contextlib.suppress(FileNotFoundError):
            if not (state / "runs" / ticket.read_text(errors="replace")).is_dir():
                ticket.unlink()


def _deleted(folder: RunFolder) -> bool:
    try:
        with folder.held(), writing(folder.path):
            # Without its header a folder is no run, so a kill leaves no half of one.
            (folder.path / "run.json").unlink()
            remove(folder.path)
    except RunBusyError:
        return False
    return True
