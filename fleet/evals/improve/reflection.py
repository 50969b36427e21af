"""Rewriting instructions with the `gepa` library (GEPA, Agrawal et al., arXiv:2507.19457).

Each round takes a candidate that is the best on some selection case, runs it on a few training cases, and
has the proposer rewrite it. A rewrite that passes more of those cases is measured on the selection cases.

The library's checkpoints are pickles, so it is given no folder. It is seeded, so a resume runs it again from
the start, and the evaluator answers from its journal.
"""

import contextlib
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, cast

from gepa.api import optimize
from gepa.core.adapter import EvaluationBatch

from fleet.config.cases import Case
from fleet.evals.improve.evaluator import CASES_PER_ROUND, MOST_PROPOSALS, Evaluator, Observation, passes

_COMPONENT = "instructions"


class _Abort(BaseException):
    """Carries an error, as its cause, out through the library.

    The library catches every `Exception` of a proposer and asks again, which would hide an outage.
    """


@contextlib.contextmanager
def _aborting() -> Iterator[None]:
    try:
        yield
    except Exception as error:
        raise _Abort from error


@dataclass(slots=True)
class _Adapter:
    """The library's adapter, batch sampler, stop condition and logger."""

    selection: Sequence[Case]
    training_size: int
    evaluator: Evaluator
    reserve: int
    on_candidate: Callable[[str], None]
    proposals: int = 0
    perfect: bool = False

    def evaluate(
        self, batch: list[Case], candidate: dict[str, str], capture_traces: bool = False
    ) -> EvaluationBatch[Observation, None]:
        text = candidate[_COMPONENT]
        results = self.evaluator.run(text, batch, reserve=self.reserve)
        if batch == list(self.selection):
            self.on_candidate(text)
            self.perfect = self.perfect or all(passes(results))
        seen = list(map(Observation, batch, results))
        return EvaluationBatch([None] * len(batch), list(map(float, passes(results))), seen)

    def make_reflective_dataset(
        self, candidate: dict[str, str], batch: EvaluationBatch[Observation, None], components: list[str]
    ) -> dict[str, list[dict[str, Observation]]]:
        return {_COMPONENT: [{"seen": each} for each in batch.trajectories or ()]}

    def propose_new_texts(
        self,
        candidate: dict[str, str],
        dataset: Mapping[str, Sequence[Mapping[str, Observation]]],
        components: list[str],
    ) -> dict[str, str]:
        self.proposals += 1
        text, seen = candidate[_COMPONENT], [each["seen"] for each in dataset[_COMPONENT]]
        with _aborting():
            proposed = self.evaluator.propose(text, seen, number=self.proposals, reserve=self.reserve)
        return {} if proposed is None or proposed == text else {_COMPONENT: proposed}

    def next_minibatch_ids(self, loader: object, state: Any) -> list[int]:
        """Take the training cases in their order, so that parked items come first."""
        size = min(CASES_PER_ROUND, self.training_size)
        return [(state.i * size + at) % self.training_size for at in range(size)]

    def is_finished(self, state: Any) -> bool:
        # A round in which every case passes makes no proposal, so the rounds have a limit of their own.
        most_rounds = MOST_PROPOSALS + math.ceil(self.training_size / CASES_PER_ROUND)
        return bool(self.perfect or self.proposals >= MOST_PROPOSALS or state.i + 1 >= most_rounds)

    def log(self, message: str) -> None:
        """Drop the library's messages, which it would print to stdout."""


def rewrite(
    current: str,
    training: Sequence[Case],
    selection: Sequence[Case],
    evaluator: Evaluator,
    reserve: int,
    on_candidate: Callable[[str], None],
) -> None:
    """Search for rewrites, and call `on_candidate` with each text that was run on the selection cases."""
    adapter = _Adapter(selection, len(training), evaluator, reserve, on_candidate)
    try:
        optimize(
            {_COMPONENT: current},
            list(training),
            list(selection),
            adapter=cast(Any, adapter),
            batch_sampler=adapter,
            stop_callbacks=cast(Any, adapter.is_finished),
            logger=adapter,
            seed=0,
        )
    except _Abort as abort:
        raise abort.__cause__ or abort from None
