"""Scoring the models on one row, and choosing the cheapest that is not measurably worse."""

from collections.abc import Mapping, Sequence

from fleet.evals.comparison.results import CaseTrials, Choice, Gap, ModelScore, RowComparison
from fleet.evals.scorecard.statistics import difference_interval, fewest_cases, sign_test

# The chance of calling a model worse that is not. It is divided among the models that it is tested against.
LEVEL = 0.05
# Failing to find a gap proves little with few cases. A choice is conclusive if it rules out a wider one.
MARGIN = 0.2


def compare_row(agent: str, cases: Mapping[str, Mapping[str, CaseTrials]]) -> RowComparison:
    """Score every model on the same cases: those that all of them answered.

    A model that errored on most cases is set aside first, so that its outage does not void the others' runs.
    """
    models = [
        model
        for model in next(iter(cases.values()))
        if 2 * sum(bool(case[model].answered) for case in cases.values()) >= len(cases)
    ]
    counted = [name for name, case in cases.items() if models and all(case[each].answered for each in models)]
    scores = {
        each: ModelScore.of(each, [cases[name][each] for name in counted]) for each in models if counted
    }
    return RowComparison(agent, cases, tuple(counted), scores, choose(list(scores.values())))


def choose(scores: Sequence[ModelScore]) -> Choice:
    """Return the cheapest model that no model with a higher pass rate beats by the sign test."""
    if len(scores) < 2:
        return Choice(None, False, "No choice: fewer than two models answered enough of the same cases.")
    level, cases = LEVEL / (len(scores) - 1), len(scores[0].rates)
    if cases < (needed := fewest_cases(level)):
        return Choice(
            None,
            False,
            f"Too few cases to tell: with {cases}, no gap could be measurable. "
            f"It takes {needed} to show even the widest, and dozens to show a modest one.",
        )
    if not any(score.tally.passes for score in scores):
        return Choice(None, False, "No choice: no model passed any case.")
    worse = tuple(filter(None, (_measurable_gap(score, scores, level) for score in scores)))
    good = [score for score in scores if all(gap.model != score.model for gap in worse)]
    priced = [score for score in good if score.usd is not None]
    if not priced and len(good) > 1:
        summary = f"No choice: {_names(good)} are not measurably worse, but their prices are not known."
        return Choice(None, False, f"{summary} Give each a `price` in fleet.yaml.", worse)
    chosen = min(priced or good, key=lambda score: (score.usd or 0, -score.tally.rate))
    risk = max((_gap(chosen, other) for other in scores if other is not chosen), key=lambda gap: gap.at_most)
    return Choice(chosen.model, risk.at_most <= MARGIN, _summary(chosen, good, risk), worse, risk)


def _gap(score: ModelScore, other: ModelScore) -> Gap:
    behind = [theirs - ours for ours, theirs in zip(score.rates, other.rates, strict=True)]
    lost, won = sum(each > 0 for each in behind), sum(each < 0 for each in behind)
    at_most = round(difference_interval(behind)[1], 2)
    return Gap(score.model, other.model, lost, won, sign_test(lost, won), at_most)


def _measurable_gap(score: ModelScore, scores: Sequence[ModelScore], level: float) -> Gap | None:
    gaps = [_gap(score, other) for other in scores if other.tally.rate > score.tally.rate]
    return min((gap for gap in gaps if gap.p_value <= level), key=lambda gap: gap.p_value, default=None)


def _summary(chosen: ModelScore, good: Sequence[ModelScore], risk: Gap) -> str:
    unpriced = [score for score in good if score.usd is None]
    if len(good) == 1:
        finding = f"{chosen.model} is the only model that is not measurably worse."
    elif unpriced:
        finding = (
            f"Of the models with a known price, {chosen.model} is the cheapest that is not measurably worse. "
            f"No price is known for {_names(unpriced)}, which may cost less."
        )
    else:
        finding = f"{chosen.model} is the cheapest model that is not measurably worse."
    if risk.at_most <= 0:
        return finding
    bound = f"{chosen.model} could be up to {100 * risk.at_most:.0f} points behind {risk.behind}"
    return f"{finding} {bound}." if risk.at_most <= MARGIN else f"Too few cases to tell: {bound}. {finding}"


def _names(scores: Sequence[ModelScore]) -> str:
    *others, last = (score.model for score in scores)
    return f"{', '.join(others)} and {last}" if others else last
