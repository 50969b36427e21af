"""What has become of a run's file changes, read from its journal: which are in the workspace, and why not."""

import contextlib
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal

from fleet.store import keys, kinds
from fleet.store.journal import Journal
from fleet.store.records import ChangeCommand, Landed
from fleet.store.runs import RunFolder
from fleet.store.steps import Step
from fleet.types.errors import FleetError
from fleet.types.work import Patch

# "not_applied" changes passed, but have never been in the workspace, as after `--no-apply`. Those of a
# run with `--branch` are always "branch".
ChangeState = Literal["applied", "not_applied", "undone", "branch"]

# Some disks keep times to two seconds, so a journal may look older than its last line.
_TIME_SLACK = 2.0


@dataclass(frozen=True, slots=True)
class PartChanges:
    """The changes of one top-level part that passed, or of a parked part that a person accepted.

    `step` is the attempt or the command that landed them. Only accepted changes have `item`, the id that
    their part had on the parked list.
    """

    part: str
    step: Step
    landed: Landed
    state: ChangeState
    at: float
    item: str | None = None

    @property
    def patch(self) -> Patch:
        return self.landed.patch


@dataclass(slots=True)
class ChangeHistory:
    """The state of a run's changes.

    `in_place` has each patch that reached the workspace since the last undo, as it was merged. `unfinished`
    is a command that was stopped after it began to change files. `undoable_since` is when the run last did
    something that an undo would take back or finish, or None.
    """

    parts: list[PartChanges] = field(default_factory=list)
    in_place: list[Patch] = field(default_factory=list)
    unfinished: tuple[Step, ChangeCommand] | None = None
    undoable_since: float | None = None

    @property
    def current(self) -> list[PartChanges]:
        """The changes that count as the run's. An acceptance that was undone does not."""
        return [each for each in self.parts if not (each.item and each.state == "undone")]

    @property
    def to_apply(self) -> list[PartChanges]:
        """The changes that passed and are not in the workspace."""
        return [each for each in self.current if each.state in ("not_applied", "undone")]

    @property
    def accepted_by_person(self) -> list[PartChanges]:
        return [each for each in self.current if each.item]

    @property
    def state(self) -> ChangeState | None:
        """The state of the run's changes as a whole, which is "applied" only if all are."""
        states = {each.state for each in self.current}
        order: tuple[ChangeState, ...] = ("undone", "not_applied", "applied", "branch")
        return next((state for state in order if state in states), None)


def change_history(top: Step) -> ChangeHistory:
    """Return the state of a run's changes, by following its landings in order."""
    begun: dict[str, float] = {}
    for entry in top.journal:
        if kinds.INTENT.matches(entry) or kinds.COMMIT.matches(entry) or kinds.LANDED.matches(entry):
            begun.setdefault(keys.parent(keys.parent(entry.key)), entry.at)
    history = ChangeHistory()
    for key, at in begun.items():
        if keys.is_change_command(key) or keys.is_top_level_attempt(key):
            _follow(top.at(key), at, history)
    return history


def _follow(step: Step, at: float, history: ChangeHistory) -> None:
    """Bring the history up to date with the landing that an attempt or a command began at this time."""
    landing = step / keys.LANDING
    command = step.read(kinds.COMMAND) if keys.is_change_command(step.key) else None
    state = _state_after(landing)
    if landed := (landing / keys.LANDED).read(kinds.LANDED):
        if command is None:
            [part] = keys.enclosing_parts(step.key)
            history.parts.append(PartChanges(part, step, landed, state, at))
        elif command.action == "accept":
            history.parts.append(PartChanges(command.part, step, landed, state, at, command.item["id"]))
        elif command.action == "apply":
            history.parts = [each if each.item else replace(each, state="applied") for each in history.parts]
        else:
            history.parts = [
                replace(each, state="undone") if each.state == "applied" else each for each in history.parts
            ]
        if state == "applied":
            history.in_place.append(landed.patch)
    if state != "not_applied" and (landed or not ((landing / keys.CONFLICT).done or command)):
        history.undoable_since = at
    if landed and command and command.action == "undo":
        history.in_place, history.undoable_since = [], None
    if command and not (step / keys.FINISHED).done:
        history.unfinished, history.undoable_since = (step, command), at


