"""Building the request for an attempt, and sending the files that it needs."""

import asyncio
from collections.abc import Callable, Iterable
from dataclasses import replace

from fleet.distributed.codec import VARIABLE
from fleet.distributed.collecting import is_another_parts
from fleet.distributed.messages import AttemptRequest, WorkspaceSpec, blobs_written_by
from fleet.distributed.mirror import BlobMirror, Pack
from fleet.distributed.shares import Share
from fleet.distributed.storage import ContentStore
from fleet.loop.scope import Scope
from fleet.store import keys
from fleet.store.serialization import dump
from fleet.types.agent import Agent
from fleet.types.work import Task
from fleet.workspace import PrivateCopy
from fleet.workspace.paths import below
from fleet.workspace.tree import Snapshot, compare

NOTHING = Snapshot({}, frozenset(), frozenset())


class RequestBuilder:
    """Builds the requests of one run. It sends the first snapshot whole, and then only what differs."""

    def __init__(self, store: ContentStore, mirror: BlobMirror, notify: Callable[[str], None]) -> None:
        self._store, self._mirror, self._notify = store, mirror, notify
        self._first: tuple[Snapshot, str] | None = None
        self._sending = asyncio.Lock()

    async def build(
        self, agent: Agent, task: Task, scope: Scope, copy: PrivateCopy | None, shares: Iterable[Share]
    ) -> AttemptRequest:
        run, step, files = scope.run, scope.step, await self._files(agent, scope, copy)
        calls = (each for each in step.at(keys.EXTERNAL_CALLS).entries() if not is_another_parts(each, scope))
        entries = (*step.entries(), *step.at(keys.MCP_SERVERS).entries(), *calls)
        blobs = {change.after.blob for change in (*files.changes, *task.kept) if change.after}
        return AttemptRequest(
            run=run.id,
            key=step.key,
            part=scope.part,
            payers=scope.payers,
            task=task,
            files=files,
            packs=await self._mirror.send(blobs | blobs_written_by(entry.value for entry in entries)),
            entries=entries,
            actions=tuple(run.actions.get(scope.part, ())),
            decisions=run.decisions.made(),
            shares=tuple(shares),
            active_seconds=run.ledger.active_seconds,
            options=run.request.without_work(),
        )

    async def _files(self, agent: Agent, scope: Scope, copy: PrivateCopy | None) -> WorkspaceSpec:
        workspace, base, first, stored = scope.workspace, NOTHING, NOTHING, None
        if copy or agent.grants or agent.checks:
            base = await self._sendable(copy.base if copy else await workspace.snapshot())
            first, stored = await self._send_first(base)
        bounds = workspace.context.bounds
        return WorkspaceSpec(
            first=stored,
            changes=compare(first.files, base.files),
            rest=replace(base, files={}).dump().decode(),
            writable=copy is not None,
            repository=bounds.repository is not None,
            fenced=tuple(filter(None, (below(place, bounds.origin) for place in bounds.places))),
            test=workspace.test_command,
        )

    async def _sendable(self, base: Snapshot) -> Snapshot:
        """Return the snapshot without the files that would expose a key, and say what stays behind."""
        if names := ", ".join(sorted(base.borrowed)[:5]):
            self._notify(f"Installed, ignored or very large, so not sent to workers: {names}.")
        exposing = await self._mirror.exposing_keys({state.blob for state in base.files.values()})
        withheld = {path for path, state in base.files.items() if state.blob in exposing}
        if names := ", ".join(sorted(withheld)[:5]):
            self._notify(f"Holding a key, so not sent to workers unless {VARIABLE} is set: {names}.")
        files = {path: state for path, state in base.files.items() if path not in withheld}
        return replace(base, files=files, borrowed=base.borrowed | withheld)

    async def _send_first(self, base: Snapshot) -> tuple[Snapshot, str]:
        async with self._sending:
            if self._first is None:
                packs = await self._mirror.send({state.blob for state in base.files.values()})
                value = base.dump().decode(), dump(list[Pack], sorted(packs, key=lambda pack: pack.pieces))
                self._first = base, (await self._store.encode(value, inline=False)).decode()
            return self._first
