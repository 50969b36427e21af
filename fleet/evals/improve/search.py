"""The search for better instructions. It is given the training and selection cases, and no others."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from fleet.config.cases import Case
from fleet.evals.improve.evaluator import CASES_PER_ROUND, MOST_PROPOSALS, BudgetSpent, Evaluator, passes
from fleet.evals.improve.examples import find_examples, with_examples

CandidateKind = Literal["current", "examples", "rewrite", "rewrite+examples"]


@dataclass(frozen=True, slots=True)
class Candidate:
    """A text for the instructions, and how many selection cases passed with it."""

    kind: CandidateKind
    text: str
    passed: int


@dataclass(frozen=True, slots=True)
class SearchResult:
    """The candidates, starting with the current text. `stopped` says why the budget ended the search."""

    candidates: tuple[Candidate, ...]
    stopped: str | None = None

    @property
    def winner(self) -> Candidate | None:
        """The best candidate, if it beat the current text."""
        best = _best(self.candidates) if self.candidates else None
        return best if best and best.passed > self.candidates[0].passed else None


def search(
    current: str, training: Sequence[Case], selection: Sequence[Case], evaluator: Evaluator, reserve: int
) -> SearchResult:
    """Try worked examples, then rewrites, then both. The budget for `reserve` trials is left unspent."""
    from fleet.evals.improve.reflection import rewrite

    found: dict[str, Candidate] = {}
    stopped = None

    def measure(kind: CandidateKind, text: str | None) -> None:
        if text is not None and text not in found:
            passed = sum(passes(evaluator.run(text, selection, reserve=reserve)))
            found[text] = Candidate(kind, text, passed)
            evaluator.notify(f"Candidate {len(found)} ({kind}) passes {passed} of {len(selection)}.")

    def unbeatable() -> bool:
        return any(each.passed == len(selection) for each in found.values())

    try:
        measure("current", current)
        examples = [] if unbeatable() else find_examples(current, training, evaluator, reserve)
        measure("examples", with_examples(current, examples, evaluator.longest_text))
        try:
            if not unbeatable():
                # The rewrites also leave enough to try the best of them with the examples.
                kept_back = reserve + len(selection) * bool(examples)
                rewrite(current, training, selection, evaluator, kept_back, lambda t: measure("rewrite", t))
        except BudgetSpent as spent:
            stopped = str(spent)
        if (rewrites := [each for each in found.values() if each.kind == "rewrite"]) and not unbeatable():
            measure("rewrite+examples", with_examples(_best(rewrites).text, examples, evaluator.longest_text))
    except BudgetSpent as spent:
        stopped = str(spent)
    return SearchResult(tuple(found.values()), stopped)


def most_trials(training: Sequence[Case], selection: Sequence[Case]) -> int:
    """Estimate the trials of a search in which every rewrite becomes a candidate and none is perfect."""
    for_rewrite = 2 * min(CASES_PER_ROUND, len(training)) + len(selection)
    return len(training) + 3 * len(selection) + MOST_PROPOSALS * for_rewrite


def _best(candidates: Sequence[Candidate]) -> Candidate:
    """Return the candidate that passed most. In a tie the shortest wins, since it is the cheapest to run."""
    return max(candidates, key=lambda each: (each.passed, -len(each.text)))
