"""Ticks: finding the schedules that have work, and giving each a process of its own.

A run that crashes, blocks or leaks then harms no other, and each run imports its agents' tools afresh. The
scheduler's own process has no threads and no event loop, so it can fork.
"""

import asyncio
import contextlib
import multiprocessing
import signal
import time
from collections.abc import Awaitable, Callable, Coroutine, Iterator
from dataclasses import dataclass
from datetime import timedelta
from functools import partial
from multiprocessing import connection
from multiprocessing.process import BaseProcess
from pathlib import Path
from typing import Literal

from fleet.config.schedules import ScheduleFile, read_schedules
from fleet.runtime.assembly import RunCallbacks
from fleet.runtime.launch import Launcher
from fleet.runtime.notifications.delivery import (
    Notice,
    has_news_of_schedules,
    notify_of_schedules,
    resend,
    runs_to_resend,
)
from fleet.runtime.run_report import RunReport
from fleet.runtime.scheduling.decision import Hold
from fleet.runtime.scheduling.runner import AgentRunner, read_leniently
from fleet.runtime.scheduling.turn import Outlook, Turns, Work, retire_missing, timestamp, utc_now
from fleet.store.events import Event
from fleet.store.exported import runs_to_export
from fleet.store.runs import RunBusyError
from fleet.store.schedules import ScheduleBusyError
from fleet.tools.stdout import stdout_redirect
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.schedule import Schedule

STOP_SIGNALS = (signal.SIGINT, signal.SIGTERM, signal.SIGHUP)
# How long a run has to stop by itself, before it is killed.
GRACE_SECONDS = 20
_CLOCK_SLACK = timedelta(minutes=1)
_LONGEST_RESEND_PAUSE = 60


@dataclass(frozen=True, slots=True)
class TickResult:
    """One thing that a tick did or found. Work comes with its run's `report`, and the rest with a `detail`.

    `schedule` is None for an error in a folder.
    """

    schedule: str | None
    action: Work | Literal["held", "crashed", "error"]
    report: RunReport | None = None
    detail: str | None = None


@dataclass(frozen=True, slots=True)
class _Child:
    """The process that has a schedule's turn, and the pipe that its results come through."""

    process: BaseProcess
    results: "connection.Connection[None, TickResult]"


