"""The verdict on an attempt. Whether it passes is computed from its scores and never stored."""

from dataclasses import dataclass
from fractions import Fraction
from typing import Any

TOP_SCORE = 5
LOWEST_PASSING_SCORE = 3
PASS_MARK = Fraction(7, 10)


@dataclass(frozen=True, slots=True)
class Score:
    """The score for one criterion of a rubric, from 0 to `TOP_SCORE`."""

    name: str
    justification: str
    score: int


@dataclass(frozen=True, slots=True)
class Verdict:
    """The scores that an attempt received under a rubric.

    A verdict with no criteria comes from a rubric that has only checks, all of which held.
    """

    rubric: str
    criteria: tuple[Score, ...]
    summary: str

    @property
    def overall_score(self) -> int:
        return sum(criterion.score for criterion in self.criteria)

    @property
    def max_score(self) -> int:
        return TOP_SCORE * len(self.criteria)

    @property
    def passed(self) -> bool:
        return self.overall_score * PASS_MARK.denominator >= PASS_MARK.numerator * self.max_score and all(
            criterion.score >= LOWEST_PASSING_SCORE for criterion in self.criteria
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "rubric": self.rubric,
            "criteria": [
                {"name": each.name, "justification": each.justification, "score": each.score}
                for each in self.criteria
            ],
            "overallScore": self.overall_score,
            "maxScore": self.max_score,
            "pass": self.passed,
            "summary": self.summary,
        }
