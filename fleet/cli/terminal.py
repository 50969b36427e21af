"""Attending a run from the terminal: progress, a person's decisions, Ctrl-C, and the report."""

import asyncio
import contextlib
import gc
import os
import sys
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Protocol

from fleet.cli.options import emit, emit_json, emit_progress, is_interactive
from fleet.cli.signals import INTERRUPTED, cancel_on_term_or_hangup
from fleet.cli.stream import EventStream
from fleet.reports.progress import progress_line
from fleet.reports.run import approval_text, next_steps, run_markdown
from fleet.runtime.assembly import RunCallbacks
from fleet.runtime.run_report import RunReport
from fleet.store.approvals import Decision
from fleet.store.events import Event
from fleet.tools.stdout import stdout_redirect
from fleet.types.checks import TESTS_PASS
from fleet.types.errors import FleetError
from fleet.types.outcomes import Approval

Execution = Callable[[RunCallbacks], Coroutine[Any, Any, RunReport]]


class ProgressView(Protocol):
    """A way to show a sitting. It is `paused` while a person is asked something."""

    def watch(self, event: Event) -> None: ...

    def paused(self) -> contextlib.AbstractContextManager[None]: ...

    def close(self) -> None: ...


def run_in_terminal(sitting: Execution, as_json: bool, stream: EventStream | None = None) -> int:
    """Run a sitting, print its report, and return the exit code."""
    terminal = Terminal(stream)
    gc.freeze()  # The modules and the home last as long as the process, so no collection need walk them.
    try:
        with stdout_redirect:  # Once, since setting it up for each call costs more than a small tool does.
            report = asyncio.run(terminal.follow(sitting))
    except (KeyboardInterrupt, asyncio.CancelledError):
        emit_progress(f"\nInterrupted. {terminal.way_on() or 'Nothing was started.'}")
        if stream:
            stream.write(Event("interrupted"))
        return INTERRUPTED
    except FleetError as error:
        text = f"{error} {terminal.way_on()}".strip()
        if stream:
            stream.write(Event("error", data={"text": text}))
        raise FleetError(text) from None
    print_report(report, as_json, stream)
    return report.exit_code


def print_report(report: RunReport, as_json: bool, stream: EventStream | None = None) -> None:
    if stream:
        stream.write(Event("report", data=report.to_json()))
    elif as_json:
        emit_json(report.to_json())
    elif is_interactive():
        from fleet.cli.live_view import console_on
        from fleet.reports.terminal_markdown import print_markdown

        print_markdown(console_on(sys.stdout), run_markdown(report))
    else:
        emit(run_markdown(report))
    if report.error and (as_json or stream):
        emit("\n".join([report.error, *next_steps(report)]), err=True)
    if report.parked_error:
        emit(report.parked_error, err=True)


def _view(stream: EventStream | None) -> ProgressView:
    if stream or not is_interactive():
        return LineView()
    from fleet.cli.live_view import LiveView

    return LiveView()


class LineView:
    """A plain line on stderr for each event that is worth one."""

    def __init__(self) -> None:
        self._held: list[str] | None = None

    def watch(self, event: Event) -> None:
        if line := progress_line(event):
            (emit_progress if self._held is None else self._held.append)(line)

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._held = []
        try:
            yield
        finally:
            held, self._held = self._held, None
            for line in held:
                emit_progress(line)

    def close(self) -> None:
        """Every line is already out."""


class Terminal:
    """A sitting's audience: it shows the events, and asks the person if there is one."""

    def __init__(self, stream: EventStream | None) -> None:
        self._view = _view(stream)
        self._stream = stream
        self._run_id: str | None = None

    def way_on(self) -> str:
        return f"To go on: fleet resume {self._run_id}" if self._run_id else ""

    async def follow(self, sitting: Execution) -> RunReport:
        cancel_on_term_or_hangup()
        at_hand = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        with contextlib.closing(self._view):
            return await sitting(
                RunCallbacks(self._watch, self._decide if at_hand else None, self._ask if at_hand else None)
            )

    def _watch(self, event: Event) -> None:
        if event.kind == "started":
            self._run_id = event.data["run_id"]
        if self._stream:
            self._stream.write(event)
        self._view.watch(event)

    async def _decide(self, approval: Approval) -> Decision | None:
        request = f"[{approval.part}] {approval_text(approval)}\n"
        said = await self._ask(f"{request}\nAllow it? [y]es, [n]o, [l]ater")
        while said and said.lower() not in ("y", "yes", "n", "no", "l", "later"):
            said = await self._ask("Type y, n or l.")
        if said and said[0] in "nN" and approval.tool == TESTS_PASS:
            return Decision(
                False, await self._ask("Why not? The next attempt is told. (Enter for no reason.)")
            )
        return Decision(said[0] in "yY") if said and said[0] not in "lL" else None

    async def _ask(self, question: str) -> str | None:
        """A line from the person, read without holding up the other parts, whose progress is kept back."""
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        with self._view.paused():
            _discard_typed_ahead()
            emit_progress(question)
            print("> ", end="", file=sys.stderr, flush=True)
            loop.add_reader(sys.stdin, typed.set)
            try:
                await typed.wait()
                return os.read(sys.stdin.fileno(), 65536).decode(errors="replace").strip() or None
            finally:
                loop.remove_reader(sys.stdin)


def _discard_typed_ahead() -> None:
    """A yes typed before the arguments were shown is not a yes to them."""
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)
