"""The dataclasses that the journal stores. `kinds.py` says which kind of entry holds each.

Their field names are a stored format: never rename one, and give a new field a default.
"""

import json
from dataclasses import dataclass, field
from typing import Any, Literal

from fleet.types.checks import Doubt, Proof
from fleet.types.errors import Reason
from fleet.types.images import Image
from fleet.types.messages import Json, Reply
from fleet.types.outcomes import RESUMABLE_REASONS, Approval, Halt, Outcome, Parked, Part, all_final
from fleet.types.program import Claim
from fleet.types.verdict import Verdict
from fleet.types.work import Action, Dropped, Evidence, Patch

# The id of the part that stands for what no plan covers.
UNPLANNED = "(unplanned)"

ChangeAction = Literal["undo", "apply", "accept"]


@dataclass(frozen=True, slots=True)
class Ending:
    """How one execution of a run ended, apart from its parts' outcomes.

    `approvals` are the root's own. `refused` means that a person said no to its plan.
    """

    question: str | None = None
    summary: str | None = None
    error: str | None = None
    patch: str | None = None
    approvals: tuple[Approval, ...] = ()
    error_reason: Reason | None = None
    refused: bool = False

    def unplanned(self, goal: str) -> list[Parked]:
        """Return the whole goal as a parked part if planning failed, and otherwise nothing."""
        if self.error_reason is None:
            return []
        return [Parked(Part(UNPLANNED, None, goal), self.error_reason, self.error or "")]


@dataclass(frozen=True, slots=True)
class Plan:
    """An orchestrator's plan: either parts, or a question for a person."""

    parts: tuple[Part, ...] = ()
    question: str | None = None

    def to_text(self) -> str:
        """Return the parts as JSON text, as the grader is shown them."""
        return json.dumps({"parts": [part.to_json() for part in self.parts]}, ensure_ascii=False)


@dataclass(frozen=True, slots=True)
class PlanReview:
    """What a person said of a plan: yes, no, or no with a `correction` for the next plan."""

    parts: tuple[Part, ...]
    approved: bool
    correction: str | None = None


@dataclass(frozen=True, slots=True)
class PartRecord:
    """The outcome of a part."""

    outcome: Outcome


@dataclass(frozen=True, slots=True)
class Attempt:
    """The result of one try at a part. It was graded, was stopped early, or is waiting for approval.

    `conflict` says why passing work could not land. With a `doubt`, it lands only if a person agrees.
    """

    output: str = ""
    verdict: Verdict | None = None
    halt: Halt | None = None
    approvals: tuple[Approval, ...] = ()
    conflict: str | None = None
    patch: Patch = ()
    diff: str = ""
    denied: tuple[str, ...] = ()
    parts: tuple[Outcome, ...] = ()
    dropped: tuple[Dropped, ...] = ()
    proof: Proof | None = None
    doubt: Doubt | None = None

    @property
    def settled(self) -> bool:
        """Whether the attempt is final, so that a resumed run would not take it up again."""
        reopened = self.halt is not None and self.halt.reason in RESUMABLE_REASONS
        return not self.approvals and not reopened and all_final(self.parts)


@dataclass(frozen=True, slots=True)
class Handover:
    """An attempt's `number`th Temporal workflow, and where to find it.

    It is `offered` before the workflow starts, and `closed` once its steps are journaled. It is `lost` if
    Temporal no longer had it, and its agent can make `external` calls. `terms` is a hash of the agents, model
    and budget that it was given.
    """

    workflow: str
    number: int
    attempt: str
    part: str
    payers: tuple[str, ...]
    external: bool
    terms: str
    address: str
    namespace: str
    store: str
    state: Literal["offered", "started", "closed", "lost"] = "offered"

    @property
    def is_open(self) -> bool:
        return self.state in ("offered", "started")


@dataclass(frozen=True, slots=True)
class Approved:
    """A person's yes to a doubt about a patch: the tests and files in doubt, and the changes shown."""

    about: tuple[str, ...]
    shown: Patch


@dataclass(frozen=True, slots=True)
class CheckedBy:
    """The agents whose command checks passed on a patch, journaled before it lands.

    `target` names the private copy that it lands in, and is empty for the workspace.
    """

    target: str
    agents: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ModelCallRecord:
    """A finished model call. `payers` are the agents whose budgets it is charged to."""

    part: str
    agent: str
    model: str
    reply: Reply
    payers: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ParkRequest:
    """An agent's call of `park_item`. With no `task`, the agent declines its own part."""

    reason: str
    task: str | None = None


@dataclass(frozen=True, slots=True)
class ToolOutcome:
    """The result of a tool call. The model is shown `content` and `images`; the rest is for the runtime."""

    content: str
    is_error: bool = False
    evidence: Evidence = Evidence()
    parking: ParkRequest | None = None
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class ToolCallRecord:
    """A finished tool call. After a write, `patch` is all that the attempt has changed so far."""

    tool: str
    arguments: Json
    outcome: ToolOutcome
    patch: Patch | None = None
    payers: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class ProgramRun:
    """A finished run of an agent's program. `patch` is all that the attempt has changed.

    `claims` are what the program said that it did, and `denied` says whether a person refused a request.
    """

    agent: str
    output: str = ""
    halt: Halt | None = None
    patch: Patch = ()
    dropped: tuple[Dropped, ...] = ()
    claims: tuple[Claim, ...] = ()
    denied: bool = False


@dataclass(frozen=True, slots=True)
class RefusedHosts:
    """The hosts that a command or a program of one part tried to reach, and its policy does not grant."""

    part: str
    hosts: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class ActionRecord:
    """An external tool call. It is journaled twice: before it starts, and when it has ended."""

    part: str
    action: Action

    def after(self, earlier: list[Action]) -> list[Action]:
        """Return a part's actions with this one last, replacing an earlier record of the same call."""
        call = self.action.tool, self.action.arguments
        return [*(each for each in earlier if (each.tool, each.arguments) != call), self.action]


@dataclass(frozen=True, slots=True)
class LandingIntent:
    """A patch that is about to land, journaled before the first file is touched.

    `target` names the private copy that it lands in, and is empty for the workspace.
    """

    target: str
    patch: Patch


@dataclass(frozen=True, slots=True)
class Landed:
    """A finished landing. `patch` is what changed in the target, after merging.

    On a branch, `commit` is the commit that holds it.
    """

    patch: Patch = ()
    commit: str | None = None


@dataclass(frozen=True, slots=True)
class Conflict:
    """The reason why a patch did not land. The target is unchanged."""

    detail: str


@dataclass(frozen=True, slots=True)
class ChangeCommand:
    """A person's command on a run's file changes, journaled before its landing.

    An acceptance names the parked `part`, and keeps its whole `item` so that an undo can list that again.
    """

    action: ChangeAction
    part: str = ""
    item: Json = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class NodeRecord:
    """The result of a graph's node visit, of one item of a fan-out, or of a sub-step of a pattern."""

    graph: str
    node: str
    value: Any = None
    halt: Halt | None = None
    evidence: Evidence | None = None
    parts: tuple[Outcome, ...] = ()


@dataclass(frozen=True, slots=True)
class DecisionRecord:
    """A decision that a graph made at one of its nodes, in words for the run's report."""

    part: str
    node: str
    text: str
