"""A simulated year of ticks, with clock changes, downtime and kills, checked against an independent oracle.

Usage: python -m benchmarks.schedules [DAYS] [SEED]

The turns, the decisions, the locks, the state files, the run folders and the parking are Fleet's own. The
clock is simulated, and no agent works: a stand-in journals each run's steps. A kill is an exception that
nothing catches, raised just before or just after a file is replaced, or between two steps of a run.

The oracle shares no code with Fleet or cronsim. It walks through every minute, and reads the wall clock.
"""

import asyncio
import bisect
import contextlib
import random
import sys
import tempfile
from collections import Counter
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from datetime import UTC, datetime, timedelta
from pathlib import Path
from unittest import mock
from zoneinfo import ZoneInfo

from fleet.runtime.assembly import NO_CALLBACKS
from fleet.runtime.launch import Launcher
from fleet.runtime.report import read_report
from fleet.runtime.scheduling.runner import AgentRunner
from fleet.runtime.scheduling.turn import Turns
from fleet.store import keys, kinds
from fleet.store.approvals import Decision, DecisionStore
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList, parkings
from fleet.store.records import Ending, PartRecord, Plan
from fleet.store.runs import RunFolder
from fleet.store.schedules import ScheduleBusyError, ScheduledRun
from fleet.store.steps import Step
from fleet.types.outcomes import Accepted, Approval, Part
from fleet.types.run_request import RunRequest
from fleet.types.schedule import Schedule
from fleet.types.verdict import Verdict

MINUTE = timedelta(minutes=1)
PART = Part("a", "clerk", "Report.")
PASSED = Verdict("none", (), "Passed.")


@dataclass(frozen=True)
class Timing:
    """A cron expression, and its meaning written out for the oracle. `fixed` means at set times of day."""

    cron: str
    zone: str
    matches: Callable[[datetime], bool]
    fixed: bool = True


TIMINGS = [
    Timing("30 2 * * *", "Europe/Berlin", lambda t: (t.hour, t.minute) == (2, 30)),
    Timing("30 1,2 * * *", "America/New_York", lambda t: t.minute == 30 and t.hour in (1, 2)),
    Timing("15 2 * * *", "Australia/Lord_Howe", lambda t: (t.hour, t.minute) == (2, 15)),
    Timing("0 0 * * *", "America/Santiago", lambda t: (t.hour, t.minute) == (0, 0)),
    Timing("0 9 * * MON-FRI", "Asia/Kolkata", lambda t: (t.hour, t.minute) == (9, 0) and t.weekday() < 5),
    Timing("0 0 1 * *", "UTC", lambda t: (t.day, t.hour, t.minute) == (1, 0, 0)),
    Timing("0 */2 * * *", "America/New_York", lambda t: t.minute == 0 and t.hour % 2 == 0, fixed=False),
    Timing(
        "*/20 0-2 * * SUN",
        "Europe/London",
        lambda t: t.minute % 20 == 0 and t.hour <= 2 and t.weekday() == 6,
        fixed=False,
    ),
    Timing(
        "*/15 4 * * SUN",
        "Australia/Lord_Howe",
        lambda t: t.minute % 15 == 0 and (t.hour, t.weekday()) == (4, 6),
        fixed=False,
    ),
    Timing(
        "*/30 0 * * SUN",
        "America/Santiago",
        lambda t: t.minute % 30 == 0 and (t.hour, t.weekday()) == (0, 6),
        fixed=False,
    ),
]


def oracle(timing: Timing, start: datetime, end: datetime) -> list[datetime]:
    """Return the due times after `start`, up to `end`.

    A set time of day is due when the wall clock first reaches or passes it. Any other expression is due
    whenever the wall clock shows a match.
    """
    zone, now, due = ZoneInfo(timing.zone), start, []
    reached = start.astimezone(zone).replace(tzinfo=None)
    while (now := now + MINUTE) <= end:
        wall = now.astimezone(zone).replace(tzinfo=None)
        passed = []
        while reached < wall:
            passed.append(reached := reached + MINUTE)
        if any(map(timing.matches, passed if timing.fixed else [wall])):
            due.append(now)
    return due


class Killed(BaseException):
    """The simulated death of a process."""