def _state_after(landing: Step) -> ChangeState:
    """Return where a landing puts its changes. Only a commit has no intent."""
    intent = (landing / keys.INTENT).read(kinds.INTENT)
    return "branch" if intent is None else "not_applied" if intent.target else "applied"


def nested_changes(top: Step, part: str) -> Patch | None:
    """Return what a nested part changed in its parent's copy, if the parent's attempt then landed too."""
    for record in top.records(kinds.LANDED):
        attempts = keys.enclosing_parts(record.key)
        if (
            part in attempts
            and keys.parent(keys.parent(record.key)) == attempts[part]
            and all((top.at(key) / keys.LANDING / keys.LANDED).done for key in attempts.values())
        ):
            return record.value.patch
    return None


def parked_changes(top: Step, part: str) -> Patch | None:
    """Return the changes of a parked part's last attempt that made any, which its patch file holds too.

    None means that the journal lacks them: a graph or an orchestrator was stopped in mid-attempt.
    """
    around = (keys.enclosing_parts(entry.key) for entry in top.journal if keys.is_in_part(entry.key))
    attempts = list(dict.fromkeys(each[part] for each in around if each.get(part)))
    for step in map(top.at, reversed(attempts)):
        # The others belong to earlier attempts of the part's parent.
        if step.parent.key != keys.parent(attempts[-1]):
            break
        if made := step.read(kinds.ATTEMPT) or (step / keys.PASSED).read(kinds.PASSED):
            patch = made.patch
        elif step.count(kinds.NODE) or step.count(kinds.PLAN) or step.count(kinds.INTENT):
            return None
        else:
            written = [call.patch for call in step.values(*kinds.TOOL_CALLS) if call.patch is not None]
            patch = written[-1] if written else ()
        if patch:
            return patch
    return None


def runs_in(state: Path, folder: Path) -> list[RunFolder]:
    """Return the runs in this workspace, oldest first. From a folder inside one, return the nearest one's."""
    by_workspace: dict[Path, list[RunFolder]] = {}
    for run, workspace in _workspaces(state):
        by_workspace.setdefault(workspace, []).append(run)
    folder = folder.resolve()
    for place in (folder, *folder.parents):
        if place in by_workspace:
            return by_workspace[place]
    raise FleetError(f"No run has worked in {folder}. Name a run: `fleet runs` lists them.")


def unattended_by(run: RunFolder) -> str | None:
    """Return the schedule that started a run at a tick, unless a person has since handled its changes."""
    trigger = run.header().order.schedule
    if trigger is None or trigger.due is None:
        return None
    with contextlib.suppress(FleetError):
        if Step(Journal.read(run.journal)).count(kinds.COMMAND):
            return None
    return trigger.name


def _workspaces(state: Path) -> Iterator[tuple[RunFolder, Path]]:
    for run in RunFolder.all(state):
        try:
            yield run, Path(run.header().order.workspace).resolve()
        except FleetError:
            continue


def last_active(top: Step) -> float:
    """Return when a run last worked, or a person last undid, applied or accepted its changes."""
    return max((entry.at for entry in top.journal), default=0.0)


def latest(runs: Sequence[RunFolder], when: Callable[[Step], float | None]) -> RunFolder | None:
    """Return the run for which `when` gives the latest time from its journal. Few journals are read."""
    found, best = None, -math.inf
    written = {run: run.journal.stat().st_mtime for run in reversed(runs) if run.journal.exists()}
    for run in sorted(written, key=lambda run: -written[run]):
        if written[run] + _TIME_SLACK < best:
            break
        if (at := when(Step(Journal.read(run.journal)))) is not None and at > best:
            found, best = run, at
    return found
