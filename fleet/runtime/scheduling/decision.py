"""Deciding what a schedule does next. These functions are pure: they are given the time and the state."""

import itertools
from dataclasses import dataclass, replace
from datetime import datetime
from typing import Literal

from fleet.parsing.cron import times_after
from fleet.store.schedules import ScheduleState
from fleet.types.schedule import Schedule

# A run that is cut short this many times in a row is parked, since it may be what kills its process.
MAX_TRIES = 4

# Where a schedule's latest run stands. "claimed" has no folder yet. "decided" waited for approval, and every
# call has been decided since. "over" has ended, or there is none.
Standing = Literal["over", "claimed", "running", "interrupted", "waiting", "needs_input", "decided"]


@dataclass(frozen=True, slots=True)
class Start:
    """Start a run for the latest due time. `missed` counts the due times before it."""

    due: datetime
    missed: int


@dataclass(frozen=True, slots=True)
class Continue:
    """Go on with the latest run: resume it, or start it if it was only claimed."""


@dataclass(frozen=True, slots=True)
class GiveUp:
    """Park the latest run, which has used up its tries."""


@dataclass(frozen=True, slots=True)
class Hold:
    """Do nothing, though a time is due, since the latest run has not ended."""


Action = Start | Continue | GiveUp | Hold


def adopted(state: ScheduleState | None, schedule: Schedule, now: datetime) -> ScheduleState:
    """Return the state for a schedule as it is now written. New or changed times count from now on."""
    if state is None:
        return ScheduleState(schedule.timing, now)
    if state.timing == schedule.timing:
        return state
    return replace(state, timing=schedule.timing, handled_until=max(state.handled_until, now))


def next_due(schedule: Schedule, state: ScheduleState) -> datetime | None:
    """Return the first time that has not been handled. It may have passed."""
    return next(times_after(schedule.cron, schedule.timezone, state.handled_until), None)


def decide(schedule: Schedule | None, state: ScheduleState, latest: Standing, now: datetime) -> Action | None:
    """Return what to do now, if anything. With no `schedule`, as for a broken file, no new run starts."""
    if latest in ("claimed", "interrupted", "decided"):
        return GiveUp() if state.latest and state.latest.tries >= MAX_TRIES else Continue()
    if schedule is None:
        return None
    times = times_after(schedule.cron, schedule.timezone, state.handled_until)
    start = None
    for missed, due in enumerate(itertools.takewhile(lambda time: time <= now, times)):
        if latest != "over":
            return Hold()
        start = Start(due, missed)
    return start
