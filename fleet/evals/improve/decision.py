"""Deciding whether to keep a candidate: a paired test on the held-out cases, then the guard cases."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

from fleet.config.cases import Case
from fleet.evals.improve.evaluator import Evaluator, passes
from fleet.evals.scorecard.statistics import DECISIVE_TRIALS, CaseKey, Tally, sign_test
from fleet.evals.trials.scoring import TrialResult

# The significance level: the highest chance that a candidate which is no better is kept.
LEVEL = 0.05

# The cases that may not regress, by row.
Guards = Mapping[str, Sequence[Case]]


@dataclass(frozen=True, slots=True)
class Score:
    """How one text did on the held-out cases. `tokens` is what they all took."""

    tally: Tally
    errored: int
    tokens: int

    @classmethod
    def of(cls, results: Sequence[TrialResult]) -> "Score":
        errored = sum(each.verdict == "errored" for each in results)
        return cls(Tally(sum(passes(results)), len(results)), errored, sum(r.usage.tokens for r in results))


@dataclass(frozen=True, slots=True)
class Decision:
    """How a candidate did against the current text.

    `won` and `lost` name the held-out cases that passed only with it, and only without it. `regressions` are
    looked for only if the rise is significant.
    """

    before: Score
    after: Score
    won: tuple[str, ...]
    lost: tuple[str, ...]
    regressions: tuple[CaseKey, ...] = ()

    @property
    def p_value(self) -> float:
        return sign_test(len(self.won), len(self.lost))

    @property
    def significant(self) -> bool:
        return self.p_value <= LEVEL

    @property
    def kept(self) -> bool:
        return self.significant and not self.regressions


def trials_to_decide(held_out: Sequence[Case], guards: Guards) -> int:
    """Return how many trials `decide` runs if no guard fails."""
    return 2 * len(held_out) + sum(map(len, guards.values()))


def decide(
    current: str, candidate: str, held_out: Sequence[Case], guards: Guards, evaluator: Evaluator
) -> Decision:
    """Compare the two texts. The test is valid only if the candidate was chosen without these cases."""
    before, after = (evaluator.run(text, held_out) for text in (current, candidate))
    pairs = [(c.name, old.verdict, new.verdict) for c, old, new in zip(held_out, before, after, strict=True)]
    decision = Decision(
        Score.of(before),
        Score.of(after),
        # An error may be the fault of a tool or the grader, so it never counts in the candidate's favour.
        won=tuple(sorted(name for name, old, new in pairs if (old, new) == ("failed", "passed"))),
        lost=tuple(sorted(name for name, old, new in pairs if old == "passed" != new)),
    )
    if not decision.significant:
        return decision
    regressions = [
        (row, case.name)
        for row, cases in guards.items()
        for case in _regressed(current, candidate, row, cases, evaluator)
    ]
    return replace(decision, regressions=tuple(regressions))


def _regressed(
    current: str, candidate: str, row: str, cases: Sequence[Case], evaluator: Evaluator
) -> list[Case]:
    """Return the cases that regress by the scorecard's rule: they passed, and now fail in every rerun."""

    def where(text: str, among: Sequence[Case], *, passed: bool, trial: int = 1) -> list[Case]:
        results = passes(evaluator.run(text, among, row=row, trial=trial))
        return [case for case, result in zip(among, results, strict=True) if result == passed]

    suspects = where(current, where(candidate, cases, passed=False), passed=True)
    for trial in range(2, DECISIVE_TRIALS + 1):
        suspects = where(candidate, suspects, passed=False, trial=trial)
    return suspects
