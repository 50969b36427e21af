"""Parts and their three outcomes: accepted, parked or waiting. `Accepted` requires a passing verdict."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

from fleet.types.agent import Agent
from fleet.types.checks import Proof
from fleet.types.errors import Reason
from fleet.types.messages import Json
from fleet.types.verdict import Verdict
from fleet.types.work import Action, Dropped, Evidence, Task

# Nothing was wrong with the work itself, so a resumed run tries such a part again.
RESUMABLE_REASONS = frozenset({Reason.BUDGET, Reason.MODEL_ERROR, Reason.REMOTE_ERROR, Reason.BLOCKED})
# The `tool` of an approval that is about the root's plan. No real tool's name has brackets.
PLAN_REVIEW = "(plan)"


@dataclass(frozen=True, slots=True)
class Part:
    """One piece of a plan: a task, its agent, and the parts that it needs.

    Once dispatched, a nested part's `id` and `needs` start with its parent's id, as in `a/b`.
    """

    id: str
    agent: str | None
    task: str
    needs: tuple[str, ...] = ()

    def to_json(self) -> Json:
        return {"id": self.id, "agent": self.agent, "task": self.task, "needs": list(self.needs)}


@dataclass(frozen=True, slots=True)
class Approval:
    """A tool call that waits for a person's decision. `note` says why, if the policy is not the reason."""

    id: str
    part: str
    agent: str
    tool: str
    arguments: Json
    note: str | None = None


@dataclass(frozen=True, slots=True)
class Accepted:
    """The outcome of a part that passed.

    `parts` are those of a nested orchestrator. `files` names the files that it changed, and `dropped` the
    changes that were left out.
    """

    part: Part
    attempts: int
    output: str
    verdict: Verdict
    files: tuple[str, ...] = ()
    parts: tuple["Outcome", ...] = ()
    status: Literal["accepted"] = "accepted"
    dropped: tuple[Dropped, ...] = ()
    proof: Proof | None = None

    def __post_init__(self) -> None:
        if not self.verdict.passed or not all(isinstance(each, Accepted) for each in self.parts):
            raise ValueError(f"part {self.part.id} did not pass")


@dataclass(frozen=True, slots=True)
class Parked:
    """The outcome of a part that did not pass.

    `patch` is the path of its last attempt's changes. `best_effort` names the fallback agent that answered.
    """

    part: Part
    reason: Reason
    detail: str
    attempts: int = 0
    last_output: str | None = None
    verdict: Verdict | None = None
    inputs: Mapping[str, str] = field(default_factory=dict)
    actions: tuple[Action, ...] = ()
    patch: str | None = None
    best_effort: str | None = None
    parts: tuple["Outcome", ...] = ()
    status: Literal["parked"] = "parked"
    dropped: tuple[Dropped, ...] = ()
    proof: Proof | None = None


@dataclass(frozen=True, slots=True)
class Waiting:
    """The outcome of a part that waits for a person.

    With no `approvals`, it waits for another part that does.
    """

    part: Part
    attempts: int = 0
    approvals: tuple[Approval, ...] = ()
    parts: tuple["Outcome", ...] = ()
    status: Literal["waiting"] = "waiting"
    proof: Proof | None = None


Outcome = Accepted | Parked | Waiting


def flatten(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """Yield each outcome, followed by those nested in it."""
    for outcome in outcomes:
        yield outcome
        yield from flatten(outcome.parts)


def all_final(outcomes: Iterable[Outcome]) -> bool:
    """Return whether a resumed run would leave all these outcomes as they are."""
    return not any(
        isinstance(each, Waiting)
        or (isinstance(each, Parked) and each.reason in RESUMABLE_REASONS - {Reason.BLOCKED})
        for each in flatten(outcomes)
    )


@dataclass(frozen=True, slots=True)
class Halt:
    """The reason why an agent stopped without a result that could be graded."""

    reason: Reason
    detail: str


@dataclass(frozen=True, slots=True)
class Result:
    """What an agent of any kind returns for a task. It includes the work done before a halt or a wait."""

    output: str = ""
    evidence: Evidence = Evidence()
    halt: Halt | None = None
    approvals: tuple[Approval, ...] = ()
    parts: tuple[Outcome, ...] = ()


class Wait(Exception):
    """Raised to pause an attempt until a person has decided on `approvals`."""

    def __init__(self, approvals: Iterable[Approval]) -> None:
        self.approvals = tuple(approvals)


ScopeT = TypeVar("ScopeT", contravariant=True)


class Invoke(Protocol[ScopeT]):
    """The function that runs an agent."""

    async def __call__(self, agent: Agent, task: Task, scope: ScopeT, /) -> Result:
        """Have an agent of any kind do a task once, with no checks or grading."""