class Simulation:
    """One machine, with its clock and its luck. It is also the runner of every schedule."""

    def __init__(self, home: Path, start: datetime, end: datetime, seed: int, trouble: float) -> None:
        (home / "agents").mkdir()
        self.state, self.now, self.end, self.trouble = home / "state", start, end, trouble
        self.highest = start  # The latest that the clock has shown.
        self.random, self.counts = random.Random(seed), Counter[str]()
        self.schedules = [
            Schedule(f"clerk/s{number}", "clerk", PART.task, each.cron, each.zone)
            for number, each in enumerate(TIMINGS)
        ]
        # Far enough that the clock cannot pass the last one, however it is moved.
        horizon = end + timedelta(days=10)
        self.expected = {
            s.name: oracle(t, start, horizon) for s, t in zip(self.schedules, TIMINGS, strict=True)
        }
        self.latest: dict[str, RunFolder] = {}
        self.covered = Counter[str]()  # How many due times the runs of each schedule have stood for.
        self.given: dict[str, str | None] = {}  # The run whose result each run was given.
        self.waiting: dict[str, RunFolder] = {}
        self.poisoned, self.finished = set[str](), set[str]()
        self.fuse: int | None = None

    def kill_point(self, *_: object) -> None:
        if self.fuse is not None:
            self.fuse -= 1
            if self.fuse < 0:
                raise Killed

    def chance(self, share: float) -> bool:
        return self.random.random() < share * self.trouble

    def turns(self, schedule: Schedule) -> Turns:
        return Turns(self.state, schedule.name, schedule, lambda: self.now)

    async def tick(self) -> None:
        self.counts["ticks"] += 1
        for schedule in self.schedules:
            turns, began = self.turns(schedule), self.now
            outlook = turns.look()
            if outlook.has_work or not outlook.is_stored:
                self.fuse = self.random.randrange(9) if self.chance(0.15) else None
                try:
                    async for _ in turns.take(self, lambda same=schedule: same):
                        pass
                except Killed:
                    self.counts["kills"] += 1
                    continue
                finally:
                    self.fuse = None
            self.check_nothing_is_left_due(schedule.name, began)

    def check_nothing_is_left_due(self, name: str, now: datetime) -> None:
        """After a turn that was not killed, only a run that waits for a person may hold a due time back."""
        if self.covered[name] < bisect.bisect_right(self.expected[name], now):
            assert self.latest[name].id in self.waiting, f"{name} was due at {now}, and did not start"

    @contextlib.contextmanager
    def noting(self, run: ScheduledRun) -> Iterator[RunFolder]:
        """Yield a run's folder. If that exists after the block, even after a kill, note the run."""
        folder, name = RunFolder(self.state / "runs" / run.run_id), run.trigger.name
        try:
            yield folder
        finally:
            if folder.exists():
                self.latest[name] = folder
                self.covered[name] = self.expected[name].index(datetime.fromisoformat(run.trigger.due)) + 1

    async def park(self, schedule, run, follows, why):
        with self.noting(run):
            return await AgentRunner(Launcher(self.state.parent, {}), NO_CALLBACKS).park(
                schedule, run, None, why
            )

    async def start(self, schedule, run, follows):
        name, due = schedule.name, datetime.fromisoformat(run.trigger.due)
        assert name not in self.latest or read_report(self.latest[name]).status in ("done", "failed"), (
            "overlap"
        )
        assert due <= self.highest, "a run started early"
        request = RunRequest(PART.task, "/", (PART,), schedule=run.trigger)
        self.given[run.run_id] = follows
        if self.chance(0.005):
            self.poisoned.add(run.run_id)
        with self.noting(run) as folder:
            RunFolder.create(self.state, request, {}, run_id=run.run_id)
        return await self.work(folder, schedule)

    async def resume(self, folder):
        self.counts["resumes"] += 1
        assert folder.id not in self.waiting, "an undecided run was resumed"
        name = folder.header().order.schedule.name
        return await self.work(folder, next(each for each in self.schedules if each.name == name))

    async def work(self, folder: RunFolder, schedule: Schedule):
        assert folder.id not in self.finished, "a finished run was executed again"
        with folder.held(), contextlib.closing(Journal.open(folder.journal)) as journal:
            step = Step(journal)
            await (step / keys.execution(step.count(kinds.EXECUTION) + 1)).record(kinds.EXECUTION, True)
            await (step / keys.ENDING).forget()
            await (step / keys.PLAN).record(kinds.PLAN, Plan((PART,)))
            if folder.id in self.poisoned:
                raise Killed
            self.kill_point()
            if self.chance(0.1):
                await self.tick_meanwhile(schedule)
            if not DecisionStore(folder.path).made() and self.chance(0.04):
                ending = Ending(approvals=(Approval("a1", "a", "clerk", "post", {}),))
                self.waiting[folder.id] = folder
                self.counts["approvals"] += 1
            else:
                outcome = Accepted(PART, 1, "News.", PASSED)
                await (step / keys.part("a")).record(kinds.PART, PartRecord(outcome))
                self.kill_point()
                ending = Ending()
                self.finished.add(folder.id)
            await (step / keys.ENDING).record(kinds.ENDING, ending)
        self.kill_point()
        return read_report(folder)

    async def tick_meanwhile(self, schedule: Schedule) -> None:
        """Have the run take a while, and a second tick come in."""
        self.move(self.random.randrange(1, 180) * MINUTE)
        self.counts["ticks during a run"] += 1
        with contextlib.suppress(ScheduleBusyError):
            async for _ in self.turns(schedule).take(self, lambda: schedule):
                raise AssertionError("overlap")

    def move(self, by: timedelta) -> None:
        self.now += by
        self.highest = max(self.highest, self.now)

    def approve(self, share: float) -> None:
        for run_id in [each for each in self.waiting if self.random.random() < share]:
            DecisionStore(self.waiting.pop(run_id).path).decide("a1", Decision(approved=True))

    async def live(self) -> None:
        trouble, self.trouble = self.trouble, 0
        await self.tick()
        self.trouble = trouble
        while self.now < self.end:
            if self.chance(0.003):
                self.counts["outages"] += 1
                self.move(self.random.randrange(120, 4 * 24 * 60) * MINUTE)
            elif self.chance(0.004):
                self.counts["clocks set back"] += 1
                self.move(-self.random.randrange(1, 6 * 60) * MINUTE)
            else:
                self.move(timedelta(seconds=self.random.randrange(1, 3600)))
            self.approve(0.2)
            await self.tick()
        self.trouble, self.now = 0, self.highest
        for _ in range(12):
            self.approve(1)
            await self.tick()

    def check(self) -> None:
        """Compare the runs on disk with the oracle."""
        reports = [read_report(folder) for folder in RunFolder.all(self.state)]
        parked = {each["run_id"] for item in ParkedList(self.state).read() for each in parkings(item)}
        for schedule in self.schedules:
            expected = [time for time in self.expected[schedule.name] if time <= self.now]
            runs = sorted(
                (r for r in reports if r.schedule.name == schedule.name), key=lambda r: r.schedule.due
            )
            done, accepted = 0, None
            for run in runs:
                done += run.schedule.missed + 1
                assert datetime.fromisoformat(run.schedule.due) == expected[done - 1], run.schedule
                passed = any(part.status == "accepted" for part in run.parts)
                assert run.status == "done" or (run.status == "failed" and (passed or run.run_id in parked))
                assert self.given.get(run.run_id, accepted) == accepted
                accepted = run.run_id if passed else accepted
                self.counts["parked runs"] += run.status == "failed"
                self.counts["runs that stood in for missed times"] += run.schedule.missed > 0
            assert done == len(expected), f"{schedule.name} missed {expected[done:]}"
            self.counts["due times"] += len(expected)
            self.counts["runs"] += len(runs)


def simulate(start: datetime, days: int, seed: int, trouble: float = 1) -> Counter[str]:
    """Run a simulation and return its counts, or raise `AssertionError`. `trouble` scales every mishap."""
    with tempfile.TemporaryDirectory() as home:
        simulation = Simulation(Path(home), start, start + timedelta(days=days), seed, trouble)
        # A file is synced just before it replaces the old one, and its folder just after.
        with mock.patch("os.fsync", simulation.kill_point):
            asyncio.run(simulation.live())
        simulation.check()
        return simulation.counts


def main(days: int = 365, seed: int = 1) -> None:
    for name, number in sorted(simulate(datetime(2026, 1, 1, tzinfo=UTC), days, seed).items()):
        print(f"{number:>8,} {name}")
    print("No due time was missed or repeated, and no schedule overlapped itself.")


if __name__ == "__main__":
    main(*map(int, sys.argv[1:]))
