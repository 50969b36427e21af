"""Finding the changes in a private copy that a patch cannot carry, so that each of them is reported."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping
from pathlib import Path

from fleet.types.work import Dropped, Patch
from fleet.workspace.bounds import Bounds
from fleet.workspace.ignores import CACHES
from fleet.workspace.listing import Listing
from fleet.workspace.node_modules import NODE_MODULES, has_new_packages
from fleet.workspace.paths import folders_of, is_folder, within
from fleet.workspace.tree import Files, Snapshot

PROTECTED = "it is protected"
BORROWED = "it is a dependency, a submodule or a very large file"
_PERMISSIONS = "of its permissions, only whether a file is executable is kept"


def with_collisions(patch: Patch, refused: Mapping[str, str]) -> dict[str, str]:
    """Return the refused changes by path, plus new files that collide with a refused deletion."""
    staying = {change.path for change in patch if change.path in refused and not change.after}
    folders = folders_of(staying)
    added = (change.path for change in patch if change.after and staying)
    colliding = (path for path in added if path in folders or within(path, staying))
    return dict.fromkeys(colliding, "a read-only file is in its way") | dict(refused)


def sorted_dropped(dropped: Iterable[Dropped]) -> tuple[Dropped, ...]:
    """Return the changes sorted and without repeats, with paths that can be encoded as UTF-8."""
    named = {Dropped(each.path.encode(errors="backslashreplace").decode(), each.why) for each in dropped}
    return tuple(sorted(named))


def find_dropped(
    root: Path, folder: Path, base: Snapshot, listing: Listing, touched: Files, bounds: Bounds
) -> list[Dropped]:
    """Return all that has changed in a copy other than the contents of its listed files.

    `folder` holds the copy and its git data. `touched` are the files whose permissions may have changed.
    """
    return [
        *_unlisted(root, base, listing, bounds),
        *_empty_folders(base, listing),
        *_permissions(root, folder, listing, touched),
        *_commits(folder / "git"),
    ]


def _unlisted(root: Path, base: Snapshot, listing: Listing, bounds: Bounds) -> Iterator[Dropped]:
    """Yield what lies in a copy but is not a listed file. Caches and placeholders do not count."""
    for path in listing.rest:
        place = root / path
        if place.name in CACHES or _is_empty_folder(place) or (path == ".git" and place.is_file()):
            continue
        if bounds.protects(path, base.files):
            yield Dropped(path, PROTECTED)
        elif place.is_symlink() or place.is_file() or place.is_dir():
            yield Dropped(path, "it is ignored")
        else:
            yield Dropped(path, "it is a socket, a pipe or a device")
    for path in listing.borrowed:
        if Path(path).name == NODE_MODULES and not has_new_packages(root / path, bounds.origin / path):
            continue
        if path not in base.borrowed:
            yield Dropped(path, "it is ignored, or holds installed packages")
        elif not _is_placeholder(root / path):
            yield Dropped(path, BORROWED)


def _empty_folders(base: Snapshot, listing: Listing) -> Iterator[Dropped]:
    """Yield the empty folders that were made or removed. A patch holds only files."""
    present = set(listing.folders)
    filled = folders_of([*listing.files, *listing.folders, *listing.rest, *listing.borrowed])
    if empty := present - filled - base.folders:
        for path in empty - folders_of(base.files):
            yield Dropped(path, "it is an empty folder; put a file such as .gitkeep in it")
    for path in base.folders - present:
        yield Dropped(path, "only files are deleted, and this folder had none")


def _permissions(root: Path, folder: Path, listing: Listing, touched: Files) -> Iterator[Dropped]:
    """Yield the folders, and the files among `touched`, whose permissions differ from a new one's."""
    # The umask cannot be read without changing it for every thread, so a new folder shows it.
    (probe := folder / "umask").mkdir(exist_ok=True)
    usual = _mode(probe) & 0o777
    for path, state in touched.items():
        if state.mode != "link" and _mode(root / path) & 0o7666 != usual & 0o666:
            yield Dropped(path, _PERMISSIONS)
    for path in listing.folders:
        if _mode(f"{root}/{path}") & 0o777 not in (usual, 0o755):
            yield Dropped(path, _PERMISSIONS)


def _commits(history: Path) -> Iterator[Dropped]:
    """Yield one entry if the copy's own repository has new commits, branches, tags or stashes."""
    refs = [name for _, _, names in os.walk(history / "refs") for name in names]
    if len(refs) > 1 or os.path.exists(history / "COMMIT_EDITMSG"):
        yield Dropped(".git", "commits, branches, tags and stashes stay in the private copy")


def _mode(place: str | Path) -> int:
    return stat.S_IMODE(os.lstat(place).st_mode)


def _is_empty_folder(place: Path) -> bool:
    return is_folder(place) and os.access(place, os.R_OK) and not os.listdir(place)


def _is_placeholder(place: Path) -> bool:
    """Return whether it is only the link or mount point through which a command sees a borrowed path."""
    return place.is_symlink() or _is_empty_folder(place) or (place.is_file() and not place.stat().st_size)
