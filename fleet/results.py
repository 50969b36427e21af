"""The result types of the Python API: typed views of a run's report and of a scorecard."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from fleet.runtime.run_report import ReportedPart, RunReport
from fleet.types.messages import Json, Usage
from fleet.types.outcomes import Approval

T = TypeVar("T")


@dataclass(frozen=True, slots=True, kw_only=True)
class PartReport:
    """One part of a run. Only an accepted part has an `output`, and only a parked one a `reason`."""

    id: str
    agent: str | None
    task: str
    status: Literal["accepted", "parked", "waiting"]
    attempts: int
    output: str | None
    reason: str | None
    detail: str | None
    files: tuple[str, ...]
    usage: Usage


@dataclass(frozen=True, slots=True, kw_only=True)
class Report:
    """The report on a run. `json` is the whole document that `fleet run --json` prints."""

    run_id: str
    goal: str
    status: Literal[
        "done", "partial", "failed", "refused", "needs_input", "waiting", "running", "interrupted"
    ]
    parts: tuple[PartReport, ...]
    summary: str | None
    question: str | None
    approvals: tuple[Approval, ...]
    error: str | None
    usage: Usage
    json: Json = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseScore:
    """The result of one eval case. `stale` means that its recording is out of date."""

    agent: str
    name: str
    verdict: Literal["passed", "failed", "skipped", "errored"]
    mode: Literal["live", "replay", "scripted", "adapter"]
    trials: int
    passes: int
    stale: bool
    detail: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Move:
    """A change in a case's result since the baseline. With no `case`, it is about the agent's whole row."""

    agent: str
    case: str | None
    kind: Literal["regressed", "stale", "allowed", "improved", "flaky", "changed"]
    before: str
    after: str
    detail: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Scores:
    """A scorecard. `ok` says whether `scorecard` would exit 0, and `json` is what `--json` prints."""

    ok: bool
    red: tuple[str, ...]
    cases: tuple[CaseScore, ...]
    moves: tuple[Move, ...]
    json: Json = field(repr=False)


def report_of(report: RunReport) -> Report:
    """Return the public view of a run's report."""
    return Report(
        run_id=report.run_id,
        goal=report.goal,
        status=report.status,
        parts=tuple(map(_part_report, report.parts)),
        summary=report.summary,
        question=report.question,
        approvals=tuple(report.approvals),
        error=report.error,
        usage=report.usage,
        json=report.to_json(),
    )


def _part_report(part: ReportedPart) -> PartReport:
    return PartReport(
        id=part.id,
        agent=part.agent,
        task=part.task,
        status=part.status,
        attempts=part.attempts,
        output=part.output,
        reason=part.reason.value if part.reason else None,
        detail=part.detail,
        files=part.files,
        usage=part.usage,
    )


def scores_of(card: Json, ok: bool) -> Scores:
    """Return the public view of a scorecard's JSON."""
    moved = card["diff"]["rows"] if "diff" in card else []
    return Scores(
        ok=ok,
        red=tuple(row["agent"] for row in card["rows"] if not row["ok"]),
        cases=tuple(
            _view(CaseScore, each, agent=row["agent"]) for row in card["rows"] for each in row["cases"]
        ),
        moves=tuple(_view(Move, each, agent=row["agent"]) for row in moved for each in row["moves"]),
        json=card,
    )


def _view(view_type: type[T], document: Json, **extra: Any) -> T:
    """Build a dataclass from the members of `document` and `extra` that it has fields for."""
    dataclass_type: Any = view_type
    values = document | extra
    return view_type(**{each.name: values[each.name] for each in fields(dataclass_type)})
