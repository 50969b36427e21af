"""The user's workspace, and the private copies of it on which agents work."""

import asyncio
import functools
import os
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TypeVar

from fleet.store.disk import writing
from fleet.store.journal import Journal
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError, Reason, Stop, ToolError
from fleet.types.home import SandboxChoice
from fleet.types.project import Project
from fleet.types.work import Command, Dropped, FileChange, FileState, Patch
from fleet.workspace.blobs import BlobStore, blob_name
from fleet.workspace.bounds import Bounds
from fleet.workspace.build_products import BUILD_PRODUCT, build_products
from fleet.workspace.copy_pool import CopyPool
from fleet.workspace.diff import render_diff
from fleet.workspace.dropped import BORROWED, PROTECTED, find_dropped, sorted_dropped, with_collisions
from fleet.workspace.environment import Environment
from fleet.workspace.listing import Scanner
from fleet.workspace.markers import MarkerGuard
from fleet.workspace.paths import folders_of, within
from fleet.workspace.read_only import ReadOnlyPaths
from fleet.workspace.repository import read_index
from fleet.workspace.sandbox import choose_sandbox, run_confined
from fleet.workspace.sandbox_view import SandboxView
from fleet.workspace.tree import LARGEST_FILE, Snapshot, Tree, compare, patched, remove

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class WorkspaceContext:
    """What a workspace shares with all its copies."""

    bounds: Bounds
    blobs: BlobStore
    copies: Path
    spares: CopyPool
    sandbox: SandboxChoice
    environment: Environment
    keys: Secrets


def open_workspace(
    root: Path,
    *,
    store: Path,
    protected: tuple[Path, ...],
    sandbox: SandboxChoice,
    read_only: tuple[Path, ...] = (),
    project: Project | None = None,
    keys: Secrets | None = None,
) -> "Workspace":
    """`store` is the run's folder, where blobs and copies live. Nothing is read or written yet.

    `project` is given when `root` is the user's own project, and not a fixture. Agents may read the
    `read_only` files but not change them. `keys` are those that agents see as markers.
    """
    if not root.is_dir():
        raise FleetError(f"The workspace {root} is not a folder. Make it, or name another with --workspace.")
    root, store = root.resolve(), store.resolve()
    blobs, copies = BlobStore(store / "blobs.db"), store / "copies"
    own = (store,) if root in store.parents else ()
    bounds = Bounds(root, protected + own, read_only)
    environment = Environment(bounds, copies, project)
    keys = Secrets() if keys is None else keys
    site = WorkspaceContext(bounds, blobs, copies, CopyPool(copies, blobs), sandbox, environment, keys)
    return Workspace(root, site)


