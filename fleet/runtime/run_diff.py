"""The file changes of a run or of one part, as `fleet diff` shows them."""

from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fleet.runtime.change_history import (
    ChangeState,
    change_history,
    last_active,
    latest,
    nested_changes,
    parked_changes,
)
from fleet.runtime.parking import top_part
from fleet.runtime.report import outcomes_in
from fleet.runtime.run_report import VERSION
from fleet.store.journal import Journal
from fleet.store.records import Conflict
from fleet.store.runs import RunFolder
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.outcomes import Parked, flatten
from fleet.types.work import FileState, Patch
from fleet.workspace.blobs import BlobStore
from fleet.workspace.combine import combine
from fleet.workspace.diff import patch_file, render_diff


@dataclass(frozen=True, slots=True, kw_only=True)
class RunDiff:
    """The changes of a run, or of its `part`.

    `state` is None if nothing passed or was accepted, so any changes are those of a parked part.
    `by_person` names the parts in the diff that a person accepted, and `parked` those with a patch left out.
    """

    run_id: str
    part: str | None
    workspace: Path
    state: ChangeState | None
    changes: Patch
    by_person: tuple[str, ...]
    parked: tuple[str, ...]
    blobs: BlobStore
    keys: Secrets

    def patch(self) -> bytes:
        """Return the changes for `git apply`. No key can be read in them."""
        return patch_file(self.changes, self.workspace, self._read, self.keys)

    def text(self) -> str:
        """Return the changes for reading, with keys redacted."""
        return self.keys.redact(render_diff(self.changes, self._read))

    def to_json(self) -> Json:
        files = {
            each.path: "modified" if each.before and each.after else "added" if each.after else "deleted"
            for each in self.changes
        }
        return {
            "version": VERSION,
            "run_id": self.run_id,
            "part": self.part,
            "workspace": str(self.workspace),
            "changes": self.state,
            "accepted_by_person": list(self.by_person),
            "files": [{"path": path, "change": change} for path, change in files.items()],
            "patch": self.patch().decode(errors="surrogateescape"),
        }

    def _read(self, state: FileState) -> bytes:
        return self.blobs.get(state.blob)


def run_to_diff(runs: Sequence[RunFolder]) -> RunFolder:
    """Return the run that last worked, or whose changes were last undone or applied."""
    return latest(runs, last_active) or runs[-1]


def read_diff(home: HomeConfig, folder: RunFolder, part: str | None = None) -> RunDiff:
    """Return the changes of a run, which may still be going, or of one of its parts."""
    top, blobs = Step(Journal.read(folder.journal)), BlobStore(folder.path / "blobs.db")
    history = change_history(top)
    outcomes = {each.part.id: each for each in flatten(outcomes_in(top))}
    shown = [each for each in history.current if part in (None, each.part)]
    parked = {name for name, each in outcomes.items() if isinstance(each, Parked) and each.patch}
    parked -= {each.part for each in history.accepted_by_person}
    state: ChangeState | None = None
    patches = [each.patch for each in shown]
    if part is None:
        state = history.state
        if state == "applied" and any(history.in_place):
            patches = history.in_place
    elif part not in outcomes:
        known = ", ".join(list(outcomes)[:20]) or "none"
        raise FleetError(f'Run {folder.id} has no part "{part}". Its parts are: {known}.')
    elif shown:
        state = shown[-1].state
    elif part in parked:
        patches = [require_parked_changes(top, part, folder)]
    elif nested := nested_changes(top, part):
        state = next((each.state for each in history.current if each.part == top_part(part)), None)
        patches = [nested]
    combined = combine(patches, blobs)
    return RunDiff(
        run_id=folder.id,
        part=part,
        workspace=Path(folder.header().order.workspace).resolve(),
        state=state,
        # If a person's edits lie among the run's, its patches are shown one after another.
        changes=sum(patches, ()) if isinstance(combined, Conflict) else combined,
        by_person=tuple(each.part for each in shown if each.item),
        parked=() if part else tuple(name for name in outcomes if name in parked),
        blobs=blobs,
        keys=Secrets.of(home),
    )


def require_parked_changes(top: Step, part: str, folder: RunFolder) -> Patch:
    """Return the changes of a parked part that has a patch file."""
    if changes := parked_changes(top, part):
        return changes
    raise FleetError(
        f"The changes of part {part} are not in its run's journal, as happens when a graph or an "
        f"orchestrator stops in mid-attempt. Its patch, for `git apply`, is in {folder.path / 'patches'}."
    )
