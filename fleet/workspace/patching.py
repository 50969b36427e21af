"""Rebasing a patch on a folder as it is now, and writing it there. Links are never followed."""

import os
import shutil
import stat
from collections.abc import Collection
from pathlib import Path

from fleet.store.disk import sync_folder
from fleet.store.records import Conflict
from fleet.types.work import FileChange, FileState, Patch
from fleet.workspace.blobs import BlobStore
from fleet.workspace.bounds import STAGING
from fleet.workspace.ignores import CACHES
from fleet.workspace.merge import merge_file
from fleet.workspace.paths import folders_of, is_folder, prefixes, reachable
from fleet.workspace.tree import read_file, remove, write_file


def rebase_patch(root: Path, patch: Patch, blobs: BlobStore) -> Patch | Conflict:
    """Merge a patch with whatever has changed in `root`, and return it as changes to what is there now."""
    deleted = {change.path for change in patch if not change.after}
    needed = folders_of(change.path for change in patch if change.after)
    merged, problems = [], []
    for change in patch:
        try:
            current = _state(root, change.path, blobs)
            result = merge_file(change, current, blobs)
            if isinstance(result, Conflict):
                problems.append(result.detail)
            elif result and change.path in needed:
                problems.append(f"{change.path} would be both a file and a folder")
            elif result != current:
                merged.append(FileChange(change.path, current, result))
                _require_writable(root, change.path, deleted)
        except OSError as error:
            problems.append(f"{change.path} cannot be changed: {error.strerror or error}")
    return Conflict("; ".join(problems) + ".") if problems else tuple(merged)


def undo_patch(root: Path, patch: Patch, blobs: BlobStore) -> Patch:
    """Return a patch that reverts those changes of `patch` that are in `root` exactly as written."""
    reverse = [FileChange(change.path, change.after, change.before) for change in patch]
    deletions = tuple(one for one in reverse if not one.after and _applies(root, one, blobs, ()))
    deleted = {change.path for change in deletions}
    return deletions + tuple(one for one in reverse if one.after and _applies(root, one, blobs, deleted))


def apply_patch(root: Path, patch: Patch, blobs: BlobStore) -> None:
    """Write a patch that applies cleanly. If it is interrupted at any point, it can be run again.

    Every file is first written to a staging folder, so a full disk stops it before anything has changed.
    """
    staging = root / STAGING
    remove(staging)
    written = {change.path: change.after for change in patch if change.after}
    deleted = [change.path for change in patch if not change.after]
    try:
        for number, (path, state) in enumerate(written.items()):
            staging.mkdir(exist_ok=True)
            write_file(staging / str(number), state, blobs.get(state.blob), sync=True)
            _keep_permissions(root, path, staging / str(number), state)
        for path in deleted:
            if reachable(root, path) and not is_folder(root / path):
                (root / path).unlink(missing_ok=True)
        for number, path in enumerate(written):
            _move(staging / str(number), root, path)
    finally:
        remove(staging)
    _remove_empty_folders(root, deleted)
    for folder in ("", *folders_of(change.path for change in patch)):
        if reachable(root, folder) and is_folder(root / folder):
            sync_folder(root / folder)


def _status(root: Path, path: str) -> os.stat_result | None:
    return os.lstat(root / path) if reachable(root, path) and os.path.lexists(root / path) else None


def _state(root: Path, path: str, blobs: BlobStore) -> FileState | None:
    status = _status(root, path)
    if not status or stat.S_ISDIR(status.st_mode):
        return None
    if not (stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode)):
        raise OSError("it is not an ordinary file")
    state, content = read_file(root / path, status)
    blobs.put({state.blob: content})
    return state


def _applies(root: Path, change: FileChange, blobs: BlobStore, deleted: Collection[str]) -> bool:
    """Return whether a change can be applied: its file is in the `before` state, and can be written."""
    try:
        _require_writable(root, change.path, deleted)
        return _state(root, change.path, blobs) == change.before
    except OSError:
        return False


def _require_writable(root: Path, path: str, deleted: Collection[str]) -> None:
    """Raise if the file could not be written, or only by removing what the patch does not delete."""
    nearest = root
    for folder in prefixes(path)[:-1]:
        if not is_folder(root / folder):
            if os.path.lexists(root / folder) and folder not in deleted:
                raise OSError(f"{folder} is a file or a link, not a folder")
            break
        nearest = root / folder
    if not os.access(nearest, os.W_OK | os.X_OK):
        raise OSError("its folder is read-only")
    if reachable(root, path) and is_folder(root / path) and not _is_emptied(root, path, deleted):
        raise OSError("it is a folder with other files in it")


def _is_emptied(root: Path, folder: str, deleted: Collection[str]) -> bool:
    inside = (f"{folder}/{name}" for name in os.listdir(root / folder) if name not in CACHES)
    return all(_is_emptied(root, one, deleted) if is_folder(root / one) else one in deleted for one in inside)


def _keep_permissions(root: Path, path: str, staged: Path, state: FileState) -> None:
    """Give the staged version of a changed file the owner and permissions of the old one."""
    old = _status(root, path)
    if not old or not stat.S_ISREG(old.st_mode) or state.mode == "link":
        return
    mode = old.st_mode & 0o777
    if bool(mode & stat.S_IXUSR) != (state.mode == "executable"):
        mode = mode | stat.S_IXUSR | (mode & 0o044) >> 2 if state.mode == "executable" else mode & 0o666
    staged.chmod(mode)
    if os.geteuid() == 0:
        os.chown(staged, old.st_uid, old.st_gid)


def _move(staged: Path, root: Path, path: str) -> None:
    for folder in prefixes(path)[:-1]:
        if not is_folder(root / folder):
            (root / folder).mkdir()
    place = root / path
    if is_folder(place):
        remove(place)
    if staged.lstat().st_dev != place.parent.stat().st_dev:
        # A rename is atomic only within one file system.
        remove(beside := place.with_name(STAGING))
        staged = Path(shutil.move(staged, beside))
    staged.replace(place)


def _remove_empty_folders(root: Path, deleted: list[str]) -> None:
    """Remove the folders that deletions left empty, deepest first."""
    for folder in sorted(folders_of(deleted), reverse=True):
        if reachable(root, folder) and is_folder(root / folder) and not os.listdir(root / folder):
            (root / folder).rmdir()