class Workspace:
    """`root` is where its files really are, and `origin` is the user's workspace.

    `caught_up` counts the landings in a journal that it has received, or that are not for it.
    """

    def __init__(self, root: Path, site: WorkspaceContext, name: str = "") -> None:
        self.root = root
        self.origin = site.bounds.origin
        self.site = site
        self.name = name
        self.landing = asyncio.Lock()
        self.caught_up: Counter[Journal] = Counter()
        self._tree = Tree(root, site.blobs)
        self._busy = threading.Lock()

    @property
    def test_command(self) -> str | None:
        """The command that `project.test` or `--test` names."""
        return self.site.environment.project.test

    def resolve(self, path: str, *, write: bool = False) -> Path:
        """Where a path leads, links resolved. It is a ToolError if that is outside or protected."""
        holder, inner = self.site.bounds.locate(path, self.root)
        return holder / inner

    def files(self) -> list[str]:
        return sorted(self._survey().listing().files)

    def read(self, state: FileState) -> bytes:
        return self.site.blobs.get(state.blob)

    def diff(self, patch: Patch) -> str:
        """The patch in git's format, to be read. It is not redacted."""
        return render_diff(patch, self.read)

    def patch_file(self, patch: Patch) -> bytes:
        """The patch for `git apply` in the user's workspace. It shows neither a key nor a marker."""
        # Inside a repository, git takes the paths from its top, and silently skips those that lie elsewhere.
        folders = (self.origin, *self.origin.parents)
        top = next((folder for folder in folders if os.path.exists(folder / ".git")), self.origin)
        moved = tuple(
            replace(each, path=(self.origin / each.path).relative_to(top).as_posix()) for each in patch
        )
        return render_diff(moved, self.read, self.site.keys).encode(errors="surrogateescape")

    async def run(
        self,
        command: str,
        *,
        timeout: float = 120,
        network: bool = False,
        env: Mapping[str, str] | None = None,
        read: Iterable[Path] = (),
    ) -> Command:
        """Run a command that can write nothing. It sees a copy, so this holds with no sandbox too."""
        copy = await self.copy_of(await self.snapshot(), secrets.token_hex(), writable=False)
        try:
            return await copy.run(command, timeout=timeout, network=network, env=env, read=read)
        finally:
            await copy.discard()

    async def fork(self, key: str) -> "PrivateCopy":
        """A clean copy. Its base is this workspace as it was when the key was first used in this run."""
        return await self.copy_of(await self.exclusively(lambda: self._base_for(key)), f"fork/{key}")

    async def snapshot(self) -> Snapshot:
        return await self.exclusively(self._snapshot)

    async def copy_of(
        self, base: Snapshot, key: str, patch: Patch = (), writable: bool = True
    ) -> "PrivateCopy":
        copy = PrivateCopy(self.site, self._name_for(key), base, writable)
        await copy.restore(patch)
        return copy

    async def exclusively(self, work: Callable[[], T]) -> T:
        """Do blocking work off the event loop, while no other such work sees these files half changed."""

        def guarded() -> T:
            with self._busy, writing(self.root):
                return work()

        return await asyncio.to_thread(guarded)

    def _name_for(self, key: str) -> str:
        return blob_name(os.fsencode(f"{self.name}/{key}"))[:16]

    def _base_for(self, key: str) -> Snapshot:
        blobs, pointer = self.site.blobs, f"base/{self._name_for(key)}"
        if name := blobs.find(pointer):
            return Snapshot.load(blobs.get(name.decode()))
        base = self._snapshot()
        content = base.dump()
        blobs.put({blob_name(content): content, pointer: blob_name(content).encode()})
        return base

    def _survey(self) -> Scanner:
        tracked, submodules = read_index(self.root) if self.site.bounds.repository else ([], [])
        return Scanner(self.root, self.site.bounds, tracked, submodules)

    def _snapshot(self) -> Snapshot:
        listing = self._survey().listing()
        files, large = self._tree.read(listing)
        empty = set(listing.folders) - folders_of(files)
        borrowed = {*listing.borrowed, *large}
        borrowed |= {
            each for each in self.site.environment.borrowed_by_setting(files) if not within(each, borrowed)
        }
        return Snapshot(files, frozenset(empty), frozenset(borrowed))


