"""Attending a run from the terminal: progress, a person's decisions, Ctrl-C, and the report."""

import asyncio
import contextlib
import os
import signal
import sys
from collections.abc import Callable, Coroutine
from dataclasses import asdict
from typing import Any

from fleet.cli.options import emit, emit_json
from fleet.contracts.errors import FleetError
from fleet.contracts.messages import Json
from fleet.contracts.outcomes import Approval
from fleet.reports.progress import progress_line
from fleet.reports.run import approval_text, next_steps, run_markdown
from fleet.runtime.report import exit_code
from fleet.runtime.sitting import Audience
from fleet.store.approvals import Decision
from fleet.store.events import Event

INTERRUPTED = 130
Sitting = Callable[[Audience], Coroutine[Any, Any, Json]]


def attend(sitting: Sitting, as_json: bool) -> int:
    """Run a sitting, print its report, and return the exit code."""
    terminal = Terminal()
    try:
        report = asyncio.run(terminal.follow(sitting))
    except (KeyboardInterrupt, asyncio.CancelledError):
        emit(f"\nInterrupted. {terminal.way_on() or 'Nothing was started.'}", err=True)
        return INTERRUPTED
    except FleetError as error:
        raise FleetError(f"{error} {terminal.way_on()}".strip()) from None
    print_report(report, as_json)
    return exit_code(report)


def print_report(report: Json, as_json: bool) -> None:
    if not as_json:
        emit(run_markdown(report))
    else:
        emit_json(report)
        if report["error"]:
            emit("\n".join([report["error"], *next_steps(report)]), err=True)
    if report.get("parked_error"):
        emit(report["parked_error"], err=True)


class Terminal:
    def __init__(self) -> None:
        self._run_id: str | None = None
        self._held: list[str] | None = None

    def way_on(self) -> str:
        return f"To go on: fleet resume {self._run_id}" if self._run_id else ""

    async def follow(self, sitting: Sitting) -> Json:
        task = asyncio.current_task()
        assert task is not None
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                asyncio.get_running_loop().add_signal_handler(number, task.cancel)
        at_hand = sys.stdin is not None and sys.stdin.isatty() and sys.stderr.isatty()
        return await sitting(
            Audience(self._watch, self._decide if at_hand else None, self._ask if at_hand else None)
        )

    def _watch(self, event: Event) -> None:
        if event.kind == "started":
            self._run_id = event.data["run_id"]
        if line := progress_line(event):
            if self._held is None:
                _say(line)
            else:
                self._held.append(line)

    async def _decide(self, approval: Approval) -> Decision | None:
        request = f"[{approval.part}] {approval_text(asdict(approval))}\n"
        said = await self._ask(f"{request}\nAllow it? [y]es, [n]o, [l]ater")
        while said and said.lower() not in ("y", "yes", "n", "no", "l", "later"):
            said = await self._ask("Type y, n or l.")
        return Decision(said[0] in "yY") if said and said[0] not in "lL" else None

    async def _ask(self, question: str) -> str | None:
        """A line from the person, read without holding up the other parts, whose progress is kept back."""
        loop, typed = asyncio.get_running_loop(), asyncio.Event()
        _discard_typed_ahead()
        _say(question)
        print("> ", end="", file=sys.stderr, flush=True)
        self._held = []
        loop.add_reader(sys.stdin, typed.set)
        try:
            await typed.wait()
            return os.read(sys.stdin.fileno(), 65536).decode(errors="replace").strip() or None
        finally:
            loop.remove_reader(sys.stdin)
            held, self._held = self._held, None
            for line in held:
                _say(line)


def _say(line: str) -> None:
    # A closed stderr must not cost the user the run.
    with contextlib.suppress(OSError):
        emit(line, err=True)


def _discard_typed_ahead() -> None:
    """A yes typed before the arguments were shown is not a yes to them."""
    import termios

    termios.tcflush(sys.stdin, termios.TCIFLUSH)
