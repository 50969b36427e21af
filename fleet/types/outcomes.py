"""How a part can end. There is no fourth way, and no `Accepted` without a passing verdict."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Literal, Protocol, TypeVar

from fleet.types.agent import Agent
from fleet.types.checks import Proof
from fleet.types.errors import Reason
from fleet.types.messages import Json
from fleet.types.verdict import Verdict
from fleet.types.work import Action, Dropped, Evidence, Task

# Nothing was wrong with the work itself, so a resumed run takes these up again.
RESUMABLE_REASONS = frozenset({Reason.BUDGET, Reason.MODEL_ERROR, Reason.REMOTE_ERROR, Reason.BLOCKED})


@dataclass(frozen=True, slots=True)
class Part:
    """Once dispatched, a nested part's `id` and `needs` start with its parent's id, as in `a/b`."""

    id: str
    agent: str | None
    task: str
    needs: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Approval:
    """One call that waits for a person. `note` says why, where that is not just the policy."""

    id: str
    part: str
    agent: str
    tool: str
    arguments: Json
    note: str | None = None


@dataclass(frozen=True, slots=True)
class Accepted:
    """`parts` are those of a nested orchestrator. `files` names what it changed, and `dropped` what not."""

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
    """`patch` is the path of its last attempt's changes. `best_effort` names the fallback that answered."""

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
    """With no approvals of its own, it waits behind a part that has some."""

    part: Part
    attempts: int = 0
    approvals: tuple[Approval, ...] = ()
    parts: tuple["Outcome", ...] = ()
    status: Literal["waiting"] = "waiting"
    proof: Proof | None = None


Outcome = Accepted | Parked | Waiting


def flatten(outcomes: Iterable[Outcome]) -> Iterator[Outcome]:
    """Each outcome, followed by those nested in it."""
    for outcome in outcomes:
        yield outcome
        yield from flatten(outcome.parts)


def all_final(outcomes: Iterable[Outcome]) -> bool:
    """Whether a resumed run would leave these as they are."""
    return not any(
        isinstance(each, Waiting)
        or (isinstance(each, Parked) and each.reason in RESUMABLE_REASONS - {Reason.BLOCKED})
        for each in flatten(outcomes)
    )


@dataclass(frozen=True, slots=True)
class Halt:
    """Why an agent gave no result that could be judged."""

    reason: Reason
    detail: str


@dataclass(frozen=True, slots=True)
class Result:
    """What any kind of agent hands back, with all that it did before a halt or a wait."""

    output: str = ""
    evidence: Evidence = Evidence()
    halt: Halt | None = None
    approvals: tuple[Approval, ...] = ()
    parts: tuple[Outcome, ...] = ()


class Wait(Exception):
    """For the gate: this attempt goes on once a person has decided."""

    def __init__(self, approvals: Iterable[Approval]) -> None:
        self.approvals = tuple(approvals)


Where = TypeVar("Where", contravariant=True)


class Invoke(Protocol[Where]):
    async def __call__(self, agent: Agent, task: Task, scope: Where, /) -> Result:
        """Have an agent of any kind do a task once, ungated."""
