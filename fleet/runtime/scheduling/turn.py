"""One turn of one schedule: take its lock, decide, store the decision, and then carry it out.

A due time is claimed by one atomic write, which both moves `handled_until` past it and names its run. The
run's folder is made afterwards, under that name. After a kill at any point, the next turn therefore finds
either the time still due, or a run to start or resume.
"""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Callable, Collection
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Literal

from fleet.runtime.report import approvals_in, outcomes_in, status_in
from fleet.runtime.run_report import RunReport
from fleet.runtime.scheduling.decision import (
    MAX_TRIES,
    Action,
    Continue,
    GiveUp,
    Standing,
    Start,
    adopted,
    decide,
)
from fleet.runtime.scheduling.runner import Runner
from fleet.store.approvals import DecisionStore
from fleet.store.journal import Journal
from fleet.store.runs import RunBusyError, RunFolder, new_run_id
from fleet.store.schedules import ScheduledRun, ScheduleState, ScheduleStore
from fleet.store.steps import Step
from fleet.types.errors import FleetError
from fleet.types.outcomes import Accepted
from fleet.types.schedule import Schedule, Trigger

Clock = Callable[[], datetime]
Work = Literal["started", "resumed", "gave_up"]


def utc_now() -> datetime:
    return datetime.now(UTC).replace(microsecond=0)


def timestamp(time: datetime) -> str:
    return time.astimezone(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")


@dataclass(frozen=True, slots=True)
class Outlook:
    """A schedule at one moment: its state, where its latest run stands, and what a turn would do.

    `is_stored` is false if the schedule is new or its times have changed, so that `state` is not yet on disk.
    """

    state: ScheduleState
    is_stored: bool
    latest: Standing
    action: Action | None

    @property
    def has_work(self) -> bool:
        return isinstance(self.action, Start | Continue | GiveUp)


class Turns:
    """Takes the turns of one schedule. `schedule` is None if its file is broken: its run is still resumed."""

    def __init__(self, state: Path, name: str, schedule: Schedule | None, clock: Clock = utc_now) -> None:
        self.store = ScheduleStore(state, name)
        self._runs, self._schedule, self._clock = state / "runs", schedule, clock

    def look(self) -> Outlook:
        """Return how things stand, with no lock and no write."""
        now, stored = self._clock(), self.store.read()
        state = adopted(stored, self._schedule, now) if self._schedule else stored
        if state is None:
            return Outlook(ScheduleState(None, now), True, "over", None)
        latest = self._standing(state.latest)
        # A run that was only claimed has no goal until its file is mended.
        stuck = latest == "claimed" and self._schedule is None
        return Outlook(
            state, state == stored, latest, None if stuck else decide(self._schedule, state, latest, now)
        )

    def adopt(self) -> None:
        """Store the state of a schedule that is new or has new times."""
        with self.store.held():
            self._look_and_store()

    async def take(
        self, runner: Runner, reread: Callable[[], Schedule | None]
    ) -> AsyncIterator[tuple[Work, RunReport]]:
        """Go on with the latest run if it can go on, and then start a run if one is due. Yield each report.

        `reread` gives the schedule as it is between the two, since the first may take hours. Raises
        `ScheduleBusyError` if another process has the turn.
        """
        with self.store.held():
            outlook = self._look_and_store()
            if isinstance(outlook.action, GiveUp):
                yield "gave_up", await self._give_up(outlook.state, runner)
            elif isinstance(outlook.action, Continue):
                work: Work = "started" if outlook.latest == "claimed" else "resumed"
                yield work, await self._execute(outlook.state, runner)
            if isinstance(outlook.action, GiveUp | Continue):
                self._schedule = reread()
                outlook = self._look_and_store()
            if isinstance(start := outlook.action, Start):
                state = replace(outlook.state, handled_until=start.due)
                trigger = Trigger(self.store.name, timestamp(start.due), start.missed)
                yield "started", await self._execute(self._with_new_run(state, trigger), runner)

    async def fire(self, runner: Runner) -> RunReport:
        """Start a run now. It uses up no due time."""
        with self.store.held():
            outlook = self._look_and_store()
            if outlook.latest != "over" and (latest := outlook.state.latest):
                advice = "`fleet schedule tick` goes on with it" if outlook.has_work else None
                raise FleetError(
                    f"Run {latest.run_id} of {self.store.name} has not ended, and a schedule never overlaps "
                    f"itself. {advice or f'To see what it needs: fleet show {latest.run_id}'}"
                )
            return await self._execute(self._with_new_run(outlook.state, Trigger(self.store.name)), runner)

    def _look_and_store(self) -> Outlook:
        outlook = self.look()
        if not outlook.is_stored:
            self.store.write(outlook.state)
        return outlook

    async def _execute(self, state: ScheduleState, runner: Runner) -> RunReport:
        """Start or resume the latest run. The try is counted first, since a crash could not count it."""
        run = state.latest
        assert run is not None
        folder = RunFolder(self._runs / run.run_id)
        self.store.write(replace(state, latest=replace(run, tries=run.tries + 1)))
        try:
            if folder.exists():
                report = await runner.resume(folder)
            else:
                assert self._schedule is not None
                report = await runner.start(self._schedule, run, state.accepted_run)
        except (asyncio.CancelledError, RunBusyError):
            # Being told to stop, or finding a person at work on the run, is no fault of the run.
            self.store.write(state)
            raise
        self.store.write(replace(state, latest=replace(run, started=True, tries=0)))
        return report

    async def _give_up(self, state: ScheduleState, runner: Runner) -> RunReport:
        assert state.latest is not None
        why = f"Its process died {MAX_TRIES} times in a row, so ticks have stopped resuming it."
        report = await runner.park(self._schedule, state.latest, state.accepted_run, why)
        self.store.write(replace(state, latest=replace(state.latest, started=True, tries=0)))
        return report

    def _with_new_run(self, state: ScheduleState, trigger: Trigger) -> ScheduleState:
        accepted = state.accepted_run
        if state.latest:
            with contextlib.suppress(FleetError):
                step = Step(Journal.read(RunFolder(self._runs / state.latest.run_id).journal))
                if any(isinstance(each, Accepted) for each in outcomes_in(step)):
                    accepted = state.latest.run_id
        return replace(state, latest=ScheduledRun(new_run_id(), trigger), accepted_run=accepted)

    def _standing(self, run: ScheduledRun | None) -> Standing:
        if run is None:
            return "over"
        folder = RunFolder(self._runs / run.run_id)
        if not folder.exists():
            return "over" if run.started else "claimed"
        step = Step(Journal.read(folder.journal))
        match status_in(step):
            case "interrupted":
                return "running" if folder.is_running() else "interrupted"
            case "waiting":
                decisions = DecisionStore(folder.path)
                return "decided" if all(decisions.on(each.id) for each in approvals_in(step)) else "waiting"
            case "needs_input":
                return "needs_input"
        return "over"


def retire_missing(state: Path, present: Collection[str]) -> None:
    """Mark the schedules whose files are gone, so that one which comes back does not fire for the past."""
    for store in ScheduleStore.all(state):
        # One that is still running is marked by a later tick, and a damaged state is shown if it comes back.
        with contextlib.suppress(FleetError):
            if store.name not in present and (stored := store.read()) and stored.timing:
                with store.held():
                    store.write(replace(store.read() or stored, timing=None))
