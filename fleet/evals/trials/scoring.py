"""From what an agent did to a trial's mark, and from the marks of its trials to a case's result."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

from fleet.checks import definition_of
from fleet.config.cases import Case
from fleet.evals.scorecard.results import CaseResult, Mode
from fleet.evals.trials.agent_run import AgentRun
from fleet.prompts import excerpt
from fleet.types.checks import TESTS_PASS, Check, CheckResult
from fleet.types.messages import Usage
from fleet.types.text import short

LONGEST_DETAIL = 600
LONGEST_OUTPUT = 2000


@dataclass(frozen=True, slots=True)
class TrialResult:
    """How one trial went."""

    verdict: Literal["passed", "failed", "errored"]
    detail: str | None = None
    scored: bool = False
    stale: bool = False
    output: str | None = None
    usage: Usage = Usage()
    seconds: float = 0


def score_trial(
    case: Case, played: AgentRun, results: Sequence[CheckResult], stubbed: Sequence[str]
) -> TrialResult:
    """`results` are those of `expect`, then those of `prefer`."""
    count = len(case.expect)
    if TESTS_PASS not in case.approve:
        results = [
            replace(r, held=False, detail="; ".join(r.doubt.reasons)) if r.doubt else r for r in results
        ]
    missed = [_miss(each, played) for each in results[:count] if not each.held]
    if played.shortfall and not any(_expects_halt(check, played) for check in case.expect):
        missed.insert(0, played.shortfall)
    elif played.shortfall and missed:
        missed.append(played.shortfall)
    wishes = [f"prefer {_miss(each, played)}" for each in results[count:] if not each.held]
    said = [*(missed or wishes), *([f"stubbed: {', '.join(dict.fromkeys(stubbed))}"] if stubbed else [])]
    detail = "; ".join(short(each, LONGEST_DETAIL) for each in said) or None
    output = excerpt(played.output, LONGEST_OUTPUT)
    return TrialResult("failed" if missed else "passed", detail, bool(wishes) and not missed, output=output)


def combine_trials(name: str, mode: Mode, marks: Sequence[TrialResult]) -> CaseResult:
    """A case passes when all its trials do. The worst of them speaks for it."""
    worst = max(
        marks, key=lambda each: (each.stale, each.verdict == "errored", each.verdict == "failed", each.scored)
    )
    calls = sum(each.usage.calls for each in marks)
    return CaseResult(
        name=name,
        verdict=worst.verdict,
        mode=mode,
        trials=len(marks),
        passes=sum(each.verdict == "passed" for each in marks),
        detail=worst.detail,
        scored=worst.scored,
        stale=worst.stale,
        output=worst.output,
        seconds=round(sum(each.seconds for each in marks), 3),
        no_model=mode in ("live", "replay") and worst.verdict != "errored" and not calls,
    )


def _expects_halt(check: Check, played: AgentRun) -> bool:
    return definition_of(check).expects_halt(check.value, declined=played.declined)


def _miss(result: CheckResult, played: AgentRun) -> str:
    # The label of a check on text already says what was wanted, and the output stands beside it.
    if result.detail.startswith(("the output lacks", "nothing in the output")) and ", " not in result.label:
        return result.label
    grounds = played.objection if result.label.startswith("graded") else None
    return ": ".join(filter(None, (result.label, grounds or result.detail)))
