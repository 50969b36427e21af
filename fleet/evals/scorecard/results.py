"""The types of a scorecard, which has a row for each agent and a result for each case."""

import math
import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from typing import Literal

from fleet.evals.scorecard.statistics import Tally
from fleet.types.messages import Json, Usage

VERSION = 1

CaseVerdict = Literal["passed", "failed", "skipped", "errored"]
Mode = Literal["live", "replay", "scripted", "adapter"]

# Text that a failing command prints differently on each run: temporary folders, durations and addresses.
_VOLATILE = re.compile(
    r"(?<=/)(fleet-cases-\w+/trial-\d+|(fleet-|tmp)\w{8}|pytest-\d+)\b"
    r"|\b\d+\.\d+(?= ?(s|ms|seconds)\b)|(?<=at 0x)[0-9a-f]{6,}"
)


@dataclass(frozen=True, slots=True)
class CaseResult:
    """The result of one case, over all its trials.

    `scored` marks a pass that missed a soft check. `output` is an excerpt. `no_model` marks a live or
    replayed case that made no model call, and so tests no prompt.

    The JSON leaves out `seconds` and the volatile parts of `detail`, so that a baseline is stable in git.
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
    no_model: bool = False

    @property
    def red(self) -> bool:
        return self.verdict in ("failed", "errored")

    @property
    def judged(self) -> bool:
        """Whether the case passed or failed, as opposed to being skipped or errored."""
        return self.verdict in ("passed", "failed")

    @property
    def repeated(self) -> bool:
        """Whether the case was judged over more than one trial."""
        return self.judged and self.trials > 1

    @property
    def tally(self) -> Tally:
        return Tally(self.passes, self.trials)

    def to_json(self) -> Json:
        stored = {field.name: getattr(self, field.name) for field in fields(self) if field.name != "seconds"}
        stored["detail"] = self.detail and _VOLATILE.sub("…", self.detail)
        return stored | (_rate(self.tally) if self.repeated else {})


@dataclass(frozen=True, slots=True)
class ScorecardRow:
    """The results of one agent's cases.

    `error` says why the row as a whole could not be scored. `exit_code` is an adapter's own. `files` holds
    the hashes of the files that affect the row, and `settings` what else does: the models, and a hash of
    `vars`.
    """

    agent: str
    cases: tuple[CaseResult, ...] = ()
    error: str | None = None
    exit_code: int | None = None
    files: Mapping[str, str] = field(default_factory=dict)
    capabilities: tuple[str, ...] = ()
    usage: Usage = Usage()
    settings: Mapping[str, str] = field(default_factory=dict)

    @property
    def red(self) -> bool:
        return bool(self.error or self.exit_code) or any(case.red for case in self.cases)

    @property
    def ok(self) -> bool:
        return not self.red

    @property
    def fault(self) -> str | None:
        """Why the row is red, if the cause is not one of its cases."""
        unexplained = self.exit_code and not any(case.red for case in self.cases)
        return self.error or (f"the command exited {self.exit_code}" if unexplained else None)

    @property
    def counts(self) -> dict[str, int]:
        verdicts = [case.verdict for case in self.cases]
        counts = {verdict: verdicts.count(verdict) for verdict in ("passed", "failed", "skipped", "errored")}
        return {**counts, "scored": sum(case.scored for case in self.cases)}

    @property
    def exit(self) -> int:
        return self.exit_code or int(self.red)

    @property
    def reliability(self) -> Json:
        """The pass rate over the repeated cases, and pass^k: the chance that k trials of one all pass."""
        tallies = [case.tally for case in self.cases if case.repeated]
        if not tallies:
            return {}
        k = min(tally.trials for tally in tallies)
        chances = [math.comb(tally.passes, k) / math.comb(tally.trials, k) for tally in tallies]
        pooled = Tally(sum(tally.passes for tally in tallies), sum(tally.trials for tally in tallies))
        return {**_rate(pooled), "k": k, "pass_k": round(sum(chances) / len(chances), 4)}

    def to_json(self) -> Json:
        return {
            "agent": self.agent,
            "ok": self.ok,
            **self.counts,
            "exit_code": self.exit,
            "error": self.error,
            **self.reliability,
            "cases": [case.to_json() for case in self.cases],
            "files": dict(sorted(self.files.items())),
            "settings": dict(self.settings),
            "capabilities": list(self.capabilities),
            "usage": asdict(self.usage),
        }


@dataclass(frozen=True, slots=True)
class Scorecard:
    """The results of one run of the suite."""

    generated_at: str
    rows: tuple[ScorecardRow, ...]

    @property
    def stale(self) -> list[str]:
        return [f"{row.agent}/{case.name}" for row in self.rows for case in row.cases if case.stale]

    def to_json(self) -> Json:
        rows = [row.to_json() for row in self.rows]
        return {"version": VERSION, "generated_at": self.generated_at, "rows": rows}


def _rate(tally: Tally) -> Json:
    return {"pass_rate": round(tally.rate, 4), "interval": [round(end, 4) for end in tally.interval]}
