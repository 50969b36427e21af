"""The result of `fleet undo`, `fleet apply` or `fleet parked accept`. `to_json` is what `--json` prints."""

from dataclasses import asdict, dataclass
from typing import Literal

from fleet.runtime.change_history import ChangeState
from fleet.runtime.run_report import VERSION
from fleet.store.records import ChangeAction
from fleet.types.messages import Json


@dataclass(frozen=True, slots=True)
class ExternalAction:
    """Something that a run did outside the workspace. With no `tool`, it is a request to a remote agent."""

    part: str
    tool: str | None
    arguments: Json
    failed: bool


@dataclass(frozen=True, slots=True, kw_only=True)
class ChangeResult:
    """What a command did. `files` are those that it changed, and `changes` is the run's state afterwards.

    After an acceptance, `item` and `part` name what was accepted, `commit` is its commit on the run's
    `branch`, and `unblocked` has the items that only it blocked. After an undo, `parked_again` has the
    accepted items that are back on the list. An apply leaves those out, and names them in `not_reapplied`.
    """

    action: ChangeAction
    run_id: str
    goal: str
    status: Literal["done", "unchanged", "conflict"] = "unchanged"
    changes: ChangeState | None
    files: tuple[str, ...] = ()
    conflict: str | None = None
    branch: str | None = None
    commit: str | None = None
    item: str | None = None
    part: str | None = None
    unblocked: tuple[str, ...] = ()
    parked_again: tuple[str, ...] = ()
    not_reapplied: tuple[str, ...] = ()
    not_undone: tuple[ExternalAction, ...] = ()

    @property
    def exit_code(self) -> int:
        return 1 if self.status == "conflict" else 0

    def to_json(self) -> Json:
        return {"version": VERSION, **asdict(self)}
