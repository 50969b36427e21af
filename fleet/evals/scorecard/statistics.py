"""The statistics of repeated trials: how sure a pass rate is, and whether a drop is more than chance."""

import math
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from statistics import NormalDist, fmean, pstdev

# Significance levels. Together the tests may raise a false alarm on at most 5% of diffs. The row level
# is divided among the rows, and the case level among the cases, so that a larger fleet raises no more.
FLEET_LEVEL = 0.025
ROW_LEVEL = 0.01
CASE_LEVEL = 0.005
# This many failures in a row count as a regression without a rerun.
DECISIVE_TRIALS = 5

# A row's name and a case's name.
CaseKey = tuple[str, str]


@dataclass(frozen=True, slots=True)
class Tally:
    """How many of a case's trials passed."""

    passes: int
    trials: int

    @property
    def rate(self) -> float:
        return self.passes / self.trials

    @property
    def interval(self) -> tuple[float, float]:
        """Wilson's 95% score interval."""
        z, n = NormalDist().inv_cdf(0.975), self.trials
        middle = self.rate + z * z / (2 * n)
        half = z * math.sqrt(self.rate * (1 - self.rate) / n + z * z / (4 * n * n))
        scale = 1 + z * z / n
        return max(0.0, (middle - half) / scale), min(1.0, (middle + half) / scale)


Pair = tuple[Tally, Tally]


def significant_drops(pairs: Mapping[CaseKey, Pair]) -> set[CaseKey]:
    """Return the cases whose pass rate dropped by more than chance.

    Single cases are tested first, then rows, then the whole fleet. Each test leaves out the cases already
    found, so that one broken case does not make the noise in its neighbours look significant.
    """
    fell = {key for key, (old, new) in pairs.items() if new.rate < old.rate}
    blamed = {key for key in fell if _collapsed(*pairs[key], CASE_LEVEL / len(pairs))}
    rows: dict[str, list[CaseKey]] = {}
    for key in pairs:
        rows.setdefault(key[0], []).append(key)
    for keys in rows.values():
        if mantel_haenszel([pairs[key] for key in keys if key not in blamed]) <= ROW_LEVEL / len(rows):
            blamed |= fell.intersection(keys)
    rest = [pair for key, pair in pairs.items() if key not in blamed]
    return fell if mantel_haenszel(rest) <= FLEET_LEVEL else blamed


def mantel_haenszel(pairs: Collection[Pair]) -> float:
    """The one-sided Cochran-Mantel-Haenszel p-value of a drop, with a case as a stratum."""
    lost = variance = 0.0
    for old, new in pairs:
        trials, passes = old.trials + new.trials, old.passes + new.passes
        lost += new.trials * passes / trials - new.passes
        variance += old.trials * new.trials * passes * (trials - passes) / (trials**2 * (trials - 1))
    # The 0.5 is the continuity correction.
    return NormalDist().cdf((0.5 - lost) / math.sqrt(variance)) if variance else 1.0


def fisher(old: Tally, new: Tally) -> float:
    """Fisher's one-sided exact p-value of a drop in one case."""
    passes = old.passes + new.passes
    ways = sum(math.comb(new.trials, n) * math.comb(old.trials, passes - n) for n in range(new.passes + 1))
    return ways / math.comb(old.trials + new.trials, passes)


def sign_test(wins: int, losses: int) -> float:
    """The one-sided exact p-value of so many wins among the paired cases that differ.

    With one trial of each case, this is McNemar's exact test.
    """
    differing = wins + losses
    return sum(math.comb(differing, n) for n in range(losses + 1)) / (1 << differing)


def fewest_cases(level: float) -> int:
    """Return the fewest paired cases with which `sign_test` can reach this significance level."""
    return math.ceil(-math.log2(level))


def difference_interval(differences: Sequence[float]) -> tuple[float, float]:
    """Bonett and Price's 95% interval of a paired difference in pass rate, from each case's difference.

    It adds one win and one loss, so that a few cases that all agree do not give a narrow interval.
    """
    padded = [*differences, 1, -1]
    middle, half = fmean(padded), NormalDist().inv_cdf(0.975) * pstdev(padded) / math.sqrt(len(padded))
    return max(-1.0, middle - half), min(1.0, middle + half)


def _collapsed(old: Tally, new: Tally, level: float) -> bool:
    return (old.rate, new.rate) == (1, 0) or fisher(old, new) <= level
