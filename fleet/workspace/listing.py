"""Scanning a workspace, to sort its paths into files to copy, paths to borrow, and the rest."""

import os
from collections.abc import Collection
from dataclasses import dataclass, field
from pathlib import Path

from fleet.workspace.bounds import Bounds
from fleet.workspace.ignores import CACHES, IgnoreFile, ignored
from fleet.workspace.paths import folders_of, prefixes

# Ignored paths with these endings are borrowed, since the project's code does not run without them.
_BUILT = (".py", ".so", ".dylib", ".node", ".egg-info", "vendor")
Rules = tuple[IgnoreFile, ...]


@dataclass(slots=True)
class Listing:
    """The paths in a workspace, by kind.

    `files` and `folders` are copied. `borrowed` paths, such as installed packages, stay in the origin. `rest`
    is what is ignored, protected or not an ordinary file. The scan enters only `folders`.
    """

    files: list[str] = field(default_factory=list)
    folders: list[str] = field(default_factory=list)
    borrowed: list[str] = field(default_factory=list)
    unreadable: list[str] = field(default_factory=list)
    rest: list[str] = field(default_factory=list)


class Scanner:
    """Lists a workspace. `tracked` files are listed even if ignored, and `borrowed` paths never are."""

    def __init__(
        self, root: Path, bounds: Bounds, tracked: Collection[str], borrowed: Collection[str]
    ) -> None:
        self._root = root
        self._bounds = bounds
        self._tracked = folders_of(tracked).union(tracked)
        self._borrowed = set(borrowed)
        self._outer = bounds.repository.ignores if bounds.repository else ()

    def listing(self) -> Listing:
        found = Listing()
        pending = [("", self._outer, False)]
        while pending:
            folder, rules, all_ignored = pending.pop()
            try:
                entries = list(os.scandir(self._root / folder))
            except OSError:
                found.unreadable.append(folder)
                continue
            if any(entry.name == ".gitignore" for entry in entries):
                rules = self._with_rules_of(folder, rules)
            for entry in entries:
                path = f"{folder}/{entry.name}" if folder else entry.name
                is_folder = entry.is_dir(follow_symlinks=False)
                # No rule applies to a tracked file, and most files are tracked.
                is_ignored = (is_folder or path not in self._tracked) and (
                    all_ignored or ignored(path, is_folder, rules)
                )
                kind = self._classify(entry, path, is_ignored, found)
                kind.append(path)
                if kind is found.folders:
                    pending.append((path, rules, is_ignored))
        return found

    def would_list(self, path: str) -> bool:
        """Return whether a file written at this path would be among the listed files."""
        rules, folder, is_ignored = self._outer, "", False
        for place in prefixes(path):
            name = place.rpartition("/")[2]
            rules = self._with_rules_of(folder, rules)
            is_ignored = is_ignored or ignored(place, place != path, rules)
            installed = place != path and _is_installed(self._root / place)
            if name in CACHES or (place not in self._tracked and (is_ignored or installed)):
                return False
            folder = place
        return True

    def _with_rules_of(self, folder: str, rules: Rules) -> Rules:
        path = self._root / folder / ".gitignore"
        return rules if os.path.islink(path) else (*rules, IgnoreFile(path, folder=folder))

    def _classify(self, entry: os.DirEntry[str], path: str, is_ignored: bool, found: Listing) -> list[str]:
        """Return the list of `found` in which an entry belongs."""
        is_folder, is_link = entry.is_dir(follow_symlinks=False), entry.is_symlink()
        if entry.name in CACHES or self._bounds.protects_entry(path, self._tracked):
            return found.rest
        if path in self._borrowed:
            return found.borrowed
        if path not in self._tracked:
            if (is_folder or is_link) and _is_installed(Path(entry)):
                return found.borrowed
            if is_ignored:
                return found.borrowed if entry.name.endswith(_BUILT) and not is_link else found.rest
        if is_folder:
            return found.folders
        return found.files if is_link or entry.is_file() else found.rest


def _is_installed(folder: Path) -> bool:
    """Return whether a folder holds installed packages. Only a virtual environment may be a link."""
    by_name = folder.name in ("node_modules", ".venv") and not os.path.islink(folder)
    return by_name or os.path.isfile(folder / "pyvenv.cfg")
