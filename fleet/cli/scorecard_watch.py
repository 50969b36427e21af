"""`scorecard --watch`: wait for an edit, score what it touched, and say what moved."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fleet.cli.options import emit
from fleet.cli.signals import INTERRUPTED, cancel_on
from fleet.evals.scorecard.diff import DiffOptions, compare
from fleet.evals.suite import Suite
from fleet.evals.watch import IncrementalScorer, Round, snapshot
from fleet.reports.scorecard import card_text, diff_text
from fleet.reports.text import count
from fleet.types.errors import FleetError

POLL_SECONDS = 0.25


def watch_and_score(home: Path, load: Callable[[], Suite], rounds: IncrementalScorer) -> int:
    """Score until interrupted, and return the exit code."""
    with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_follow(home, load, rounds))
    return INTERRUPTED


async def _follow(home: Path, load: Callable[[], Suite], rounds: IncrementalScorer) -> None:
    cancel_on(signal.SIGTERM)
    faults: list[str] = []
    while True:
        # Taken first, so that an edit during a round starts the next one.
        files, first, earlier, done = snapshot(home), not rounds.rows, faults, None
        try:
            suite = load()
            faults = list(dict.fromkeys(filter(None, map(suite.error_of, suite.rows))))
            done = await rounds.score(suite)
        except FleetError as error:
            faults = [str(error)]
        if done:
            emit(card_text(done.after) if first else _what_moved(done))
        if done or faults != earlier:
            for fault in faults:
                emit(f"✖ {fault}")
            emit(f"\n{_standing(rounds, faults)} Watching for edits; Ctrl-C stops.\n")
        await _edited(home, files)


async def _edited(home: Path, files: object) -> None:
    """Return once the files differ and are at rest, since an editor saves in several steps."""
    last = files
    while True:
        await asyncio.sleep(POLL_SECONDS)
        now = snapshot(home)
        if now == last != files:
            return
        last = now


def _what_moved(done: Round) -> str:
    diff = compare(done.before, done.after, "the last round", DiffOptions())
    red = replace(done.after, rows=tuple(row for row in done.after.rows if row.red))
    table = f"{card_text(red)}\n\n" if red.rows else ""
    return f"Ran {count(done.ran, 'case')}.\n{table}{diff_text(diff)}"


def _standing(rounds: IncrementalScorer, faults: list[str]) -> str:
    cases = [case for row in rounds.rows.values() for case in row.cases if case.verdict != "skipped"]
    passed = f"{sum(not case.red for case in cases)} of {count(len(cases), 'case')} passed"
    return f"{passed}, but what is marked ✖ must be mended first." if faults else f"{passed}."
