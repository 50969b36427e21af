"""The kinds of journal entry, each bound to the type of its value.

To add a kind, add a line here. Stored runs and recordings depend on the names, so none of them can change.
"""

from dataclasses import dataclass
from typing import Generic, TypeVar

from fleet.store.journal import Entry
from fleet.store.records import (
    ActionRecord,
    Approved,
    Attempt,
    ChangeCommand,
    CheckedBy,
    Conflict,
    DecisionRecord,
    Ending,
    Handover,
    Landed,
    LandingIntent,
    ModelCallRecord,
    NodeRecord,
    PartRecord,
    Plan,
    PlanReview,
    ProgramRun,
    RefusedHosts,
    ToolCallRecord,
    ToolOutcome,
)
from fleet.store.serialization import load
from fleet.types.checks import CheckResult
from fleet.types.messages import ToolSpec
from fleet.types.outcomes import Approval, Parked
from fleet.types.verdict import Verdict

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Kind(Generic[T]):
    """A kind of journal entry: its stored name, and any type that pydantic can write and read back."""

    name: str
    type: type[T]

    def matches(self, entry: Entry) -> bool:
        return entry.kind == self.name

    def read(self, entry: Entry) -> T | None:
        """Return the entry's value, or None if the entry is of another kind."""
        return load(self.type, entry.value) if entry.kind == self.name else None


# The run.
EXECUTION = Kind("sitting", bool)  # A process started work on the run.
PAUSE = Kind("pause", bool)  # The entry's `seconds` were spent waiting for a person.
ENDING = Kind("ending", Ending)
PLAN = Kind("plan", Plan)
ANSWER = Kind("answer", str)  # A person's answer to the root's question, or correction of its plan.
REVIEW = Kind("review", PlanReview)
VERDICT = Kind("verdict", Verdict)  # On a draft of the root's plan. An attempt holds its own.

# Parts and attempts.
PART = Kind("part", PartRecord)
ATTEMPT = Kind("attempt", Attempt)
ASIDE = Kind("aside", Parked)  # Work that was parked, though no plan had a part for it.
CHECKS = Kind("checks", tuple[CheckResult, ...])
PASSED = Kind("passed", Attempt)  # An attempt that passed, before its patch lands.
APPROVED = Kind("approved", Approved)
PROOF = Kind("proof", CheckedBy)
HANDOVER = Kind("handover", Handover)

# Model calls and tool calls.
MODEL = Kind("model", ModelCallRecord)
TOOL = Kind("tool", ToolCallRecord)
OUTSIDE = Kind("outside", ToolCallRecord)  # A result from the network, which a recording keeps.
ASKED = Kind("asked", tuple[Approval, ...])  # Calls that wait for a person.
DENIAL = Kind("denial", ToolOutcome)
ACTION = Kind("action", ActionRecord)
PROGRAM = Kind("program", ProgramRun)
REFUSED = Kind("refused", RefusedHosts)
DESCRIBED = Kind("described", tuple[ToolSpec, ...])  # An MCP server's tools.
REMOTE_KEY = Kind("key", str)  # The idempotency key of a call to a remote agent.

# Landing a patch.
INTENT = Kind("intent", LandingIntent)
LANDED = Kind("landed", Landed)
CONFLICT = Kind("conflict", Conflict)
BRANCH = Kind("branch", str)  # The commit that a run on a branch started from.
COMMIT = Kind("commit", Landed)  # A commit that the branch is about to be moved to.

# A person's undo, apply or acceptance. Its landing lies under it.
COMMAND = Kind("command", ChangeCommand)
FINISHED = Kind("finished", bool)  # The parked list is up to date with it, and its result was told.

# Graphs.
NODE = Kind("node", NodeRecord)
ITEM = Kind("item", NodeRecord)
SUB_STEP = Kind("sub-step", NodeRecord)
DECISION = Kind("decision", DecisionRecord)

# What this run has done to the parked list. Each key ends in an item's id.
LISTED = Kind("listed", str)  # The reason under which the item was listed, or "" once it was taken off.
FIRST = Kind("first", str)  # The id of the first part that was parked under the item's id.
CLEARED = Kind("cleared", bool)  # A retry has taken the item off the list.

TOOL_CALLS = (TOOL, OUTSIDE)
