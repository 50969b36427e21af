"""Reusing the files of large discarded copies, since updating a tree costs far less than writing it."""

import contextlib
import secrets
import shutil
import threading
import weakref
from pathlib import Path

from fleet.workspace.blobs import BlobStore
from fleet.workspace.copy_repository import write_repository
from fleet.workspace.tree import Snapshot, Tree, remove

# Below this many files a copy is made in a moment.
WORTH_KEEPING = 1_000
_REPOSITORIES_KEPT = 2


class CopyPool:
    """A thread-safe pool of discarded trees, and of git repositories written for them.

    Its folder lies among the copies, where no command sees it, and is deleted with the pool.
    """

    def __init__(self, folder: Path, blobs: BlobStore) -> None:
        self._folder = folder / f"spares-{secrets.token_hex(8)}"
        self._blobs = blobs
        self._trees: list[Tree] = []
        self._repositories: list[tuple[Snapshot, Path]] = []
        self._repository_lock = threading.Lock()
        weakref.finalize(self, _clear, self._folder)

    def keep(self, tree: Tree, base: Snapshot) -> None:
        """Move a discarded tree into the pool, if it is large enough to be worth it."""
        if len(base.files) >= WORTH_KEEPING:
            with contextlib.suppress(OSError):
                self._trees.append(tree.moved_to(self._new_place()))

    def take(self, root: Path) -> Tree | None:
        """Move a pooled tree to `root` and return it. It is as its last user left it, until `lay_out`."""
        try:
            return self._trees.pop().moved_to(root)
        except (IndexError, OSError):
            return None

    def write_repository(self, folder: Path, base: Snapshot) -> None:
        """Write a copy's git repository. It is copied, never linked, as commands can write to it."""
        if len(base.files) < WORTH_KEEPING:
            write_repository(folder, base, self._blobs)
            return
        with self._repository_lock:
            original = next((place for known, place in self._repositories if known == base), None)
            if original is None:
                write_repository(original := self._new_place(), base, self._blobs)
                self._repositories.append((base, original))
                if len(self._repositories) > _REPOSITORIES_KEPT:
                    remove(self._repositories.pop(0)[1])
            shutil.copytree(original, folder)

    def _new_place(self) -> Path:
        # A run has one execution at a time, so any others were left by one that was killed.
        for left in set(self._folder.parent.glob("spares-*")) - {self._folder}:
            _clear(left)
        self._folder.mkdir(0o700, exist_ok=True)
        return self._folder / secrets.token_hex(8)


def _clear(folder: Path) -> None:
    with contextlib.suppress(OSError):
        remove(folder)
