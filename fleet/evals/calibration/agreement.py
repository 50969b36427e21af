"""How far the grader agrees with the labels, with 95% intervals."""

from collections import Counter
from collections.abc import Iterable, Sequence

from fleet.evals.calibration.examples import FAIL, FIRST, PASS
from fleet.evals.calibration.grading import ERRORED, TIE, UNREADABLE, GradedExample
from fleet.evals.scorecard.statistics import Tally
from fleet.types.messages import Json

VERSION = 1


def measure(graded: Sequence[GradedExample]) -> Json:
    """Return the agreement figures. Examples with no verdict are counted separately, and are in no rate."""
    singles = [each for each in graded if len(each.verdicts) == 1]
    pairs = [each for each in graded if len(each.verdicts) == 2]
    return {
        "version": VERSION,
        "examples": len(graded),
        "unreadable": sum(each.said == UNREADABLE for each in graded),
        "errored": sum(each.said == ERRORED for each in graded),
        "singles": _of_singles(singles) if singles else None,
        "pairs": _of_pairs(pairs) if pairs else None,
        "wrong": [_entry(each) for each in graded if each.verdicts and not each.agrees],
        "ungraded": [_entry(each) for each in graded if not each.verdicts],
    }


def _of_singles(singles: Sequence[GradedExample]) -> Json:
    return {
        "agreement": rate(each.agrees for each in singles),
        "false_accepts": rate(not each.agrees for each in singles if each.example.label == FAIL),
        "false_rejects": rate(not each.agrees for each in singles if each.example.label == PASS),
        "kappa": kappa([(each.example.label, each.said) for each in singles]),
    }


def _of_pairs(pairs: Sequence[GradedExample]) -> Json:
    ranked = [each.verdicts if each.example.label == FIRST else each.verdicts[::-1] for each in pairs]
    return {
        "agreement": rate(each.agrees for each in pairs),
        "ties": rate(each.said == TIE for each in pairs),
        "agreement_without_ties": rate(each.agrees for each in pairs if each.said != TIE),
        "false_accepts": rate(worse.passed for _, worse in ranked),
        "false_rejects": rate(not better.passed for better, _ in ranked),
        "kappa": kappa([(each.example.label, each.said) for each in pairs]),
    }


def rate(events: Iterable[bool]) -> Json:
    """Return the share of true events, with its 95% interval."""
    counted = Counter(events)
    hits, total = counted[True], counted.total()
    if not total:
        return {"count": 0, "of": 0, "value": None, "interval": None}
    return {"count": hits, "of": total, **_estimate(hits / total, *Tally(passes=hits, trials=total).interval)}


def kappa(ratings: Sequence[tuple[str, str]]) -> Json:
    """Cohen's kappa, from each example's label and the grader's choice. It needs both labels to occur.

    The interval is that of the agreement, rescaled. The usual one has no width when all examples agree.
    """
    total = len(ratings)
    labels, choices = Counter(label for label, _ in ratings), Counter(said for _, said in ratings)
    if len(labels) < 2:
        return {"value": None, "interval": None}
    agreed = sum(label == said for label, said in ratings)
    chance = sum(labels[label] * choices[label] for label in labels) / total**2
    shares = agreed / total, *Tally(passes=agreed, trials=total).interval
    return _estimate(*(max(-1, (share - chance) / (1 - chance)) for share in shares))


def _estimate(value: float, low: float, high: float) -> Json:
    return {"value": round(value, 4), "interval": [round(low, 4), round(high, 4)]}


def _entry(graded: GradedExample) -> Json:
    return {
        "name": graded.example.name,
        "input": graded.example.input,
        "label": graded.example.label,
        "said": graded.said,
        "verdicts": [verdict.to_json() for verdict in graded.verdicts],
        "detail": graded.detail or None,
    }
