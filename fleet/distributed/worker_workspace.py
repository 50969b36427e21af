"""A worker's stand-in for the user's workspace, and the set-up command that installs packages in it."""

import asyncio
import os
from dataclasses import replace
from pathlib import Path

from fleet.distributed.messages import WorkspaceSpec
from fleet.distributed.mirror import BlobMirror, Pack
from fleet.distributed.storage import ContentStore
from fleet.store.secrets import Secrets
from fleet.store.serialization import load
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.work import Patch
from fleet.workspace import PrivateCopy, open_workspace
from fleet.workspace.listing import Listing, Scanner
from fleet.workspace.repository import Repository
from fleet.workspace.sandbox.backends import choose_sandbox
from fleet.workspace.sandbox.policy import SandboxPolicy
from fleet.workspace.sandbox.process import run_confined
from fleet.workspace.tree import Files, Snapshot, Tree, patched, remove

SETUP_SECONDS = 30 * 60
_SHOWN_CHARACTERS = 1000


class WorkerWorkspace:
    """A folder with the bounds of the user's workspace. It is empty, unless a set-up command runs in it."""

    def __init__(
        self, home: HomeConfig, scratch: Path, spec: WorkspaceSpec, store: ContentStore, setup: str | None
    ) -> None:
        self._origin, self._store, self._setup = scratch / "workspace", store, setup
        self._secrets = Secrets.of(home)
        self._origin.mkdir()
        self._workspace = open_workspace(
            self._origin,
            store=scratch / "run",
            protected=(*home.protected, *(self._origin / path for path in spec.fenced)),
            sandbox=home.sandbox,
            project=home.project.for_run(home.env, spec.test),
            keys=self._secrets,
        )
        self._context = self._workspace.context
        repository = Repository(self._origin, self._origin / ".git" / "hooks", ())
        self._context.bounds.repository = repository if spec.repository else None
        self.mirror = BlobMirror(store, self._context.blobs, self._secrets)
        self._first: Files | None = None
        self._installed: frozenset[str] = frozenset()
        self._failure, self._preparing = "", asyncio.Lock()

    async def copy(self, spec: WorkspaceSpec, name: str, kept: Patch) -> PrivateCopy:
        """Return a private copy of an attempt's files, which borrows what the set-up command installed."""
        async with self._preparing:
            if spec.first and self._first is None:
                self._first = await self._prepare(spec.first)
        rest, files = Snapshot.load(spec.rest.encode()), (spec.first and self._first) or {}
        if self._failure and spec.writable:
            raise FleetError(self._failure)
        base = replace(rest, files=patched(files, spec.changes), borrowed=rest.borrowed | self._installed)
        return await self._workspace.copy_of(base, name, kept, writable=spec.writable)

    async def _prepare(self, stored: str) -> Files:
        snapshot, packs = await self._store.decode(stored)
        await self.mirror.receive(load(list[Pack], packs))
        first = Snapshot.load(snapshot.encode())
        if self._setup:
            await self._set_up(self._setup, first)
        return first.files

    async def _set_up(self, command: str, first: Snapshot) -> None:
        """Run the command among the files, with the network and the worker's variables, but not its keys."""
        remove(self._origin)
        self._origin.mkdir()
        tree = Tree(self._origin, self._context.blobs)
        await asyncio.to_thread(tree.lay_out, Listing(), first.files, first.folders, ())
        env = {name: value for name, value in os.environ.items() if self._secrets.redact(value) == value}
        policy = SandboxPolicy((), self._origin, env)
        done = await run_confined(choose_sandbox("none"), policy, command, SETUP_SECONDS, True, {})
        if done.exit_code:
            output = self._secrets.redact(done.output)[-_SHOWN_CHARACTERS:].rstrip()
            lines = f"its --setup command exited {done.exit_code}.", output, "Mend it and restart the worker."
            self._failure = "\n".join(filter(None, lines))
        scanner = Scanner(self._origin, self._context.bounds, first.files, ())
        self._installed = frozenset((await asyncio.to_thread(scanner.listing)).borrowed)
