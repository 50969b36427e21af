"""Finding the changes in a private copy that no patch carries, so that none vanishes without a word."""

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
    """The refused changes by path, and the new files that would collide with a file which therefore stays."""
    staying = {change.path for change in patch if change.path in refused and not change.after}
    folders = folders_of(staying)
    added = (change.path for change in patch if change.after and staying)
    colliding = (path for path in added if path in folders or within(path, staying))
    return dict.fromkeys(colliding, "a read-only file is in its way") | dict(refused)


def sorted_dropped(dropped: Iterable[Dropped]) -> tuple[Dropped, ...]:
    """Each once, sorted, and with a path that UTF-8 can hold."""
    named = {Dropped(each.path.encode(errors="backslashreplace").decode(), each.why) for each in dropped}
    return tuple(sorted(named))


def find_dropped(
    root: Path, folder: Path, base: Snapshot, listing: Listing, touched: Files, bounds: Bounds
) -> list[Dropped]:
    """All that has changed in a copy apart from its files' contents.

    `folder` holds the copy and its git data. `touched` are the files worth a look.
    """
    return [
        *_unlisted(root, base, listing, bounds),
        *_empty_folders(base, listing),
        *_permissions(root, folder, listing, touched),
        *_commits(folder / "git"),
    ]


def _unlisted(root: Path, base: Snapshot, listing: Listing, bounds: Bounds) -> Iterator[Dropped]:
    """What lies in a copy and is none of its files. Caches and the sandbox's own stand-ins are no changes."""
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
        elif not _is_stand_in(root / path):
            yield Dropped(path, BORROWED)


def _empty_folders(base: Snapshot, listing: Listing) -> Iterator[Dropped]:
    """Empty folders that were made or removed. A patch holds only files."""
    present = set(listing.folders)
    filled = folders_of([*listing.files, *listing.folders, *listing.rest, *listing.borrowed])
    if empty := present - filled - base.folders:
        for path in empty - folders_of(base.files):
            yield Dropped(path, "it is an empty folder; put a file such as .gitkeep in it")
    for path in base.folders - present:
        yield Dropped(path, "only files are deleted, and this folder had none")


def _permissions(root: Path, folder: Path, listing: Listing, touched: Files) -> Iterator[Dropped]:
    """Folders, and files among `touched`, whose permissions are not those of a new one."""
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
    """Commits, branches, tags and stashes in the copy's own repository."""
    refs = [name for _, _, names in os.walk(history / "refs") for name in names]
    if len(refs) > 1 or os.path.exists(history / "COMMIT_EDITMSG"):
        yield Dropped(".git", "commits, branches, tags and stashes stay in the private copy")


def _mode(place: str | Path) -> int:
    return stat.S_IMODE(os.lstat(place).st_mode)


def _is_empty_folder(place: Path) -> bool:
    return is_folder(place) and os.access(place, os.R_OK) and not os.listdir(place)


def _is_stand_in(place: Path) -> bool:
    """Whether it is only the link or the mount point through which a command sees something borrowed."""
    return place.is_symlink() or _is_empty_folder(place) or (place.is_file() and not place.stat().st_size)
