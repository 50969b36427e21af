"""What the search and the decision need from the outside: trials of cases, and proposals."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Protocol

from fleet.config.cases import Case
from fleet.evals.trials.scoring import TrialResult

MOST_PROPOSALS = 8
CASES_PER_ROUND = 6


class BudgetSpent(Exception):
    """The budget has no room for the next piece of work. The message says which limit was reached."""


@dataclass(frozen=True, slots=True)
class Observation:
    """A training case, and how the agent did on it."""

    case: Case
    result: TrialResult


class Evaluator(Protocol):
    """Runs cases and asks for proposals. Work that was done before is not done again, and costs nothing.

    A `text` is the part of the instructions that may change. A method raises `BudgetSpent` if its work would
    leave too little for `reserve` more trials.
    """

    # The most characters that a text may have.
    longest_text: int

    def run(
        self, text: str, cases: Sequence[Case], *, row: str | None = None, trial: int = 1, reserve: int = 0
    ) -> list[TrialResult]:
        """Return the result of each case with this text. `row` is given for another row's cases."""

    def propose(self, text: str, seen: Sequence[Observation], *, number: int, reserve: int = 0) -> str | None:
        """Return a rewrite of the text, or None if the proposer gave none that can be used."""

    def accepts(self, text: str) -> bool:
        """Return whether a text may be written to the agent's folder."""

    def notify(self, line: str) -> None:
        """Show a line of progress."""


def passes(results: Sequence[TrialResult]) -> list[bool]:
    """Return whether each trial passed. One that errored did not."""
    return [result.verdict == "passed" for result in results]
