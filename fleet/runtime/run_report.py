"""The report on a run, as a type. `to_json` gives the public document that `fleet run --json` prints."""

from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Literal

from fleet.runtime.change_history import ChangeState
from fleet.store.records import DecisionRecord, PlanReview
from fleet.types.checks import Proof
from fleet.types.errors import Reason
from fleet.types.messages import Json, Usage
from fleet.types.outcomes import Approval
from fleet.types.schedule import Trigger
from fleet.types.thread import Thread
from fleet.types.verdict import Verdict
from fleet.types.work import Dropped

VERSION = 1

RunStatus = Literal[
    "done", "partial", "failed", "refused", "needs_input", "waiting", "running", "interrupted"
]
PartStatus = Literal["accepted", "parked", "waiting"]
BY_PERSON = "accepted by a person"

_EXIT_CODES: Mapping[RunStatus, int] = {"done": 0, "partial": 1, "failed": 1, "needs_input": 3, "waiting": 3}
_ERROR_HEADLINES: Mapping[Reason | None, str] = {
    Reason.NOT_STARTED: "It could not start.",
    Reason.NOT_FINISHED: "It could not go on.",
}


@dataclass(frozen=True, slots=True)
class BestEffort:
    """The ungraded answer that a fallback agent gave for a part that no subagent could do."""

    agent: str
    output: str | None


@dataclass(frozen=True, slots=True)
class Acceptance:
    """A person's acceptance of a parked part's patch: the part's item, the time, and the files changed."""

    item: str
    at: str
    files: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class FallbackCalls:
    """How many of an agent's calls a fallback model answered. `part` is None outside any part."""

    part: str | None
    agent: str
    model: str
    calls: int


@dataclass(frozen=True, slots=True, kw_only=True)
class ReportedPart:
    """One part in a run's report. `usage` includes the parts nested in it.

    Only an accepted part has `output` and `files`. Only a parked one has `reason`, `detail` and `patch`.
    `commit` is the one that its changes got on the run's branch, and `changes` says where they are now. A
    part that a person accepted did not pass, so its `status` is still "parked".
    """

    id: str
    agent: str | None
    task: str
    needs: tuple[str, ...]
    status: PartStatus
    attempts: int
    proof: Proof | None
    usage: Usage
    output: str | None = None
    verdict: Verdict | None = None
    reason: Reason | None = None
    detail: str | None = None
    files: tuple[str, ...] = ()
    dropped: tuple[Dropped, ...] = ()
    patch: str | None = None
    best_effort: BestEffort | None = None
    commit: str | None = None
    refused_hosts: tuple[str, ...] = ()
    changes: ChangeState | None = None
    accepted_by_person: Acceptance | None = None

    @property
    def parent(self) -> str | None:
        """The id of the part that this one is nested in."""
        return self.id.rpartition("/")[0] or None

    @property
    def standing(self) -> str:
        """The status as people are shown it, which tells an accepted patch from other parked work."""
        return BY_PERSON if self.accepted_by_person else self.status

    def to_json(self) -> Json:
        proof = {name: list(tests) for name, tests in asdict(self.proof).items()} if self.proof else None
        flaky = proof.pop("flaky") if proof else []
        accepted = self.accepted_by_person
        return {
            "id": self.id,
            "agent": self.agent,
            "task": self.task,
            "needs": list(self.needs),
            "parent": self.parent,
            "status": self.status,
            "attempts": self.attempts,
            "output": self.output,
            "verdict": self.verdict.to_json() if self.verdict else None,
            "reason": self.reason.value if self.reason else None,
            "detail": self.detail,
            "files": list(self.files),
            "commit": self.commit,
            "changes": self.changes,
            "accepted_by_person": {**asdict(accepted), "files": list(accepted.files)} if accepted else None,
            "dropped": [asdict(each) for each in self.dropped],
            "refused_hosts": list(self.refused_hosts),
            "proof": proof,
            "flaky": flaky,
            "patch": self.patch,
            "best_effort": asdict(self.best_effort) if self.best_effort else None,
            "usage": asdict(self.usage),
        }


@dataclass(frozen=True, slots=True, kw_only=True)
class RunReport:
    """The state of a run: its parts, what it waits for and what it cost.

    `parked` is the home's whole parked list. If that cannot be read it is None, and `parked_error` says why.
    """

    run_id: str
    goal: str
    status: RunStatus
    question: str | None
    summary: str | None
    error: str | None
    error_reason: Reason | None
    parts: Sequence[ReportedPart]
    approvals: Sequence[Approval]
    decisions: Sequence[DecisionRecord]
    usage: Usage
    usage_by_agent: Mapping[str, Usage]
    fallbacks: Sequence[FallbackCalls]
    started_at: str
    seconds: float
    workspace: str
    patch: str | None
    rule_table: str | None
    graded_by_embedded_model: bool
    thread: Thread | None = None
    schedule: Trigger | None = None
    plan_reviews: Sequence[PlanReview] = ()
    branch: str | None = None
    changes: ChangeState | None = None
    parked: Sequence[Json] | None = ()
    parked_error: str | None = None

    @property
    def error_headline(self) -> str:
        """The sentence that introduces `error`."""
        return _ERROR_HEADLINES.get(self.error_reason, "No plan could be had.")

    @property
    def exit_code(self) -> int:
        return 2 if self.parked_error else _EXIT_CODES.get(self.status, 1)

    def to_json(self) -> Json:
        return {
            "version": VERSION,
            "run_id": self.run_id,
            "goal": self.goal,
            "status": self.status,
            "question": self.question,
            "summary": self.summary,
            "error": self.error,
            "error_reason": self.error_reason,
            "parts": [each.to_json() for each in self.parts],
            "parked": None if self.parked is None else list(self.parked),
            "approvals": [asdict(each) for each in self.approvals],
            "decisions": [asdict(each) for each in self.decisions],
            "usage": asdict(self.usage),
            "usage_by_agent": {agent: asdict(usage) for agent, usage in self.usage_by_agent.items()},
            "fallbacks": [asdict(each) for each in self.fallbacks],
            "started_at": self.started_at,
            "seconds": self.seconds,
            "workspace": self.workspace,
            "branch": self.branch,
            "changes": self.changes,
            "patch": self.patch,
            "rule_table": self.rule_table,
            "graded_by_embedded_model": self.graded_by_embedded_model,
            "thread": _thread_json(self.thread) if self.thread else None,
            "schedule": asdict(self.schedule) if self.schedule else None,
            "plan_reviews": [
                {**asdict(review), "parts": [part.to_json() for part in review.parts]}
                for review in self.plan_reviews
            ],
            **({"parked_error": self.parked_error} if self.parked_error else {}),
        }


def _thread_json(thread: Thread) -> Json:
    shown = ("run_id", "goal", "status", "changes", "branch")
    runs = [{name: getattr(run, name) for name in shown} for run in thread.runs]
    return {"follows": thread.follows, "runs": runs, "left_out": thread.left_out}
