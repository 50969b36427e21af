"""The user's workspace, and the private copies of it on which agents work."""

import asyncio
import functools
import os
import secrets
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import TYPE_CHECKING, TypeVar

from fleet.store.disk import writing
from fleet.store.journal import Journal
from fleet.store.secrets import Secrets
from fleet.types.agent import Network
from fleet.types.errors import FleetError, Reason, Stop, ToolError
from fleet.types.home import SandboxChoice
from fleet.types.project import Project
from fleet.types.work import Command, Dropped, FileChange, FileState, Patch
from fleet.workspace.blobs import BlobStore, blob_name
from fleet.workspace.bounds import Bounds
from fleet.workspace.build_products import BUILD_PRODUCT, build_products
from fleet.workspace.copy_pool import CopyPool
from fleet.workspace.diff import patch_file, render_diff
from fleet.workspace.dropped import BORROWED, PROTECTED, find_dropped, sorted_dropped, with_collisions
from fleet.workspace.environment import Environment
from fleet.workspace.listing import Scanner
from fleet.workspace.markers import MarkerGuard
from fleet.workspace.paths import folders_of, within
from fleet.workspace.read_only import ReadOnlyPaths
from fleet.workspace.repository import read_index
from fleet.workspace.sandbox.policy import SandboxPolicy
from fleet.workspace.sandbox_view import SandboxView
from fleet.workspace.tree import LARGEST_FILE, Snapshot, Tree, compare, patched, remove

if TYPE_CHECKING:
    from fleet.workspace.sandbox.backends import SandboxBackend

T = TypeVar("T")


@dataclass(frozen=True, eq=False)
class WorkspaceContext:
    """The settings and services that a workspace shares with all its copies."""

    bounds: Bounds
    blobs: BlobStore
    copies: Path
    pool: CopyPool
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
    """Return the workspace at `root`. Nothing is read or written yet.

    `store` is the run's folder, where blobs and copies live. `project` is given when `root` is the user's own
    project, and not a fixture. Agents may read the `read_only` files but not change them. `keys` are the
    secrets that agents see as redaction markers.
    """
    if not root.is_dir():
        raise FleetError(f"The workspace {root} is not a folder. Make it, or name another with --workspace.")
    root, store = root.resolve(), store.resolve()
    blobs, copies = BlobStore(store / "blobs.db"), store / "copies"
    own = (store,) if root in store.parents else ()
    bounds = Bounds(root, protected + own, read_only)
    environment = Environment(bounds, copies, project)
    keys = Secrets() if keys is None else keys
    context = WorkspaceContext(bounds, blobs, copies, CopyPool(copies, blobs), sandbox, environment, keys)
    return Workspace(root, context)


