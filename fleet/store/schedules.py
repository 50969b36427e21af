"""What is remembered of each schedule between ticks, in `state/schedules/AGENT/NAME.json`."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from pydantic import AwareDatetime

from fleet.store.disk import write_atomically, writing
from fleet.store.runs import make_state
from fleet.store.serialization import dump
from fleet.store.versioned import read_versioned
from fleet.types.errors import FleetError
from fleet.types.schedule import Trigger

VERSION = 1


class ScheduleBusyError(FleetError):
    """The error for a schedule that another process is working on."""


@dataclass(frozen=True, slots=True)
class ScheduledRun:
    """A schedule's latest run. It is stored before the run's folder is made, so a kill cannot lose it.

    `started` is true once that folder is known to have been made. `tries` counts the executions in a row
    that have begun and have not come back.
    """

    run_id: str
    trigger: Trigger
    started: bool = False
    tries: int = 0


@dataclass(frozen=True, slots=True)
class ScheduleState:
    """A schedule's state. No time up to `handled_until` is due, and that time never moves back.

    `timing` is the cron expression and zone that the last tick saw, and None while the file is gone.
    `accepted_run` is the last run before `latest` that had an accepted part.
    """

    timing: str | None
    handled_until: AwareDatetime
    latest: ScheduledRun | None = None
    accepted_run: str | None = None


class ScheduleStore:
    """The stored state of one schedule. Reading takes no lock, and writing needs `held`."""

    def __init__(self, state: Path, name: str) -> None:
        self.name, self._state = name, state
        self.path = state / "schedules" / f"{name}.json"

    @classmethod
    def all(cls, state: Path) -> list["ScheduleStore"]:
        paths = sorted(state.glob("schedules/*/[!.]*.json"))
        return [cls(state, f"{path.parent.name}/{path.stem}") for path in paths]

    def read(self) -> ScheduleState | None:
        """Return the state, or None if no tick has seen the schedule."""
        return read_versioned(self.path, ScheduleState, VERSION, "the schedule starts again as a new one")

    def write(self, state: ScheduleState) -> None:
        stored = {"version": VERSION, **dump(ScheduleState, state)}
        stored["handled_until"] = state.handled_until.isoformat()
        write_atomically(self.path, f"{json.dumps(stored, indent=2)}\n".encode())

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Lock the schedule for this process. The lock is released when the process ends, even by a kill."""
        from filelock import FileLock, Timeout

        make_state(self._state)
        lock = FileLock(self.path.with_name(f".{self.path.stem}.lock"), thread_local=False)
        with writing(self.path):
            self.path.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(blocking=False)
            except Timeout:
                raise ScheduleBusyError(f"{self.name} is running in another process.") from None
        try:
            yield
        finally:
            lock.release()


def runs_needed(state: Path) -> set[str]:
    """Return the ids of the runs that schedules depend on, which must not be pruned."""
    needed: set[str] = set()
    for stored in filter(None, (store.read() for store in ScheduleStore.all(state))):
        # A run that is not known to have started would be started again if its folder were gone.
        if stored.latest and (stored.timing or not stored.latest.started):
            needed.add(stored.latest.run_id)
        if stored.timing and stored.accepted_run:
            needed.add(stored.accepted_run)
    return needed
