"""Snapshots of a folder: reading its files into the blob store, and writing them out again."""

import contextlib
import copy
import json
import os
import shutil
import stat
import time
from collections.abc import Container, Mapping
from dataclasses import dataclass
from pathlib import Path

from fleet.types.work import FileChange, FileState, Patch
from fleet.workspace.blobs import BlobStore, blob_name
from fleet.workspace.build_products import is_compiled
from fleet.workspace.listing import Listing
from fleet.workspace.paths import folders_of, is_folder, within

LARGEST_FILE = 100 * 2**20
_BATCH = 16 * 2**20
# Some disks keep times to two seconds, so a younger file could change again and look the same.
_SETTLED_NS = 3 * 10**9
Files = Mapping[str, FileState]
_Cache = dict[str, tuple[tuple[int, ...], FileState]]


class TooLarge(OSError):
    """A file is over `LARGEST_FILE`."""


@dataclass(frozen=True, slots=True)
class Snapshot:
    """The files of a workspace at one moment. `folders` are empty ones, and `borrowed` stay in the origin.

    In a run on a branch, `commit` is the commit that the files are, or were changed from.
    """

    files: Files
    folders: frozenset[str]
    borrowed: frozenset[str]
    commit: str = ""

    def dump(self) -> bytes:
        files = [(path, state.blob, state.mode) for path, state in sorted(self.files.items())]
        commit = [self.commit] if self.commit else []
        return json.dumps([files, sorted(self.folders), sorted(self.borrowed), *commit]).encode()

    @classmethod
    def load(cls, content: bytes) -> "Snapshot":
        files, folders, borrowed, *commit = json.loads(content)
        states = {path: FileState(blob, mode) for path, blob, mode in files}
        return cls(states, frozenset(folders), frozenset(borrowed), *commit)


def compare(before: Files, after: Files) -> Patch:
    """Return the patch that turns `before` into `after`."""
    # Most states are the very same object, which is far quicker to see than that they are equal.
    changed = [path for path, new in after.items() if (old := before.get(path)) is not new and old != new]
    changed += before.keys() - after.keys()
    return tuple(FileChange(path, before.get(path), after.get(path)) for path in sorted(changed))


def patched(files: Files, patch: Patch) -> Files:
    """Return the files with the patch applied."""
    result = dict(files)
    for change in patch:
        if change.after:
            result[change.path] = change.after
        else:
            result.pop(change.path, None)
    return result