class Workspace:
    """A folder of files that agents work on: the user's own, or a `PrivateCopy` of it.

    `root` is where its files really are, and `origin` is the user's workspace. `caught_up` counts, for each
    journal, the landings that this workspace has received or that are not for it.
    """

    def __init__(self, root: Path, context: WorkspaceContext, name: str = "") -> None:
        self.root = root
        self.origin = context.bounds.origin
        self.context = context
        self.name = name
        self.landing = asyncio.Lock()
        self.caught_up: Counter[Journal] = Counter()
        self._tree = Tree(root, context.blobs)
        self._busy = threading.Lock()

    @property
    def test_command(self) -> str | None:
        """The command that `project.test` or `--test` names."""
        return self.context.environment.project.test

    def resolve(self, path: str, *, write: bool = False) -> Path:
        """Return where a path leads, with links resolved. Raises `ToolError` if outside or protected."""
        holder, inner = self.context.bounds.locate(path, self.root)
        return holder / inner

    def files(self) -> list[str]:
        return sorted(self._scanner().listing().files)

    def read(self, state: FileState) -> bytes:
        return self.context.blobs.get(state.blob)

    def diff(self, patch: Patch) -> str:
        """Return the patch in git's format, for reading. It is not redacted."""
        return render_diff(patch, self.read)

    def patch_file(self, patch: Patch) -> bytes:
        """Return the patch for `git apply` in the user's workspace. It shows neither a key nor a marker."""
        return patch_file(patch, self.origin, self.read, self.context.keys)

    async def run(
        self,
        command: str,
        *,
        timeout: float = 120,
        network: Network = False,
        env: Mapping[str, str] | None = None,
        read: Iterable[Path] = (),
    ) -> Command:
        """Run a command without letting it change anything. It runs in a copy, so this needs no sandbox."""
        copy = await self.copy_of(await self.snapshot(), secrets.token_hex(), writable=False)
        try:
            return await copy.run(command, timeout=timeout, network=network, env=env, read=read)
        finally:
            await copy.discard()

    async def fork(self, key: str) -> "PrivateCopy":
        """Return a clean copy. Its base is this workspace as it was when the run first used `key`."""
        return await self.copy_of(await self.exclusively(lambda: self._base_for(key)), f"fork/{key}")

    def forked_from(self, key: str) -> Snapshot | None:
        """Return this workspace as it was when the run first forked it with `key`, if it ever did."""
        name = self.context.blobs.find(self._base_pointer(key))
        return Snapshot.load(self.context.blobs.get(name.decode())) if name else None

    def innermost_fork(self, keys: Iterable[str]) -> Snapshot | None:
        """Follow the run's forks, and forks of forks, along these keys, and return the last one's base."""
        workspace, base = self, None
        for key in keys:
            if found := workspace.forked_from(key):
                workspace, base = (
                    Workspace(self.root, self.context, workspace._name_for(f"fork/{key}")),
                    found,
                )
        return base

    async def snapshot(self) -> Snapshot:
        return await self.exclusively(self._snapshot)

    async def copy_of(
        self, base: Snapshot, key: str, patch: Patch = (), writable: bool = True
    ) -> "PrivateCopy":
        """Return a copy that holds a snapshot with `patch` applied."""
        copy = PrivateCopy(self.context, self._name_for(key), base, writable)
        await copy.restore(patch)
        return copy

    async def exclusively(self, work: Callable[[], T]) -> T:
        """Run blocking work in a thread, under a lock, so that no other work sees half-changed files."""

        def guarded() -> T:
            with self._busy, writing(self.root):
                return work()

        return await asyncio.to_thread(guarded)

    def _name_for(self, key: str) -> str:
        return blob_name(os.fsencode(f"{self.name}/{key}"))[:16]

    def _base_pointer(self, key: str) -> str:
        return f"base/{self._name_for(key)}"

    def _base_for(self, key: str) -> Snapshot:
        if earlier := self.forked_from(key):
            return earlier
        blobs, pointer = self.context.blobs, self._base_pointer(key)
        base = self._snapshot()
        content = base.dump()
        blobs.put({blob_name(content): content, pointer: blob_name(content).encode()})
        return base

    def _scanner(self) -> Scanner:
        tracked, submodules = read_index(self.root) if self.context.bounds.repository else ([], [])
        return Scanner(self.root, self.context.bounds, tracked, submodules)

    def _snapshot(self) -> Snapshot:
        listing = self._scanner().listing()
        files, large = self._tree.read(listing)
        empty = set(listing.folders) - folders_of(files)
        borrowed = {*listing.borrowed, *large}
        borrowed |= {
            each for each in self.context.environment.borrowed_by_setting(files) if not within(each, borrowed)
        }
        return Snapshot(files, frozenset(empty), frozenset(borrowed))


