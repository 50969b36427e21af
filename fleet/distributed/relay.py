"""A worker's proxies for the blob store, journal, budgets and approvals that the starting command keeps."""

import asyncio
import contextlib
from collections.abc import AsyncIterator, Iterable
from pathlib import Path
from typing import Any

from fleet.distributed.attempt_request import AttemptRequest, blobs_written_by
from fleet.distributed.channel import JobChannel, batches, unpacked
from fleet.loop.tool_output import full_output_path
from fleet.store.approvals import Decision, DecisionStore
from fleet.store.budget import Ledger
from fleet.store.journal import Entry, Journal
from fleet.store.serialization import dump
from fleet.types.errors import Reason, Stop
from fleet.types.messages import Json, Usage
from fleet.workspace.blobs import BlobStore

_NAMES_AT_ONCE = 2000


class BlobMirror:
    """A worker's copy of the run's store. A file crosses the channel once, however many attempts use it."""

    def __init__(self, blobs: BlobStore) -> None:
        self.blobs = blobs
        self._shared: set[str] = set()
        self._fetching = asyncio.Lock()

    async def fetch(self, names: Iterable[str], channel: JobChannel) -> None:
        async with self._fetching:
            missing = list(set(names) - self._shared)
            while missing:
                answer, body = await channel.ask({"get": missing[:_NAMES_AT_ONCE]})
                files = await asyncio.to_thread(unpacked, answer["sizes"], body)
                await asyncio.to_thread(self.blobs.put, files)
                self._shared.update(files)
                del missing[: len(answer["sizes"])]

    async def deliver(self, names: set[str], channel: JobChannel) -> None:
        for sizes, body in batches(self.blobs.each(list(names - self._shared))):
            await channel.ask({"put": sizes}, body)
        self._shared |= names


class RelayedLedger(Ledger):
    """The real ledger is charged as steps arrive. Each of its answers says whether a budget is spent."""

    def __init__(self, channel: JobChannel, spent: str | None) -> None:
        super().__init__({})
        self._channel, self._spent = channel, spent

    def hear(self, answer: Json) -> None:
        self._spent = answer["spent"]

    def require_room(self, payers: Iterable[str]) -> None:
        if self._spent:
            raise Stop(Reason.BUDGET, self._spent)

    @contextlib.asynccontextmanager
    async def admit(self, payers: tuple[str, ...], part: str, agent: str, most: Usage) -> AsyncIterator[None]:
        try:
            self.hear((await self._channel.ask({"admit": agent, "most": dump(Usage, most)}))[0])
            self.require_room(payers)
            yield
        except BaseException:
            self._channel.send({"release": True})
            raise


class RelayedJournal(Journal):
    """A step is finished once it is on the starting command's disk, with the files that it wrote."""

    def __init__(
        self,
        request: AttemptRequest,
        channel: JobChannel,
        mirror: BlobMirror,
        ledger: RelayedLedger,
        folder: Path,
    ) -> None:
        super().__init__(None, request.entries)
        self._channel, self._mirror, self._ledger, self._folder = channel, mirror, ledger, folder

    async def add(self, key: str, kind: str, value: Any, seconds: float = 0.0) -> None:
        await self._mirror.deliver(blobs_written_by([value]), self._channel)
        output = full_output_path(self._folder, key)
        step = dump(Entry, Entry(key, kind, value, seconds=seconds))
        answer, _ = await self._channel.ask({"step": step}, output.read_bytes() if output.is_file() else b"")
        self._ledger.hear(answer)
        await super().add(key, kind, value, seconds)


class RelayedDecisions(DecisionStore):
    """Those made before the attempt was handed over. After a later one it is handed over again."""

    def __init__(self, request: AttemptRequest, folder: Path) -> None:
        super().__init__(folder, request.approved_tools)
        self._made = request.decisions

    def on(self, approval_id: str) -> Decision | None:
        return self._made.get(approval_id)