class Tree:
    """A folder on disk, with a cache of what was read and written. Only a changed file is read again."""

    def __init__(self, root: Path, blobs: BlobStore) -> None:
        self._root = root
        self._blobs = blobs
        self._known: _Cache = {}
        self._written: _Cache = {}
        # What it writes is dated in the past, so that any later write shows.
        self._long_ago = time.time_ns() - 2 * _SETTLED_NS

    def read(self, listing: Listing) -> tuple[Files, list[str]]:
        """Store the listed files, and return their states and the paths that are too large to store.

        A file that cannot be read is added to `listing.unreadable`.
        """
        files, large, batch, size = {}, [], {}, 0
        settled = time.time_ns() - _SETTLED_NS
        to_cache = {}
        for path in listing.files:
            try:
                status = os.lstat(place := f"{self._root}/{path}")
                if (known := self._known.get(path)) and known[0] == _signature(status):
                    files[path] = known[1]
                    continue
                self._known.pop(path, None)
                files[path], content = read_file(place, status)
            except TooLarge:
                large.append(path)
                continue
            except OSError:
                listing.unreadable.append(path)
                continue
            if status.st_mtime_ns < settled:
                to_cache[path] = _signature(status), files[path]
            batch[files[path].blob] = content
            if (size := size + len(content)) > _BATCH:
                self._blobs.put(batch)
                batch, size = {}, 0
        self._blobs.put(batch)
        self._known |= to_cache
        return files, large

    def lay_out(self, listing: Listing, files: Files, empty: frozenset[str], changed: Container[str]) -> None:
        """Turn a folder that holds `listing` into one that holds these files and empty folders alone.

        A file stays only if this tree wrote it and nothing has touched it since, so that no time, permission
        or hard link outlives the command that made it.

        Build tools go by file times, so compiled files are dated earliest, and `changed` files latest.
        """
        for folder in listing.folders:
            os.chmod(f"{self._root}/{folder}", 0o755)
        kept = {path: self._written[path] for path in listing.files if self._is_as_written(path, files)}
        kept = {
            path: each for path, each in kept.items() if (each[0][1] == self._long_ago) == (path in changed)
        }
        folders = folders_of([*files, *(f"{path}/" for path in empty if not within(path, files))])
        stale = [path for path in listing.files if path not in kept]
        unwanted = [*listing.unreadable, *listing.rest, *listing.borrowed, *set(listing.folders) - folders]
        for path in unwanted + stale:
            remove(self._root / path)
        for folder in sorted(folders):
            (self._root / folder).mkdir(exist_ok=True)
        missing = [path for path in files if path not in kept]
        for path, content in zip(
            missing, self._blobs.each([files[path].blob for path in missing]), strict=True
        ):
            write_file(place := f"{self._root}/{path}", files[path], content)
            age = 2 if is_compiled(content) else 0 if path in changed else 1
            date = self._long_ago - age * _SETTLED_NS
            os.utime(place, ns=(date, date), follow_symlinks=False)
            kept[path] = _signature(os.lstat(place)), files[path]
        self._written, self._known = kept, dict(kept)

    def moved_to(self, root: Path) -> "Tree":
        """Move the folder to `root`, and return a tree for it that keeps the cache."""
        self._root.rename(root)
        moved = copy.copy(self)
        moved._root = root
        self._written, self._known = {}, {}
        return moved

    def touched(self, files: Files) -> Files:
        """Return those of the files just read that were touched in any way since `lay_out`."""
        written, known = self._written, self._known
        return {path: state for path, state in files.items() if written.get(path, ()) is not known.get(path)}

    def _is_as_written(self, path: str, files: Files) -> bool:
        if (written := self._written.get(path)) is None or written[1] != files.get(path):
            return False
        return written[0] == _signature(os.lstat(f"{self._root}/{path}"))


def read_file(place: str | Path, status: os.stat_result) -> tuple[FileState, bytes]:
    """Return the state and content of a file or a link. A link is not followed."""
    if stat.S_ISLNK(status.st_mode):
        content = os.fsencode(os.readlink(place))
        return FileState(blob_name(content), "link"), content
    if status.st_size > LARGEST_FILE:
        raise TooLarge(f"it is larger than {LARGEST_FILE >> 20} MB")
    with open(os.open(place, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK), "rb", buffering=0) as file:
        content = file.readall()
    return FileState(blob_name(content), "executable" if status.st_mode & stat.S_IXUSR else "file"), content


def write_file(place: str | Path, state: FileState, content: bytes, *, sync: bool = False) -> None:
    """Create a file or a link at a place where nothing exists."""
    if state.mode == "link":
        os.symlink(content, place)
        return
    file = os.open(
        place, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o777 if state.mode == "executable" else 0o666
    )
    try:
        while content:
            content = content[os.write(file, content) :]
        if sync:
            os.fsync(file)
    finally:
        os.close(file)


def remove(place: Path) -> None:
    """Delete whatever is there, even folders that a command has locked."""
    if not is_folder(place):
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            place.unlink()
        return
    try:
        shutil.rmtree(place)
    except PermissionError:
        place.chmod(0o700)
        for inner in place.iterdir():
            remove(inner)
        place.rmdir()


def _signature(status: os.stat_result) -> tuple[int, ...]:
    return status.st_size, status.st_mtime_ns, status.st_ctime_ns, status.st_ino, status.st_mode
