"""Telling the user which cases a change of the home left to record, and what that would cost."""

import contextlib
import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from fleet.cli.options import home_path
from fleet.cli.output import emit
from fleet.evals.scorecard.baseline import BASELINE
from fleet.reports.text import count
from fleet.setup.stale import ToRecord
from fleet.types.errors import FleetError


def print_recording_advice(
    stale: ToRecord, home: Path, *, unscored: Sequence[str] = (), shipped_cases: bool = False
) -> None:
    """Print the command that brings the baseline up to date. `unscored` are rows that it does not have."""
    rows = list(dict.fromkeys([*unscored, *stale.cases]))
    if not rows:
        return
    if stale.cases:
        total = count(sum(map(len, stale.cases.values())), "eval case")
        each = ", ".join(f"{row} ({len(cases)})" for row, cases in stale.cases.items())
        emit(f"\n{total} must be recorded before `scorecard --replay` passes: {each}.")
        emit(_cost(stale))
    else:
        emit(f"\nThe baseline does not have the new results of {', '.join(rows)} yet.")
    chosen = rows if len(rows) <= 5 else []
    where, baseline = _home_option(home), os.path.relpath(home / BASELINE)
    emit(f"  {shlex.join(['scorecard', *chosen, '--record', '--out', baseline, *where])}")
    if shipped_cases and stale.cases:
        emit(f"Or keep only your own cases:\n  {shlex.join(['fleet', 'remove', '--shipped-evals', *where])}")


def _home_option(home: Path) -> list[str]:
    """Return the words that make a command in this folder use the home."""
    with contextlib.suppress(FleetError):
        if home_path(None) == home:
            return []
    return ["--home", os.path.relpath(home)]


def _cost(stale: ToRecord) -> str:
    if not stale.calls:
        return "What that costs is unknown." if stale.usd is None else "Their old recordings called no model."
    usage = (
        f"Their old recordings took {count(stale.calls, 'call')}, {stale.input_tokens:,} input tokens "
        f"and {stale.output_tokens:,} output tokens"
    )
    if stale.usd is None:
        return f"{usage}. The cost is unknown: a model has no listed price, or a case was never recorded."
    more = " A larger model than the one recorded gets longer prompts and more turns, so expect more."
    return f"{usage}, which at today's model is ${stale.usd:.4f}.{more if stale.usd else ''}"