class Scheduler:
    """Ticks a home. `watch` is called in a run's own process, with the schedule's name and each event."""

    def __init__(self, launcher: Launcher, watch: Callable[[str, Event], None]) -> None:
        self._launcher, self._watch = launcher, watch
        self._state = launcher.home_path / "state"
        self._children: dict[str, _Child] = {}
        # For each sender that has had work at every tick: when it last began, and the pause after that.
        self._pauses: dict[str, tuple[float, float]] = {}

    def tick(self) -> list[TickResult]:
        """Read the schedules and begin all the work that is due. Return what is held or broken."""
        schedules = read_schedules(self._launcher.home_path)
        errors = [problem for problem in schedules.folder_problems if not problem.warning]
        found = [TickResult(None, "error", detail=str(problem)) for problem in errors]
        if not errors:  # In a folder that cannot be read, a file may only seem to be gone.
            retire_missing(self._state, [file.name for file in schedules.files])
        for file in schedules.files:
            if file.schedule is None:
                found.append(TickResult(file.name, "error", detail="\n".join(map(str, file.problems))))
            try:
                found += self._tick_one(file)
            except ScheduleBusyError:
                continue
            except FleetError as error:
                found.append(TickResult(file.name, "error", detail=str(error)))
        broken = {problem.file: str(problem) for problem in errors}
        broken |= {
            each.schedule: each.detail or "" for each in found if each.schedule and each.action == "error"
        }
        try:
            self._begin_sending(broken)
        except FleetError as error:
            found.append(TickResult(None, "error", detail=str(error)))
        return found

    def results(self, seconds: float | None = None) -> Iterator[TickResult]:
        """Yield the results of the work that has begun, for so many seconds or else until all has ended."""
        deadline = None if seconds is None else time.monotonic() + seconds
        while self._children if deadline is None else time.monotonic() < deadline:
            pipes = [child.results for child in self._children.values()]
            # The timeout also finds a dead child whose pipe is kept open by a process that its tool forked.
            connection.wait(pipes, 1 if deadline is None else min(1, deadline - time.monotonic()))
            for name in list(self._children):
                yield from self._collect(name)

    def close(self) -> None:
        """Stop the runs that are still going. The next tick resumes them."""
        with _signals_blocked():
            for child in self._children.values():
                child.process.terminate()
                child.results.close()
            deadline = time.monotonic() + GRACE_SECONDS
            for child in self._children.values():
                child.process.join(max(0, deadline - time.monotonic()))
                child.process.kill()
                child.process.join()
            self._children.clear()

    def _tick_one(self, file: ScheduleFile) -> list[TickResult]:
        if file.name in self._children:
            return []
        turns = Turns(self._state, file.name, file.schedule)
        outlook = turns.look()
        if outlook.has_work:
            self._fork(file.name, partial(self._take_turn, turns))
            return []
        if not outlook.is_stored:
            turns.adopt()
        why = why_held(outlook, turns)
        return [TickResult(file.name, "held", detail=why)] if why else []

    def _begin_sending(self, broken: dict[str, str]) -> None:
        """Send the notifications and traces that wait. `broken` has each broken schedule's error."""
        untold, unexported = runs_to_resend(self._state), runs_to_export(self._state)
        has_news = has_news_of_schedules(self._state, broken)

        async def notify(home: HomeConfig, notice: Notice) -> None:
            if has_news:
                await notify_of_schedules(broken, home, notice)
            await resend(untold, home, notice)

        async def export(home: HomeConfig, notice: Notice) -> None:
            from fleet.runtime.tracing.export import export_again

            await export_again(unexported, home, notice)

        # No schedule has these names, since theirs hold a slash.
        self._begin_sender("notifications", notify if untold or has_news else None)
        self._begin_sender("traces", export if unexported else None)

    def _begin_sender(self, name: str, send: Callable[[HomeConfig, Notice], Awaitable[None]] | None) -> None:
        """Give a sender a process, if it has work. While work is left over, the pause between tries grows."""
        began, pause = self._pauses.get(name, (0.0, 0.0))
        if name in self._children or time.monotonic() < began + pause:
            return
        if send is None:
            self._pauses.pop(name, None)
            return
        self._pauses[name] = time.monotonic(), min(2 * pause or 1, _LONGEST_RESEND_PAUSE)
        notice = RunCallbacks(partial(self._watch, name)).notify

        async def work(_: object) -> None:
            _cancel_once_on_signal()
            loaded = read_leniently(self._launcher)
            # A setting in a broken file would seem to be gone, and what waits for it would be dropped.
            if errors := [
                each for each in loaded.errors if Path(each.file).stem.lower() in ("fleet", ".env")
            ]:
                notice(f"Nothing is sent until this is mended: {errors[0]}")
            else:
                await send(loaded.home, notice)

        self._fork(name, work)

    def _fork(
        self,
        name: str,
        job: Callable[["connection.Connection[TickResult, None]"], Coroutine[None, None, None]],
    ) -> None:
        context = multiprocessing.get_context("fork")
        reader, writer = context.Pipe(duplex=False)

        def work() -> None:
            # With no reader left open here, a result for a scheduler that has died cannot block.
            for pipe in (reader, *(child.results for child in self._children.values())):
                pipe.close()
            with stdout_redirect, contextlib.suppress(asyncio.CancelledError):
                asyncio.run(job(writer))

        # A signal must not come before the child is listed, or before it has its own handlers.
        with _signals_blocked(), writer:
            process = context.Process(target=work)
            try:
                process.start()
            except OSError as error:
                raise FleetError(f"cannot start a process for the run: {error.strerror}.") from None
            self._children[name] = _Child(process, reader)

    async def _take_turn(self, turns: Turns, results: "connection.Connection[TickResult, None]") -> None:
        _cancel_once_on_signal()
        name = turns.store.name

        def send(result: TickResult) -> None:
            with contextlib.suppress(BrokenPipeError):
                results.send(result)

        def reread() -> Schedule | None:
            found = read_schedules(self._launcher.home_path).valid
            return next((each for each in found if each.name == name), None)

        runner = AgentRunner(self._launcher, RunCallbacks(lambda event: self._watch(name, event)))
        try:
            async for work, report in turns.take(runner, reread):
                send(TickResult(name, work, report))
        except (ScheduleBusyError, RunBusyError) as busy:
            send(TickResult(name, "held", detail=str(busy)))
        except FleetError as error:
            send(TickResult(name, "error", detail=str(error)))

    def _collect(self, name: str) -> Iterator[TickResult]:
        """Yield what a child has sent, and forget the child if it has ended."""
        child = self._children[name]
        ended = not child.process.is_alive()
        try:
            while child.results.poll():
                yield child.results.recv()
        except (EOFError, OSError):
            child.process.join(0.1)
            ended = not child.process.is_alive()
        if ended:
            del self._children[name]
            child.results.close()
            if code := child.process.exitcode:
                how = f"signal {-code}" if code < 0 else f"exit code {code}"
                yield TickResult(name, "crashed", detail=f"Its process died ({how}). The next tick goes on.")


def why_held(outlook: Outlook, turns: Turns) -> str | None:
    """Return why a schedule starts no run though one might be expected, or None."""
    state = outlook.state
    if isinstance(outlook.action, Hold) and state.latest:
        run = state.latest.run_id
        needs = {"waiting": "waits for approval", "needs_input": "waits for an answer"}
        return f"A time is due, but run {run} {needs.get(outlook.latest, 'is still going')}: fleet show {run}"
    if state.timing and state.handled_until > utc_now() + _CLOCK_SLACK:
        return (
            f"The clock has gone back, and nothing is due until after {timestamp(state.handled_until)}. "
            f"If the clock is right now, delete {turns.store.path}"
        )
    return None


@contextlib.contextmanager
def _signals_blocked() -> Iterator[None]:
    before = signal.pthread_sigmask(signal.SIG_BLOCK, STOP_SIGNALS)
    try:
        yield
    finally:
        signal.pthread_sigmask(signal.SIG_SETMASK, before)


def _cancel_once_on_signal() -> None:
    """Have the first stop signal cancel the running task.

    A signal often comes twice, from the scheduler and to the whole group. The second must not cut short the
    clean-up after the first.
    """
    task = asyncio.current_task()
    assert task is not None
    for number in STOP_SIGNALS:
        if number == signal.SIGTERM or signal.getsignal(number) != signal.SIG_IGN:
            asyncio.get_running_loop().add_signal_handler(number, lambda: task.cancelling() or task.cancel())
    signal.pthread_sigmask(signal.SIG_UNBLOCK, STOP_SIGNALS)
