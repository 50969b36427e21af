"""The live view: a run's tree, redrawn in place on a terminal."""

import asyncio
import contextlib
import sys
import time
from collections.abc import Iterator
from typing import TextIO

from rich.console import Console
from rich.live import Live
from rich.text import Text

from fleet.reports.draw_tree import draw
from fleet.reports.progress_tree import ProgressTree
from fleet.reports.text import printable
from fleet.store.events import Event

FRAME_SECONDS = 0.125


def console_on(stream: TextIO) -> Console:
    """Return a console that ignores markup, since it may print a model's text."""
    return Console(file=stream, force_terminal=True, markup=False, emoji=False, highlight=False)


class LiveView:
    """Progress as a tree on stderr. Notices are printed above it, and stay there."""

    def __init__(self) -> None:
        self._tree = ProgressTree()
        self._console = console_on(sys.stderr)
        self._live: Live | None = None
        self._timer: asyncio.TimerHandle | None = None
        self._pending: list[str] = []

    def watch(self, event: Event) -> None:
        if line := self._tree.update(event):
            self._pending.append(line)
        if event.kind == "started":
            self._show()

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        self._hide()
        try:
            yield
        finally:
            self._show()

    def close(self) -> None:
        """Restore the cursor, and print the tree in its final state."""
        self._hide()
        if self._tree.run.name:
            with contextlib.suppress(OSError):
                self._console.print(self._frame(moving=False), end="\n\n" if self._tree.run.ended else "\n")

    def _show(self) -> None:
        # A new `Live` each time, since a restarted one would erase as many lines as it last drew.
        self._live = Live(console=self._console, auto_refresh=False, transient=True, redirect_stdout=False)
        self._tick(self._live)

    def _tick(self, live: Live) -> None:
        self._timer = asyncio.get_running_loop().call_later(FRAME_SECONDS, self._tick, live)
        # If the terminal has closed, the run goes on.
        with contextlib.suppress(OSError):
            live.start()
            self._print_pending()
            live.update(self._frame(moving=True), refresh=True)

    def _hide(self) -> None:
        if self._timer:
            self._timer.cancel()
        with contextlib.suppress(OSError):
            if self._live:
                self._live.stop()
            self._print_pending()

    def _print_pending(self) -> None:
        lines, self._pending = self._pending, []
        if lines:
            self._console.print(Text(printable("\n".join(lines))))

    def _frame(self, *, moving: bool) -> Text:
        # The margin leaves room for the ^C that a terminal echoes, which would otherwise wrap a line.
        width, height = (max(1, size - 2) for size in self._console.size)
        return Text("\n").join(draw(self._tree, width, height, time.time(), moving=moving))
