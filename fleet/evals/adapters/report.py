"""Helpers for the report readers: finding JSON among log lines, and checking a report's own totals."""

import json
import re
from collections.abc import Iterator, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from fleet.evals.scorecard.results import CaseResult, CaseVerdict

M = TypeVar("M", bound=BaseModel)

NO_JSON = "no parseable --json output"

_OPENING = re.compile(r'\{\s*"')
# How many broken JSON objects to skip. Each costs a pass over the text before it.
_MOST_BROKEN = 200


class UnreadableReport(Exception):
    """The tool's output is not a report that can be trusted."""


def case(
    name: str, verdict: CaseVerdict, detail: str | None, *, scored: bool = False, output: str | None = None
) -> CaseResult:
    passes = int(verdict == "passed")
    return CaseResult(name, verdict, "adapter", 1, passes, detail or None, scored, output=output)


def find_report(text: str, model: type[M]) -> M:
    """Find and validate the one JSON object that has `results`. Log lines around it may be JSON too."""
    reports = [found for found in _objects(text) if "results" in found]
    if not reports:
        raise UnreadableReport(NO_JSON)
    if len(reports) > 1:
        raise UnreadableReport(f"{NO_JSON}: it holds {len(reports)} reports, not one")
    try:
        return model.model_validate(reports[0])
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise UnreadableReport(f"{NO_JSON}: {place} does not fit this format; check `format`") from None


def require_totals(stated: Mapping[str, int | None], counted: Mapping[str, int]) -> None:
    """Raise if a total that the report states differs from the count of its results."""
    for name, total in stated.items():
        if total is not None and total != counted[name]:
            raise disagreement(name, total, counted[name])


def disagreement(name: str, stated: int, counted: int) -> UnreadableReport:
    return UnreadableReport(f"the report's totals say {name}: {stated}, but its results show {counted}")


def _objects(text: str) -> Iterator[dict[str, Any]]:
    decoder, at, broken = json.JSONDecoder(strict=False), 0, 0
    while broken < _MOST_BROKEN and (opening := _OPENING.search(text, at)):
        try:
            found, at = decoder.raw_decode(text, opening.start())
        except json.JSONDecodeError as error:
            # An object inside a broken one is a fragment, so the search goes on after the break.
            at, broken = max(error.pos, opening.end()), broken + 1
        except (ValueError, RecursionError):
            return
        else:
            yield found
