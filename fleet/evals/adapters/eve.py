"""Reading the summary that `eve eval --json` prints."""

from collections import Counter
from typing import Any, Literal

from pydantic import BaseModel, Field

from fleet.evals.adapters.report import case, disagreement, find_report, require_totals
from fleet.evals.scorecard.results import CaseResult


class _Assertion(BaseModel):
    name: str = ""
    passed: bool = True
    message: str | None = None


class _EveResult(BaseModel):
    id: str
    verdict: Literal["passed", "failed", "scored", "skipped"]
    assertions: list[_Assertion] = []
    error: Any = None
    skip_reason: str | None = Field(None, alias="skipReason")


class _Summary(BaseModel):
    results: list[_EveResult]
    passed: int | None = None
    failed: int | None = None
    scored: int | None = None
    skipped: int | None = None
    errored: int = 0


def read_eve(text: str) -> list[CaseResult]:
    summary = find_report(text, _Summary)
    counted = Counter[str](result.verdict for result in summary.results)
    require_totals(summary.model_dump(exclude={"results", "errored"}), counted)
    # Eve counts an errored case under `failed` too.
    if summary.errored > counted["failed"]:
        raise disagreement("errored", summary.errored, counted["failed"])
    return [_case(result) for result in summary.results]


def _case(result: _EveResult) -> CaseResult:
    if result.verdict == "skipped":
        return case(result.id, "skipped", result.skip_reason)
    if result.error is not None:
        return case(result.id, "errored", str(result.error))
    missed = "; ".join(each.message or each.name for each in result.assertions if not each.passed)
    if result.verdict == "failed":
        return case(result.id, "failed", missed)
    return case(result.id, "passed", missed, scored=result.verdict == "scored")
