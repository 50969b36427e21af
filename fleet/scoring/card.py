"""A scorecard: one row for each agent, one result for each case. Counts and colours are computed."""

from collections.abc import Mapping
from dataclasses import asdict, dataclass, field
from typing import Literal

from fleet.contracts.messages import Json, Usage

VERSION = 1

CaseVerdict = Literal["passed", "failed", "skipped", "errored"]
Mode = Literal["live", "replay", "scripted", "adapter"]


@dataclass(frozen=True, slots=True)
class CaseResult:
    """`scored` marks a pass that missed a soft check. `output` is an excerpt.

    `seconds` is for progress and JUnit. It stays out of the JSON, so that a replayed baseline is stable in git.
    """

    name: str
    verdict: CaseVerdict
    mode: Mode
    trials: int = 1
    passes: int = 0
    detail: str | None = None
    scored: bool = False
    stale: bool = False
    output: str | None = None
    seconds: float = 0

    @property
    def red(self) -> bool:
        return self.verdict in ("failed", "errored")

    def to_json(self) -> Json:
        return {key: value for key, value in asdict(self).items() if key != "seconds"}


@dataclass(frozen=True, slots=True)
class Row:
    """`error` says why the row as a whole could not be scored. `exit_code` is an adapter's own."""

    agent: str
    cases: tuple[CaseResult, ...] = ()
    error: str | None = None
    exit_code: int | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    capabilities: tuple[str, ...] = ()
    usage: Usage = Usage()

    @property
    def red(self) -> bool:
        return bool(self.error or self.exit_code) or any(case.red for case in self.cases)

    @property
    def ok(self) -> bool:
        return not self.red

    @property
    def counts(self) -> dict[str, int]:
        verdicts = [case.verdict for case in self.cases]
        counts = {verdict: verdicts.count(verdict) for verdict in ("passed", "failed", "skipped", "errored")}
        return {**counts, "scored": sum(case.scored for case in self.cases)}

    @property
    def exit(self) -> int:
        return self.exit_code or int(self.red)

    def to_json(self) -> Json:
        return {
            "agent": self.agent,
            "ok": self.ok,
            **self.counts,
            "exit_code": self.exit,
            "error": self.error,
            "cases": [case.to_json() for case in self.cases],
            "files": dict(sorted(self.files.items())),
            "capabilities": list(self.capabilities),
            "usage": asdict(self.usage),
        }


@dataclass(frozen=True, slots=True)
class Scorecard:
    generated_at: str
    rows: tuple[Row, ...]

    def to_json(self) -> Json:
        rows = [row.to_json() for row in self.rows]
        return {"version": VERSION, "generated_at": self.generated_at, "rows": rows}
