"""The message that tells a worker what it needs to make one attempt."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

from fleet.store.approvals import Decision
from fleet.store.journal import Entry
from fleet.types.run_request import RunRequest
from fleet.types.work import Action, Task


@dataclass(frozen=True, slots=True)
class WorkspaceSpec:
    """An attempt's files. `base` names a snapshot in the run's store; `fenced` lists protected paths."""

    base: str
    writable: bool
    repository: bool
    fenced: tuple[str, ...]
    test: str | None = None


@dataclass(frozen=True, slots=True)
class AttemptRequest:
    """Everything that a worker needs to make one attempt.

    `entries` are the finished steps that the attempt may reach, and `actions` its part's external calls.
    `spent` says which of its budgets is already used up, if one is.
    """

    run: str
    key: str
    part: str
    payers: tuple[str, ...]
    task: Task
    files: WorkspaceSpec
    entries: tuple[Entry, ...]
    actions: tuple[Action, ...]
    decisions: Mapping[str, Decision]
    approved_tools: tuple[str, ...]
    spent: str | None
    # The run's request without its goal and parts.
    options: RunRequest


def blobs_written_by(values: Iterable[Any]) -> set[str]:
    """The names of the contents that these steps' patches put in place."""
    patches = (value.get("patch") or () for value in values if isinstance(value, dict))
    return {change["after"]["blob"] for patch in patches for change in patch if change["after"]}
