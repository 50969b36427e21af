"""Executing a run in a terminal: progress, prompts for approval, Ctrl-C and the report."""

import asyncio
import contextlib
import gc
import json
import os
import sys
from collections.abc import Callable, Coroutine, Iterator
from typing import Any, Protocol

from fleet.cli.output import emit, emit_json, emit_progress, is_interactive
from fleet.cli.signals import INTERRUPTED, cancel_on_term_or_hangup
from fleet.reports.progress import progress_line
from fleet.reports.run import approval_text, next_steps, run_markdown
from fleet.runtime.assembly import RunCallbacks
from fleet.runtime.run_report import RunReport
from fleet.store.approvals import Decision
from fleet.store.events import Event
from fleet.store.secrets import Secrets
from fleet.tools.stdout import stdout_redirect
from fleet.types.checks import TESTS_PASS
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.outcomes import PLAN_REVIEW, Approval

# The version of the format of `--events`.
EVENTS_VERSION = 1

Execution = Callable[[RunCallbacks], Coroutine[Any, Any, RunReport]]


class EventStream:
    """The writer of `--events`: a run's events as JSON Lines on stdout, with secrets redacted."""

    def __init__(self, home: HomeConfig) -> None:
        self._secrets = Secrets.of(home)
        self._run_id: str | None = None
        # A copy of the descriptor, since stdout is redirected to stderr while an agent's own tool runs.
        self._out = os.dup(1)

    def write(self, event: Event) -> None:
        if event.kind == "started":
            self._run_id = event.data["run_id"]
        line = {
            "version": EVENTS_VERSION,
            "kind": event.kind,
            "run_id": self._run_id,
            "part": event.part or None,
            "at": round(event.at, 3),
            "data": self._secrets.redact_json(dict(event.data)),
        }
        # If the reader has closed the pipe, the run goes on.
        with contextlib.suppress(OSError), open(self._out, "w", closefd=False) as out:
            print(json.dumps(line), file=out)


class ProgressView(Protocol):
    """A display of a run's progress. It is `paused` while a person is asked something."""

    def watch(self, event: Event) -> None: ...

    def paused(self) -> contextlib.AbstractContextManager[None]: ...

    def close(self) -> None: ...


def run_in_terminal(execute: Execution, as_json: bool, stream: EventStream | None = None) -> int:
    """Execute a run, print its report, and return the exit code. SIGTERM and SIGHUP end the process."""
    terminal = Terminal(stream)
    gc.freeze()  # The modules and the home live as long as the process, so the collector can skip them.
    try:
        # Redirect once, since doing so for each tool call would take longer than a small tool does.
        with stdout_redirect:
            report = asyncio.run(terminal.execute(execute))
    except (KeyboardInterrupt, asyncio.CancelledError) as stop:
        emit_progress(f"\nInterrupted. {terminal.resume_hint() or 'Nothing was started.'}")
        if stream:
            stream.write(Event("interrupted"))
        if isinstance(stop, asyncio.CancelledError):
            sys.exit(INTERRUPTED)
        return INTERRUPTED
    except FleetError as error:
        text = f"{error} {terminal.resume_hint()}".strip()
        if stream:
            stream.write(Event("error", data={"text": text}))
        raise FleetError(text) from None
    print_report(report, as_json, stream)
    return report.exit_code


def print_report(report: RunReport, as_json: bool, stream: EventStream | None = None) -> None:
    """Print a report as an event, as JSON, or as Markdown, which a terminal shows with styles."""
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
    """Progress as plain lines on stderr, for a pipe or a log."""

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
        """Do nothing, since every line is already printed."""


class Terminal:
    """The terminal's side of one execution: it shows events, and asks the person if one is present."""

    def __init__(self, stream: EventStream | None) -> None:
        self._view = _view(stream)
        self._stream = stream
        self._run_id: str | None = None

    def resume_hint(self) -> str:
        return f"To go on: fleet resume {self._run_id}" if self._run_id else ""

    async def execute(self, execute: Execution) -> RunReport:
        cancel_on_term_or_hangup()
        can_ask = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        with contextlib.closing(self._view):
            return await execute(
                RunCallbacks(self._watch, self._decide if can_ask else None, self._ask if can_ask else None)
            )

    def _watch(self, event: Event) -> None:
        if event.kind == "started":
            self._run_id = event.data["run_id"]
        if self._stream:
            self._stream.write(event)
        self._view.watch(event)

    async def _decide(self, approval: Approval) -> Decision | None:
        if approval.tool == PLAN_REVIEW:
            return await self._review(approval)
        request = f"[{approval.part}] {approval_text(approval)}\n"
        reply = await self._ask(f"{request}\nAllow it? [y]es, [n]o, [l]ater")
        while reply and reply.lower() not in ("y", "yes", "n", "no", "l", "later"):
            reply = await self._ask("Type y, n or l.")
        if reply and reply[0] in "nN" and approval.tool == TESTS_PASS:
            return Decision(
                False, await self._ask("Why not? The next attempt is told. (Enter for no reason.)")
            )
        return Decision(reply[0] in "yY") if reply and reply[0] not in "lL" else None

    async def _review(self, plan: Approval) -> Decision | None:
        choices = "Start it? [y]es, [n]o, [l]ater, or type what to change"
        reply = await self._ask(f"{approval_text(plan)}\n\n{choices}")
        match (reply or "later").lower().rstrip(".!"):
            case "l" | "later":
                return None
            case "y" | "yes":
                return Decision(approved=True)
            case "n" | "no":
                return Decision(approved=False)
        return Decision(approved=False, reason=reply)

    async def _ask(self, question: str) -> str | None:
        """Read a line from the person. Other parts keep working, and their progress is shown afterwards."""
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
    """Drop pending input, so that a yes typed before a call was shown cannot approve it."""
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)
