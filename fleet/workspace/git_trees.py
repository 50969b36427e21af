"""Converting between git's trees and a run's files, as a checkout and `git add` would.

Git does the work in a scratch index and work tree. So line ends and filters follow the tree's own
`.gitattributes`, and the user's index and files play no part.
"""

import contextlib
import tempfile
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from pathlib import Path

from fleet.types.work import FileState, Patch
from fleet.workspace.blobs import BlobStore
from fleet.workspace.bounds import Bounds
from fleet.workspace.git_writer import GitError, GitWriter, nul_separated
from fleet.workspace.ignores import CACHES
from fleet.workspace.listing import Listing
from fleet.workspace.patching import apply_patch
from fleet.workspace.tree import Files, Tree


@dataclass(frozen=True, slots=True)
class TreeContents:
    """What a git tree holds in the workspace. `not_copied` are its submodules and very large files."""

    files: Files
    not_copied: frozenset[str]


class GitTrees:
    """Reads and writes the trees of one repository, for the workspace at `prefix` in it. Not thread-safe."""

    def __init__(self, git: GitWriter, prefix: str, bounds: Bounds, blobs: BlobStore, scratch: Path) -> None:
        self._git, self._prefix, self._bounds, self._blobs = git, prefix, bounds, blobs
        self._scratch_folder = scratch
        # By path and git's entry, under the attributes last seen. None stands for a very large file.
        self._checked_out: dict[tuple[str, str], FileState | None] = {}
        self._attributes: dict[str, str] = {}

    def read(self, tree: str, wanted: Callable[[str], bool] = lambda path: True) -> TreeContents:
        """Store the `wanted` files of a tree or a commit as a checkout gives them, unless protected."""
        lines = self._git.run("ls-tree", "-r", "-z", tree).split("\0")[:-1]
        everything = {path: entry for entry, _, path in (line.partition("\t") for line in lines)}
        attributes = {path: entry for path, entry in everything.items() if path.endswith(".gitattributes")}
        if attributes != self._attributes:
            self._attributes, self._checked_out = attributes, {}
        entries = {
            path.removeprefix(self._prefix): entry
            for path, entry in everything.items()
            if path.startswith(self._prefix) and wanted(path.removeprefix(self._prefix))
        }
        new = {
            path: entry
            for path, entry in entries.items()
            if (path, entry) not in self._checked_out and self._is_visible(path)
        }
        found = self._check_out(tree, [path for path, entry in new.items() if " blob " in entry])
        self._checked_out |= {(path, entry): found.get(path) for path, entry in new.items()}
        states = {each[0]: self._checked_out[each] for each in entries.items() if each in self._checked_out}
        files = {path: state for path, state in states.items() if state}
        return TreeContents(files, frozenset(states.keys() - files.keys()))

    def write(self, parent: str, patch: Patch) -> str | None:
        """Write the tree of a commit with the patch applied. Return its id, or None if it is the same."""
        with self._scratch(parent) as (index, work_tree):
            written = tuple(change for change in patch if change.after)
            (work_tree / self._prefix).mkdir(parents=True, exist_ok=True)
            apply_patch(work_tree / self._prefix, written, self._blobs)
            deleted = tuple(change for change in patch if not change.after)
            for option, changes in (("--force-remove", deleted), ("--add", written)):
                paths = nul_separated(self._prefix + change.path for change in changes)
                words = ("update-index", option, "-z", "--stdin")
                self._git.run(*words, given=paths, index=index, work_tree=work_tree)
            tree = self._git.run("write-tree", index=index)
        return None if tree == self._git.run("rev-parse", f"{parent}^{{tree}}") else tree

    def differing(self, commit: str, paths: Collection[str]) -> list[str]:
        """Return what differs between a commit and the user's working tree, at these paths from the top."""
        if not paths:
            return []
        words = ("diff", "--name-only", "-z", "--no-relative", "--diff-filter=MT", "--ignore-submodules=none")
        with self._scratch(commit) as (index, _):
            found = self._git.run(*words, "--", *(f":(literal){path}" for path in paths), index=index)
        return found.split("\0")[:-1]

    def _is_visible(self, path: str) -> bool:
        return self._bounds.allows_in_patch(path) and CACHES.isdisjoint(path.split("/"))

    def _check_out(self, tree: str, paths: list[str]) -> Files:
        if not paths:
            return {}
        with self._scratch(tree) as (index, work_tree):
            given = nul_separated(self._prefix + path for path in paths)
            self._git.run("checkout-index", "-z", "--stdin", given=given, index=index, work_tree=work_tree)
            listing = Listing(files=paths)
            files, _ = Tree(work_tree / self._prefix, self._blobs).read(listing)
        if listing.unreadable:
            raise GitError(f"git could not check out {listing.unreadable[0]}.")
        return files

    @contextlib.contextmanager
    def _scratch(self, tree: str) -> Iterator[tuple[Path, Path]]:
        """Yield an index that holds the tree, and an empty work tree."""
        with tempfile.TemporaryDirectory(dir=self._scratch_folder) as folder:
            index, work_tree = Path(folder, "index"), Path(folder, "files")
            work_tree.mkdir()
            self._git.run("read-tree", tree, index=index, work_tree=work_tree)
            yield index, work_tree
