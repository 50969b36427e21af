"""What the starting command and a worker tell each other about an attempt."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fleet.distributed.mirror import Pack
from fleet.distributed.shares import Share
from fleet.loop.scope import Scope
from fleet.store import kinds
from fleet.store.approvals import Decision
from fleet.store.budget import Reservation
from fleet.store.journal import Entry
from fleet.store.records import Attempt
from fleet.types.run_request import RunRequest
from fleet.types.work import Action, Patch, Task


@dataclass(frozen=True, slots=True)
class WorkspaceSpec:
    """An attempt's files: the `changes` since the `first` snapshot, which is stored once for all attempts.

    `rest` is the attempt's snapshot without its files, and `fenced` lists protected paths.
    """

    first: str | None
    changes: Patch
    rest: str
    writable: bool
    repository: bool
    fenced: tuple[str, ...]
    test: str | None


@dataclass(frozen=True, slots=True)
class AttemptRequest:
    """Everything that a worker needs to make one attempt.

    `entries` are the finished steps that the attempt may reach, and `actions` its part's external calls.
    `options` is the run's request without its goal and parts.
    """

    run: str
    key: str
    part: str
    payers: tuple[str, ...]
    task: Task
    files: WorkspaceSpec
    packs: tuple[Pack, ...]
    entries: tuple[Entry, ...]
    actions: tuple[Action, ...]
    decisions: Mapping[str, Decision]
    shares: tuple[Share, ...]
    active_seconds: float
    options: RunRequest


@dataclass(frozen=True, slots=True)
class FinishedStep:
    """A step that a worker finished, with the files that it wrote and its output if that was truncated."""

    entry: Entry
    packs: tuple[Pack, ...] = ()
    output: str = ""


@dataclass(frozen=True, slots=True)
class AttemptResult:
    """How a worker ended an attempt. With `needed`, a budget or its share of one stopped it."""

    made: Attempt
    packs: tuple[Pack, ...] = ()
    needed: Reservation | None = None


def blobs_written_by(values: Iterable[Any]) -> set[str]:
    """The names of the contents that these steps' patches put in place."""
    patches = (value.get("patch") or () for value in values if isinstance(value, dict))
    return {change["after"]["blob"] for patch in patches for change in patch if change["after"]}


def account_for(entry: Entry, scope: Scope) -> None:
    """Charge a step that another process made to the budgets, or note its external call."""
    run = scope.run
    if call := kinds.MODEL.read(entry):
        run.ledger.charge(call, entry.seconds)
    elif any(kind.matches(entry) for kind in kinds.TOOL_CALLS):
        run.ledger.charge_time(scope.payers, entry.seconds)
    elif taken := kinds.ACTION.read(entry):
        run.actions[taken.part] = taken.after(run.actions[taken.part])
