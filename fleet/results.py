"""What the Python API returns: typed views of the JSON that the commands print."""

from dataclasses import dataclass, field, fields
from typing import Any, Literal, TypeVar

from fleet.types.messages import Json, Usage
from fleet.types.outcomes import Approval

View = TypeVar("View")


@dataclass(frozen=True, slots=True, kw_only=True)
class PartReport:
    """Only an accepted part has an `output`. Only a parked one has a `reason` and a `detail`."""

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
    """`json` is all that `fleet run --json` prints."""

    run_id: str
    goal: str
    status: Literal["done", "partial", "failed", "needs_input", "waiting", "running", "interrupted"]
    parts: tuple[PartReport, ...]
    summary: str | None
    question: str | None
    approvals: tuple[Approval, ...]
    error: str | None
    usage: Usage
    json: Json = field(repr=False)


@dataclass(frozen=True, slots=True, kw_only=True)
class CaseScore:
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
    """How a case moved since the baseline. With no `case`, it is about the agent's row as a whole."""

    agent: str
    case: str | None
    kind: Literal["regressed", "stale", "allowed", "improved", "flaky", "changed"]
    before: str
    after: str
    detail: str | None


@dataclass(frozen=True, slots=True, kw_only=True)
class Scores:
    """`ok` says whether `scorecard` would exit 0. `json` is all that it prints under `--json`."""

    ok: bool
    red: tuple[str, ...]
    cases: tuple[CaseScore, ...]
    moves: tuple[Move, ...]
    json: Json = field(repr=False)


def report_of(report: Json) -> Report:
    parts = tuple(
        _view(PartReport, part, files=tuple(part["files"]), usage=Usage(**part["usage"]))
        for part in report["parts"]
    )
    approvals = tuple(Approval(**each) for each in report["approvals"])
    return _view(
        Report, report, parts=parts, approvals=approvals, usage=Usage(**report["usage"]), json=report
    )


def scores_of(card: Json, ok: bool) -> Scores:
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


def _view(kind: type[View], document: Json, **typed: Any) -> View:
    shape: Any = kind
    values = document | typed
    return kind(**{each.name: values[each.name] for each in fields(shape)})
