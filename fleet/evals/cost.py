"""Large moves in what a row costs."""

from dataclasses import dataclass
from typing import Literal

from fleet.evals.scorecard.results import ScorecardRow

Unit = Literal["tokens", "usd"]

LARGE_SHARE = 0.25
_SMALLEST: dict[Unit, float] = {"tokens": 50, "usd": 0.0001}


@dataclass(frozen=True, slots=True)
class CostChange:
    """The amounts are for one trial, so that more cases or more trials do not read as a dearer agent."""

    unit: Unit
    before: float
    after: float


def cost_changes(was: ScorecardRow, now: ScorecardRow) -> tuple[CostChange, ...]:
    before, after = _for_one_trial(was), _for_one_trial(now)
    return tuple(
        CostChange(unit, before[unit], after[unit])
        for unit, smallest in _SMALLEST.items()
        if unit in before and unit in after
        if abs(after[unit] - before[unit]) >= max(smallest, LARGE_SHARE * before[unit])
    )


def _for_one_trial(row: ScorecardRow) -> dict[Unit, float]:
    trials = sum(case.trials for case in row.cases if case.judged and case.mode != "scripted")
    if not trials or not row.usage.tokens:
        return {}
    amounts: dict[Unit, float | None] = {"tokens": row.usage.tokens, "usd": row.usage.usd}
    return {unit: round(amount / trials, 6) for unit, amount in amounts.items() if amount is not None}
