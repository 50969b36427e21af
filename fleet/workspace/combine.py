"""Joining patches that landed one after another into one, and reversing a patch."""

from collections.abc import Iterable

from fleet.store.records import Conflict
from fleet.types.work import FileChange, Patch
from fleet.workspace.blobs import BlobStore
from fleet.workspace.merge import merge_file


def reverse(patch: Patch) -> Patch:
    return tuple(FileChange(change.path, change.after, change.before) for change in patch)


def combine(patches: Iterable[Patch], blobs: BlobStore) -> Patch | Conflict:
    """Return one patch with the changes of all, and without the edits that someone made between them.

    It is a conflict if such an edit touched the lines that an earlier patch had changed.
    """
    combined: dict[str, FileChange] = {}
    for change in (change for patch in patches for change in patch):
        before = change.before
        if earlier := combined.get(change.path):
            # The file as this patch found it, less the earlier patches' changes.
            merged = merge_file(reverse((earlier,))[0], change.before, blobs)
            if isinstance(merged, Conflict):
                return Conflict(f"{merged.detail}, between two of the run's changes.")
            before = merged
        combined[change.path] = FileChange(change.path, before, change.after)
    return tuple(change for _, change in sorted(combined.items()) if change.before != change.after)
