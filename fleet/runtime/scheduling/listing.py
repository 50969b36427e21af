"""The rows of `fleet schedule list`: each schedule's settings, its next time and its last result."""

from dataclasses import asdict
from pathlib import Path

from fleet.config.schedules import ScheduleFile, workspace_of
from fleet.runtime.past import summary
from fleet.runtime.scheduling.decision import next_due
from fleet.runtime.scheduling.scheduler import why_held
from fleet.runtime.scheduling.turn import Turns, timestamp, utc_now
from fleet.store.runs import RunFolder
from fleet.store.schedules import ScheduledRun
from fleet.types.errors import FleetError
from fleet.types.messages import Json


def schedule_row(file: ScheduleFile, home: Path) -> Json:
    """Return a schedule's row. Nothing is written, so listing a new schedule does not begin its times."""
    schedule, turns = file.schedule, Turns(home / "state", file.name, file.schedule)
    row: Json = {
        "name": file.name,
        "file": file.label,
        "settings": schedule and {**asdict(schedule), "workspace": str(workspace_of(schedule, home))},
        "seen": False,
        "next": None,
        "due": False,
        "held": None,
        "last": None,
        "errors": [str(problem) for problem in file.problems if not problem.warning],
    }
    try:
        outlook = turns.look()
    except FleetError as error:
        return row | {"errors": [*row["errors"], str(error)]}
    if schedule and (time := next_due(schedule, outlook.state)):
        row |= {"seen": outlook.is_stored, "next": timestamp(time), "due": time <= utc_now()}
    latest = outlook.state.latest
    return row | {"held": why_held(outlook, turns), "last": latest and _last(latest, home / "state")}


def _last(run: ScheduledRun, state: Path) -> Json:
    folder = RunFolder(state / "runs" / run.run_id)
    status = "deleted" if run.started else "interrupted"
    found = summary(folder) if folder.exists() else {"run_id": run.run_id, "status": status, "changes": None}
    return {**found, "due": run.trigger.due, "missed": run.trigger.missed}