class PrivateCopy(Workspace):
    """A copy of the snapshot `base`, in the run's folder, in which one attempt or check works.

    Dependencies, submodules and very large files are not copied but *borrowed*: they stay in the origin, and
    can only be read. `landed` holds the keys of the landings that the copy has received. `dropped` holds the
    changes that its latest snapshot left out.
    """

    def __init__(self, context: WorkspaceContext, name: str, base: Snapshot, writable: bool) -> None:
        self._folder = context.copies / name
        self._view = SandboxView(
            self._folder, base, context.bounds, context.environment, context.pool, writable
        )
        super().__init__(self._view.root, context, name)
        self.base = base
        self.landed: set[str] = set()
        self.dropped: tuple[Dropped, ...] = ()
        self._ever_dropped: set[Dropped] = set()
        self._markers = MarkerGuard(self.root, base.files, context.blobs, context.keys)

    def resolve(self, path: str, *, write: bool = False) -> Path:
        """As for a workspace, but a borrowed path resolves into the origin, and only for reading."""
        holder, inner = self.context.bounds.locate(path, self.root, self.base.borrowed, self.base.files)
        if write and holder != self.root:
            raise ToolError(f"{path} is read-only: it is a dependency, a submodule or a very large file.")
        if write and inner and (why := self._read_only.reason(inner)):
            raise ToolError(f"{path} is read-only: {why}. Only a person may change it.")
        if write and inner and inner not in self.base.files and not self._scanner().would_list(inner):
            raise ToolError(f"{path} is ignored, so it would never reach the workspace. Choose another path.")
        return holder / inner

    async def run(
        self,
        command: str,
        *,
        timeout: float = 120,
        network: Network = False,
        env: Mapping[str, str] | None = None,
        read: Iterable[Path] = (),
    ) -> Command:
        """Run a command in the sandbox. `read` names further folders that it may read, such as a skill's."""
        from fleet.workspace.sandbox.process import run_confined

        sandbox, policy = await self.confinement(network, read)
        ran = await run_confined(sandbox, policy, command, timeout, network, env or {})
        # Redact now, before a tool, check or graph shortens the output and cuts a key in two.
        keys = self.context.keys
        return replace(ran, output=keys.redact(ran.output), refused_hosts=keys.redact_json(ran.refused_hosts))

    async def confinement(
        self, network: Network, read: Iterable[Path] = (), *, project_env: Collection[str] | None = None
    ) -> tuple["SandboxBackend", SandboxPolicy]:
        """Return the sandbox and the policy for one process in this copy. Raises `NoSandbox`."""
        from fleet.workspace.sandbox.backends import choose_sandbox

        sandbox = await asyncio.to_thread(choose_sandbox, self.context.sandbox, network)
        return sandbox, await self.exclusively(
            lambda: self._view.prepare(
                sandbox.can_mount, read, by_host=isinstance(network, tuple), project_env=project_env
            )
        )

    async def changes(self) -> Patch:
        """Return the patch from its base to its files. The new contents are stored when this returns."""
        return await self.changes_since(self)

    async def changes_since(self, other: "PrivateCopy") -> Patch:
        """Return the patch from another copy's base to this copy's files."""
        return compare(other.base.files, (await self.snapshot()).files)

    def all_dropped(self, noted: Iterable[Dropped], patch: Patch) -> tuple[Dropped, ...]:
        """Return `dropped`, plus those of `noted` that were lost in another copy or before a resume."""
        kept = {change.path for change in patch}
        lost = (each for each in noted if each not in self._ever_dropped and each.path not in kept)
        return sorted_dropped([*self.dropped, *lost])

    def base_contains(self, patch: Patch) -> bool:
        """Return whether the base already has these changes."""
        return all(self.base.files.get(change.path) == change.after for change in patch)

    async def restore(self, patch: Patch) -> None:
        """Reset the copy to its base with `patch` applied."""
        if refused := self.refused(patch):
            raise FleetError(f"A patch may not change {refused}: it is protected or outside the workspace.")
        await self.exclusively(lambda: self._restore(patch))

    async def sibling(self, key: str, patch: Patch) -> "PrivateCopy":
        """Return another copy of the same base, with `patch` applied."""
        return await self.copy_of(self.base, f"twin/{key}", patch)

    async def discard(self) -> None:
        """Delete the copy's files. Its base and its patches stay in the store."""
        await self.exclusively(self._discard)

    def refused(self, patch: Patch) -> str | None:
        """Return the first path in a patch that may not be changed, quoted, or None."""
        return next((repr(change.path) for change in patch if self._refusal(change)), None)

    def _refusal(self, change: FileChange) -> str | None:
        """Return why a change is not allowed in a patch, or None."""
        if not self.context.bounds.allows_in_patch(change.path):
            return PROTECTED
        if within(change.path, self.base.borrowed):
            return BORROWED
        is_link = any(state and state.mode == "link" for state in (change.before, change.after))
        return self._read_only.reason(change.path, is_link)

    @functools.cached_property
    def _read_only(self) -> ReadOnlyPaths:
        links = {path: state.blob for path, state in self.base.files.items() if state.mode == "link"}
        targets = map(os.fsdecode, self.context.blobs.each(list(links.values())))
        return ReadOnlyPaths(self.context.bounds, dict(zip(links, targets, strict=True)))

    def _discard(self) -> None:
        self.context.pool.keep(self._tree, self.base)
        remove(self._folder)

    def _restore(self, patch: Patch) -> None:
        self.root.parent.mkdir(parents=True, exist_ok=True)
        self._folder.chmod(0o700)
        if not os.path.lexists(self.root):
            self._tree = self.context.pool.take(self.root) or self._tree
        self.root.mkdir(exist_ok=True)
        self.root.chmod(0o755)
        files, changed = patched(self.base.files, patch), {change.path for change in patch}
        self._tree.lay_out(self._scanner().listing(), files, self.base.folders, changed)
        self._view.reset()
        self.dropped, self._ever_dropped = (), set()
        self._markers.start_from(patch)
        self.landed.clear()
        self.caught_up.clear()

    def _scanner(self) -> Scanner:
        return Scanner(self.root, self.context.bounds, self.base.files, self.base.borrowed)

    def _snapshot(self) -> Snapshot:
        listing = self._scanner().listing()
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
        others = find_dropped(
            self.root, self._folder, self.base, listing, self._tree.touched(files), self.context.bounds
        )
        self.dropped = sorted_dropped([*(Dropped(*each) for each in refused.items()), *others])
        self._ever_dropped.update(self.dropped)
        folders = set(listing.folders) - folders_of(files)
        if refused:
            files = patched(self.base.files, tuple(each for each in patch if each.path not in refused))
            folders = {folder for folder in folders if not within(folder, files)}
        return Snapshot(files, frozenset(folders), self.base.borrowed, self.base.commit)
