"""The types of a comparison's result, and their JSON."""

from collections.abc import Iterable, Mapping
from dataclasses import asdict, dataclass
from statistics import median

from fleet.evals.scorecard.statistics import Tally
from fleet.evals.trials.scoring import TrialResult
from fleet.types.messages import Json, Usage


@dataclass(frozen=True, slots=True)
class LeftOut:
    """Cases that say nothing about the models, and why. With no `cases`, it is the whole row."""

    agent: str
    reason: str
    cases: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Trial:
    """One trial, with its usage split between the agent's team and its judges.

    `asked_candidate` is whether any of the work was done by the model that is being compared.
    """

    result: TrialResult
    own: Usage = Usage()
    judging: Usage = Usage()
    asked_candidate: bool = False


@dataclass(frozen=True, slots=True)
class CaseTrials:
    """The trials of one case on one model."""

    trials: tuple[Trial, ...]

    @property
    def answered(self) -> list[Trial]:
        """The trials that passed or failed. One that errored says nothing about quality."""
        return [each for each in self.trials if each.result.verdict != "errored"]

    @property
    def errors(self) -> list[str]:
        return [each.result.detail or "no answer" for each in self.trials if each.result.verdict == "errored"]

    @property
    def tally(self) -> Tally:
        answered = self.answered
        return Tally(sum(each.result.verdict == "passed" for each in answered), len(answered))

    @property
    def shown(self) -> TrialResult:
        """The trial that stands for the case: one that failed, or else one that passed."""
        order = ("failed", "passed", "errored")
        return min((each.result for each in self.trials), key=lambda result: order.index(result.verdict))

    def to_json(self) -> Json:
        shown = self.shown
        counts = {**asdict(self.tally), "errored": len(self.errors)}
        return {"verdict": shown.verdict, **counts, "detail": shown.detail, "output": shown.output}


@dataclass(frozen=True, slots=True)
class ModelScore:
    """One model's figures for one row, over the cases that were counted.

    `rates` has each of those cases' pass rate, in the row's order. `usd`, `judging_usd` and `seconds` are
    for one trial. A cost is None if a price is not known, and `tokens` if a program did not report them.
    """

    model: str
    tally: Tally
    rates: tuple[float, ...]
    usd: float | None
    judging_usd: float | None
    tokens: int | None
    seconds: float
    estimated: bool = False

    @classmethod
    def of(cls, model: str, cases: list[CaseTrials]) -> "ModelScore":
        trials = [trial for case in cases for trial in case.answered]
        own, judging = total(each.own for each in trials), total(each.judging for each in trials)
        return cls(
            model,
            Tally(sum(case.tally.passes for case in cases), len(trials)),
            tuple(case.tally.rate for case in cases),
            usd=None if own.usd is None else own.usd / len(trials),
            judging_usd=None if judging.usd is None else judging.usd / len(trials),
            tokens=None if own.tokens_unknown else round(own.tokens / len(trials)),
            seconds=median(each.result.seconds for each in trials),
            estimated=own.estimated,
        )

    def to_json(self) -> Json:
        return {
            "model": self.model,
            **asdict(self.tally),
            "pass_rate": round(self.tally.rate, 4),
            "interval": [round(end, 4) for end in self.tally.interval],
            "usd": self.usd,
            "judging_usd": self.judging_usd,
            "tokens": self.tokens,
            "estimated": self.estimated,
            "seconds": round(self.seconds, 3),
        }


@dataclass(frozen=True, slots=True)
class Gap:
    """How far one model fell behind another, on the same cases.

    `lost` and `won` count the cases in which it did worse and better. `at_most` is the upper end of the 95%
    interval of the gap in pass rate.
    """

    model: str
    behind: str
    lost: int
    won: int
    p_value: float
    at_most: float


@dataclass(frozen=True, slots=True)
class Choice:
    """The cheapest model that is not measurably worse, or None if none can be named.

    It is `conclusive` if there were enough cases to rule out a large gap. `summary` says it all in words.
    `worse` has the test that each measurably worse model failed, and `risk` the chosen one's widest gap.
    """

    model: str | None
    conclusive: bool
    summary: str
    worse: tuple[Gap, ...] = ()
    risk: Gap | None = None


@dataclass(frozen=True, slots=True)
class RowComparison:
    """One row on every model.

    `cases` has the trials by case and then by model. `counted` names the cases that every model in `scores`
    answered. A model that errored on most cases has no score.
    """

    agent: str
    cases: Mapping[str, Mapping[str, CaseTrials]]
    counted: tuple[str, ...]
    scores: Mapping[str, ModelScore]
    choice: Choice

    @property
    def differing(self) -> list[str]:
        """The counted cases whose pass rate is not the same on all the models that have a score."""
        by_case = zip(*(score.rates for score in self.scores.values()), strict=True)
        return [name for name, rates in zip(self.counted, by_case, strict=True) if len(set(rates)) > 1]

    @property
    def errors(self) -> dict[str, list[str]]:
        """The cause of each errored trial, for the models that had any."""
        found: dict[str, list[str]] = {}
        for by_model in self.cases.values():
            for model, case in by_model.items():
                found.setdefault(model, []).extend(case.errors)
        return {model: causes for model, causes in found.items() if causes}

    def to_json(self) -> Json:
        counted, differing = set(self.counted), set(self.differing)
        return {
            "agent": self.agent,
            "choice": asdict(self.choice),
            "scores": [score.to_json() for score in self.scores.values()],
            "errored": {model: len(causes) for model, causes in self.errors.items()},
            "cases": [
                {
                    "name": name,
                    "counted": name in counted,
                    "differs": name in differing,
                    "results": {model: case.to_json() for model, case in by_model.items()},
                }
                for name, by_model in self.cases.items()
            ],
        }


@dataclass(frozen=True, slots=True)
class Comparison:
    """The result of comparing models.

    `models` maps each name, as it was typed, to the model that it stands for, and `judges` maps each judge
    to its models. `usage` is all that was spent, on counted cases or not.
    """

    generated_at: str
    models: Mapping[str, str]
    judges: Mapping[str, list[str]]
    trials: int
    rows: tuple[RowComparison, ...]
    left_out: tuple[LeftOut, ...]
    usage: Usage

    @property
    def complete(self) -> bool:
        """Whether every trial gave an answer."""
        return not any(row.errors for row in self.rows)

    def to_json(self) -> Json:
        return {
            "version": 1,
            "generated_at": self.generated_at,
            "complete": self.complete,
            "models": dict(self.models),
            "judges": dict(self.judges),
            "trials": self.trials,
            "comparisons": [row.to_json() for row in self.rows],
            "left_out": [asdict(each) for each in self.left_out],
            "usage": asdict(self.usage),
        }


def total(usages: Iterable[Usage]) -> Usage:
    return sum(usages, Usage())
