"""Scoring a trial from its checks' results, and combining a case's trials into one result."""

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
class CallUsage:
    """What one model call of a trial consumed. `key` is its step's."""

    key: str
    agent: str
    model: str
    usage: Usage


@dataclass(frozen=True, slots=True)
class TrialResult:
    """The result of one trial. `scored` marks a pass that missed a `prefer` check."""

    verdict: Literal["passed", "failed", "errored"]
    detail: str | None = None
    scored: bool = False
    stale: bool = False
    output: str | None = None
    usage: Usage = Usage()
    seconds: float = 0
    calls: tuple[CallUsage, ...] = ()


def score_trial(
    case: Case, agent_run: AgentRun, results: Sequence[CheckResult], stubbed: Sequence[str]
) -> TrialResult:
    """Score one trial. `results` are those of the `expect` checks, then those of the `prefer` checks."""
    count = len(case.expect)
    if TESTS_PASS not in case.approve:
        results = [
            replace(r, held=False, detail="; ".join(r.doubt.reasons)) if r.doubt else r for r in results
        ]
    missed = [_miss(each, agent_run) for each in results[:count] if not each.held]
    if agent_run.shortfall and not any(_expects_halt(check, agent_run) for check in case.expect):
        missed.insert(0, agent_run.shortfall)
    elif agent_run.shortfall and missed:
        missed.append(agent_run.shortfall)
    missed_preferences = [f"prefer {_miss(each, agent_run)}" for each in results[count:] if not each.held]
    messages = [
        *(missed or missed_preferences),
        *([f"stubbed: {', '.join(dict.fromkeys(stubbed))}"] if stubbed else []),
    ]
    detail = "; ".join(short(each, LONGEST_DETAIL) for each in messages) or None
    output = excerpt(agent_run.output, LONGEST_OUTPUT)
    return TrialResult(
        "failed" if missed else "passed", detail, bool(missed_preferences) and not missed, output=output
    )


def combine_trials(name: str, mode: Mode, trials: Sequence[TrialResult]) -> CaseResult:
    """Return a case's result. It passes only if every trial did, and shows the worst trial's details."""
    worst = max(
        trials,
        key=lambda each: (each.stale, each.verdict == "errored", each.verdict == "failed", each.scored),
    )
    calls = sum(each.usage.calls for each in trials)
    return CaseResult(
        name=name,
        verdict=worst.verdict,
        mode=mode,
        trials=len(trials),
        passes=sum(each.verdict == "passed" for each in trials),
        detail=worst.detail,
        scored=worst.scored,
        stale=worst.stale,
        output=worst.output,
        seconds=round(sum(each.seconds for each in trials), 3),
        no_model=mode in ("live", "replay") and worst.verdict != "errored" and not calls,
    )


def _expects_halt(check: Check, agent_run: AgentRun) -> bool:
    return definition_of(check).expects_halt(check.value, declined=agent_run.declined)


def _miss(result: CheckResult, agent_run: AgentRun) -> str:
    """Describe a check that did not hold."""
    # The label of a text check already says what was expected, and the output is shown beside it.
    if result.detail.startswith(("the output lacks", "nothing in the output")) and ", " not in result.label:
        return result.label
    grounds = agent_run.objection if result.label.startswith("graded") else None
    return ": ".join(filter(None, (result.label, grounds or result.detail)))
