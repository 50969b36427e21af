"""A git branch as the workspace of a run, in place of the user's working tree."""

import functools
from pathlib import Path

from fleet.store.records import Conflict
from fleet.types.text import listed
from fleet.types.work import Patch
from fleet.workspace.branch_ref import BranchRef
from fleet.workspace.copies import Workspace, WorkspaceContext
from fleet.workspace.git_trees import GitTrees
from fleet.workspace.listing import Scanner
from fleet.workspace.patching import rebase_patch
from fleet.workspace.paths import below, folders_of, within
from fleet.workspace.repository import read_index
from fleet.workspace.tree import Snapshot, remove


class Branch(Workspace):
    """The committed files of a branch, laid out in the run's folder. Only a commit changes them.

    `base` holds the files of the commit that was last seen, or of `start` while the branch does not exist.
    Call `open` before anything else.
    """

    def __init__(self, context: WorkspaceContext, ref: BranchRef, start: str) -> None:
        self._folder = context.copies / "branch"
        super().__init__(self._folder / "workspace", context, "branch")
        self.ref = ref
        self._start = start
        self._tip: str | None = None
        self.base = Snapshot({}, frozenset(), frozenset())
        self.trees = GitTrees(ref.git, ref.prefix, context.bounds, context.blobs, self._folder)
        self._not_copied: frozenset[str] = frozenset()

    async def open(self) -> None:
        """Lay out the branch's files, in place of any that a killed run left."""
        await self.discard()
        await self.exclusively(lambda: self.root.mkdir(parents=True))
        await self.snapshot()

    async def discard(self) -> None:
        await self.exclusively(lambda: remove(self._folder))

    def resolve(self, path: str, *, write: bool = False) -> Path:
        holder, inner = self.context.bounds.locate(path, self.root, self.base.borrowed, self.base.files)
        return holder / inner

    def files(self) -> list[str]:
        return sorted(self.base.files)

    async def rebase(self, patch: Patch) -> tuple[Snapshot, str | None, Patch | Conflict]:
        """Return the branch's files and tip as they are now, and the patch merged with them."""

        def work() -> tuple[Snapshot, str | None, Patch | Conflict]:
            return self._snapshot(), self._tip, rebase_patch(self.root, patch, self.context.blobs)

        return await self.exclusively(work)

    def mismatch(self) -> str | None:
        """Say which tracked files commands would read from the working tree, and not find as committed.

        Those can be submodules, very large files, and whatever commands may read outside the workspace.
        """
        prefix, top = self.ref.prefix, self.ref.git.top
        inside = {prefix + path for path in self._not_copied}
        places = (place for place in self.context.environment.sources if below(place, self.origin) is None)
        outside = {path for place in places if (path := below(place, top)) is not None}
        found = self.trees.differing(self.base.commit, [path or "." for path in inside | outside])
        if paths := [path for path in found if path in inside or not path.startswith(prefix)]:
            return (
                f"Commands read {listed(paths)} from the working tree, where it differs from what "
                f"{self.ref.name} holds, so a commit could not be tested."
            )
        return None

    @functools.cached_property
    def _installed(self) -> frozenset[str]:
        """What a copy of the working tree would borrow and git does not track, such as `node_modules`."""
        tracked, submodules = read_index(self.origin)
        listing = Scanner(self.origin, self.context.bounds, tracked, submodules).listing()
        return frozenset(listing.borrowed).difference(submodules)

    def _scanner(self) -> Scanner:
        return Scanner(self.root, self.context.bounds, self.base.files, self.base.borrowed)

    def _snapshot(self) -> Snapshot:
        """Follow the branch to wherever it is now, and return its files."""
        self._tip = self.ref.tip()
        # If someone deletes the branch, it is made again from where it was.
        commit = self._start = self._tip or self._start
        if commit != self.base.commit:
            contents = self.trees.read(commit)
            files, self._not_copied = contents.files, contents.not_copied
            self._tree.lay_out(self._scanner().listing(), files, frozenset(), ())
            taken, folders = {*files, *self._not_copied}, folders_of([*files, *self._not_copied])
            borrowed = {path for path in self._installed if not (within(path, taken) or path in folders)}
            borrowed |= self._not_copied
            named = self.context.environment.borrowed_by_setting(files)
            borrowed |= {path for path in named if not within(path, borrowed)}
            self.base = Snapshot(files, frozenset(), frozenset(borrowed), commit)
        return self.base
