"""How often the diff raises a false alarm, and how often it catches a real drop, in a seeded simulation.

Run `python benchmarks/noise.py`. Each diff draws a new fleet of 50 cases with pass rates from 0.6 to 1.0.
"""

import random
from collections.abc import Callable

from fleet.evals.scorecard.diff import DiffOptions, cases_to_rerun, compare
from fleet.evals.scorecard.results import CaseResult, Scorecard, ScorecardRow
from fleet.evals.scorecard.statistics import DECISIVE_TRIALS

CASES = 50
Rates = list[float]

CHANGES: dict[str, Callable[[Rates], tuple[Rates, Rates]]] = {
    "nothing": lambda rates: (rates, rates),
    "every case drops 20 points": lambda rates: (rates, [rate - 0.2 for rate in rates]),
    "every case drops 10 points": lambda rates: (rates, [rate - 0.1 for rate in rates]),
    "one reliable case always fails": lambda rates: ([1.0, *rates[1:]], [0.0, *rates[1:]]),
    "the first four cases drop 50 points": lambda rates: (rates, [r - 0.5 for r in rates[:4]] + rates[4:]),
}


def draw(rng: random.Random, rates: Rates, rows: int, trials: int) -> Scorecard:
    cases: list[list[CaseResult]] = [[] for _ in range(rows)]
    for number, rate in enumerate(rates):
        passes = sum(rng.random() < rate for _ in range(trials))
        result = CaseResult(str(number), "passed" if passes == trials else "failed", "live", trials, passes)
        cases[number * rows // CASES].append(result)
    return Scorecard("", tuple(ScorecardRow(f"agent-{at}", tuple(each)) for at, each in enumerate(cases)))


def alarms(change: str, *, rows: int, trials: int = 5, diffs: int = 2000) -> float:
    """The share of diffs that report a regression."""
    rng, raised = random.Random(0), 0
    for _ in range(diffs):
        before, after = CHANGES[change]([rng.uniform(0.6, 1.0) for _ in range(CASES)])
        old, new = draw(rng, before, rows, trials), draw(rng, after, rows, trials)
        again = range(trials, DECISIVE_TRIALS)
        cleared = {
            key for key in cases_to_rerun(old, new) for _ in again if rng.random() < after[int(key[1])]
        }
        raised += compare(old, new, "old", DiffOptions(cleared=cleared)).regressions > 0
    return raised / diffs


if __name__ == "__main__":
    settings = [(5, 1), (5, 12), (10, 12), (3, 12), (1, 12)]
    print("| What changed |", *(f"trials {trials}, rows {rows} |" for trials, rows in settings))
    print("|---|" + "---:|" * len(settings))
    for name in CHANGES:
        shares = (alarms(name, rows=rows, trials=trials) for trials, rows in settings)
        print(f"| {name} |", *(f"{share:.1%} |" for share in shares), flush=True)
