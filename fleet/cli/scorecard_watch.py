"""`scorecard --watch`: wait for an edit, score the cases that it affects, and print what changed."""

import asyncio
import contextlib
import signal
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from fleet.cli.output import emit
from fleet.cli.signals import INTERRUPTED, cancel_on
from fleet.evals.scorecard.diff import DiffOptions, compare
from fleet.evals.suite import Suite
from fleet.evals.watch import IncrementalScorer, Round, snapshot
from fleet.reports.scorecard import card_text, diff_text
from fleet.reports.text import count
from fleet.types.errors import FleetError

POLL_SECONDS = 0.25


def watch_and_score(home: Path, load: Callable[[], Suite], scorer: IncrementalScorer) -> int:
    """Score until interrupted, and return the exit code."""
    with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_watch_loop(home, load, scorer))
    return INTERRUPTED


async def _watch_loop(home: Path, load: Callable[[], Suite], scorer: IncrementalScorer) -> None:
    cancel_on(signal.SIGTERM)
    errors: list[str] = []
    while True:
        # Taken first, so that an edit during a round starts the next one.
        files, first, earlier, done = snapshot(home), not scorer.rows, errors, None
        try:
            suite = load()
            errors = list(dict.fromkeys(filter(None, map(suite.error_of, suite.rows))))
            done = await scorer.score(suite)
        except FleetError as error:
            errors = [str(error)]
        if done:
            emit(card_text(done.after) if first else _changes_text(done))
        if done or errors != earlier:
            for problem in errors:
                emit(f"✖ {problem}")
            emit(f"\n{_status_line(scorer, errors)} Watching for edits; Ctrl-C stops.\n")
        await _wait_for_edit(home, files)


async def _wait_for_edit(home: Path, files: object) -> None:
    """Wait until the files have changed and then stopped changing. An editor saves in several steps."""
    last = files
    while True:
        await asyncio.sleep(POLL_SECONDS)
        now = snapshot(home)
        if now == last != files:
            return
        last = now


def _changes_text(done: Round) -> str:
    diff = compare(done.before, done.after, "the last round", DiffOptions())
    red = replace(done.after, rows=tuple(row for row in done.after.rows if row.red))
    table = f"{card_text(red)}\n\n" if red.rows else ""
    return f"Ran {count(done.ran, 'case')}.\n{table}{diff_text(diff)}"


def _status_line(scorer: IncrementalScorer, errors: list[str]) -> str:
    cases = [case for row in scorer.rows.values() for case in row.cases if case.verdict != "skipped"]
    passed = f"{sum(not case.red for case in cases)} of {count(len(cases), 'case')} passed"
    return f"{passed}, but what is marked ✖ must be mended first." if errors else f"{passed}."