class PrivateCopy(Workspace):
    """A copy of `base` in the run's folder. `landed` holds the keys of the landings that it has received.

    `dropped` holds the changes that its latest snapshot left out.
    """

    def __init__(self, site: WorkspaceContext, name: str, base: Snapshot, writable: bool) -> None:
        self._folder = site.copies / name
        self._view = SandboxView(self._folder, base, site.bounds, site.environment, site.spares, writable)
        super().__init__(self._view.root, site, name)
        self.base = base
        self.landed: set[str] = set()
        self.dropped: tuple[Dropped, ...] = ()
        self._ever_dropped: set[Dropped] = set()
        self._markers = MarkerGuard(self.root, base.files, site.blobs, site.keys)

    def resolve(self, path: str, *, write: bool = False) -> Path:
        """What the copy borrows resolves into the origin, and only for reading."""
        holder, inner = self.site.bounds.locate(path, self.root, self.base.borrowed, self.base.files)
        if write and holder != self.root:
            raise ToolError(f"{path} is read-only: it is a dependency, a submodule or a very large file.")
        if write and inner and (why := self._read_only.reason(inner)):
            raise ToolError(f"{path} is read-only: {why}. Only a person may change it.")
        if write and inner and inner not in self.base.files and not self._survey().would_list(inner):
            raise ToolError(f"{path} is ignored, so it would never reach the workspace. Choose another path.")
        return holder / inner

    async def run(
        self,
        command: str,
        *,
        timeout: float = 120,
        network: bool = False,
        env: Mapping[str, str] | None = None,
        read: Iterable[Path] = (),
    ) -> Command:
        """Run a command in the sandbox. `read` names further folders that it may read, such as a skill's."""
        sandbox = await asyncio.to_thread(choose_sandbox, self.site.sandbox)
        cell = await self.exclusively(lambda: self._view.prepare(sandbox.moves_folders, read))
        ran = await run_confined(sandbox, cell, command, timeout, network, env or {})
        # Here, before any tool, check or graph cuts it.
        return replace(ran, output=self.site.keys.redact(ran.output))

    async def changes(self) -> Patch:
        """How it differs from its base. The new contents are on disk when this returns."""
        return await self.changes_since(self)

    async def changes_since(self, other: "PrivateCopy") -> Patch:
        """How it differs from another copy's base."""
        return compare(other.base.files, (await self.snapshot()).files)

    def all_dropped(self, noted: Iterable[Dropped], patch: Patch) -> tuple[Dropped, ...]:
        """`dropped`, and those of `noted` that were lost elsewhere: in another copy, or before a resume."""
        kept = {change.path for change in patch}
        lost = (each for each in noted if each not in self._ever_dropped and each.path not in kept)
        return sorted_dropped([*self.dropped, *lost])

    def base_contains(self, patch: Patch) -> bool:
        """Whether its base holds these changes."""
        return all(self.base.files.get(change.path) == change.after for change in patch)

    async def restore(self, patch: Patch) -> None:
        """Make it the base and the patch, and nothing else."""
        if refused := self.refused(patch):
            raise FleetError(f"A patch may not change {refused}: it is protected or outside the workspace.")
        await self.exclusively(lambda: self._restore(patch))

    async def sibling(self, key: str, patch: Patch) -> "PrivateCopy":
        """Another copy of the same base, with `patch`."""
        return await self.copy_of(self.base, f"twin/{key}", patch)

    async def discard(self) -> None:
        """Give up its files. Its base and its patches stay in the store."""
        await self.exclusively(self._discard)

    def refused(self, patch: Patch) -> str | None:
        """The first path in a patch that no patch may hold, quoted."""
        return next((repr(change.path) for change in patch if self._refusal(change)), None)

    def _refusal(self, change: FileChange) -> str | None:
        """Why no patch may hold a change, or None."""
        if not self.site.bounds.allows_in_patch(change.path):
            return PROTECTED
        if within(change.path, self.base.borrowed):
            return BORROWED
        is_link = any(state and state.mode == "link" for state in (change.before, change.after))
        return self._read_only.reason(change.path, is_link)

    @functools.cached_property
    def _read_only(self) -> ReadOnlyPaths:
        links = {path: state.blob for path, state in self.base.files.items() if state.mode == "link"}
        targets = map(os.fsdecode, self.site.blobs.each(list(links.values())))
        return ReadOnlyPaths(self.site.bounds, dict(zip(links, targets, strict=True)))

    def _discard(self) -> None:
        self.site.spares.keep(self._tree, self.base)
        remove(self._folder)

    def _restore(self, patch: Patch) -> None:
        self.root.parent.mkdir(parents=True, exist_ok=True)
        self._folder.chmod(0o700)
        if not os.path.lexists(self.root):
            self._tree = self.site.spares.take(self.root) or self._tree
        self.root.mkdir(exist_ok=True)
        self.root.chmod(0o755)
        files, changed = patched(self.base.files, patch), {change.path for change in patch}
        self._tree.lay_out(self._survey().listing(), files, self.base.folders, changed)
        self._view.reset()
        self.dropped, self._ever_dropped = (), set()
        self._markers.start_from(patch)
        self.landed.clear()
        self.caught_up.clear()

    def _survey(self) -> Scanner:
        return Scanner(self.root, self.site.bounds, self.base.files, self.base.borrowed)

    def _snapshot(self) -> Snapshot:
        listing = self._survey().listing()
        files, large = self._tree.read(listing)
        if large:
            raise Stop(
                Reason.LIMIT, f"{large[0]} is over {LARGEST_FILE >> 20} MB, the limit for a changed file."
            )
        if listing.unreadable:
            # Otherwise a file that a command locked would pass for deleted.
            raise Stop(Reason.AGENT_ERROR, f"{listing.unreadable[0] or 'The workspace'} was left unreadable.")
        files, marked = self._markers.repair(files)
        patch = compare(self.base.files, files)
        refused = {each.path: why for each in patch if (why := self._refusal(each))}
        built = dict.fromkeys(build_products(patch, self.root, self.read), BUILD_PRODUCT)
        refused = with_collisions(patch, built | marked | refused)
        beside = find_dropped(
            self.root, self._folder, self.base, listing, self._tree.touched(files), self.site.bounds
        )
        self.dropped = sorted_dropped([*(Dropped(*each) for each in refused.items()), *beside])
        self._ever_dropped.update(self.dropped)
        folders = set(listing.folders) - folders_of(files)
        if refused:
            files = patched(self.base.files, tuple(each for each in patch if each.path not in refused))
            folders = {folder for folder in folders if not within(folder, files)}
        return Snapshot(files, frozenset(folders), self.base.borrowed)
