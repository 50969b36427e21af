"""Keeping a home's baseline in step with its agents, without running a case."""

import asyncio
import json
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from fleet.config import LoadResult, shipped
from fleet.config.evals import read_evals, row_names
from fleet.evals.scorecard.baseline import BASELINE, read_baseline
from fleet.evals.scorecard.results import Scorecard, ScorecardRow
from fleet.evals.suite import Suite
from fleet.types.messages import Usage

_SUBAGENT = "subagent name="


def first_baseline(loaded: LoadResult) -> bytes:
    """Return the baseline of a new home, which has some of the shipped agents or cases."""
    card = _shipped_baseline()
    return _encoded(replace(card, rows=tuple(_shipped_rows(loaded, row_names(loaded)).values())))


def updated_baseline(
    home: Path,
    after: LoadResult,
    *,
    added: Collection[str] = (),
    parents: Collection[str] = (),
    dropped_rows: Collection[str] = (),
    dropped_cases: Mapping[str, Collection[str]] | None = None,
) -> dict[Path, bytes]:
    """Return the baseline's path and new content, or nothing if the home has none or it needs no change.

    `after` is the home after the change, `added` are shipped agents, and `parents` have a different team.
    """
    path = home / BASELINE
    if not path.is_file():
        return {}
    card = read_baseline(str(path))
    rows = {row.agent: row for row in card.rows if row.agent not in dropped_rows}
    rows |= _shipped_rows(after, [name for name in added if name not in rows])
    for name, gone in (dropped_cases or {}).items():
        if row := rows.get(name):
            kept = tuple(case for case in row.cases if case.name not in gone)
            # A row's usage cannot be divided among its cases.
            rows[name] = replace(row, cases=kept, usage=Usage(), settings=row.settings if kept else {})
    caseless = [name for name in (*parents, *(dropped_cases or ())) if name in rows and not rows[name].cases]
    for name, now in _rows_without_cases(after, caseless).items():
        # Only the team is taken over. Any other widening of its policy must still show in a diff.
        own = [each for each in rows[name].capabilities if not each.startswith(_SUBAGENT)]
        team = [each for each in now.capabilities if each.startswith(_SUBAGENT)]
        rows[name] = replace(rows[name], files=now.files, capabilities=tuple(sorted([*own, *team])))
    updated = replace(card, rows=tuple(rows.values()))
    return {} if updated == card else {path: _encoded(updated)}


def _shipped_baseline() -> Scorecard:
    return read_baseline(str(shipped.starter() / BASELINE))


def _shipped_rows(loaded: LoadResult, names: Collection[str]) -> dict[str, ScorecardRow]:
    """Return the shipped results of these rows, or an empty row for one that came without its cases."""
    results = {row.agent: row for row in _shipped_baseline().rows if row.agent in names}
    bare = [evals.row for evals in read_evals(loaded, names) if not evals.cases]
    return results | _rows_without_cases(loaded, bare)


def _rows_without_cases(loaded: LoadResult, names: Collection[str]) -> dict[str, ScorecardRow]:
    """Return rows that hold only the files and the policy of these agents."""
    suites = tuple(replace(each, cases=()) for each in read_evals(loaded, names) if not each.has_adapter)
    return {row.agent: row for row in asyncio.run(Suite(loaded, suites).score(mode="replay")).rows}


def _encoded(card: Scorecard) -> bytes:
    return f"{json.dumps(card.to_json(), indent=2, ensure_ascii=False)}\n".encode(errors="backslashreplace")
