"""Where content lies between machines: in a shared folder or an S3 bucket, or else in Temporal itself."""

import asyncio
import json
import sys
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from importlib.util import find_spec
from pathlib import Path
from typing import Any, TypeVar

import fsspec
from temporalio.common import WorkflowIDConflictPolicy

from fleet.distributed.queue import JobMissing, TaskQueue, events_of
from fleet.distributed.workflows import CONTENT, LONGEST_WORKFLOW
from fleet.installation import install_command
from fleet.loop.concurrency import run_concurrently
from fleet.store.disk import write_atomically
from fleet.types.errors import FleetError

T = TypeVar("T")

LARGEST_INLINE_BYTES = 16_000
_TRANSFERS_AT_ONCE = 8
# The settings of s3fs that may stand in a home's `.env`, by the variables that AWS's own tools read.
_S3_SETTINGS = {
    "key": "AWS_ACCESS_KEY_ID",
    "secret": "AWS_SECRET_ACCESS_KEY",
    "token": "AWS_SESSION_TOKEN",
    "endpoint_url": "AWS_ENDPOINT_URL",
}


class ContentStore(ABC):
    """Keeps contents in pieces, each named by its hash. Small files are packed up to `pack_bytes`."""

    piece_bytes, pack_bytes = sys.maxsize, 0

    def __init__(self, queue: TaskQueue, url: str = "") -> None:
        self._queue, self.codec, self.url = queue, queue.codec, url
        self._transfers = asyncio.Semaphore(_TRANSFERS_AT_ONCE)

    async def put(self, content: bytes) -> tuple[str, ...]:
        """Store a content durably, and return the names of its pieces."""
        starts = range(0, len(content), self.piece_bytes)
        return tuple(await run_concurrently(self._put(content[at : at + self.piece_bytes]) for at in starts))

    async def get(self, pieces: Sequence[str]) -> bytes:
        return b"".join(await run_concurrently(map(self._get, pieces)))

    async def encode(self, value: Any, *, inline: bool = True) -> bytes:
        """Return a short message that holds a JSON value, or says where it is stored."""
        message = json.dumps({"value": value}).encode()
        if inline and len(message) <= LARGEST_INLINE_BYTES:
            return message
        return json.dumps({"stored": await self.put(message)}).encode()

    async def decode(self, message: bytes | str) -> Any:
        found = json.loads(message)
        return (json.loads(await self.get(found["stored"])) if "stored" in found else found)["value"]

    async def _put(self, piece: bytes) -> str:
        async with self._transfers:
            await self._write(name := await asyncio.to_thread(self.codec.name_of, piece), piece)
        return name

    async def _get(self, name: str) -> bytes:
        async with self._transfers:
            piece = await self._read(name)
        if piece is None or await asyncio.to_thread(self.codec.name_of, piece) != name:
            raise FleetError(
                f"The content {name} is missing or damaged in {self.url or 'Temporal'}. "
                "Check --store, delete that content if it is there, and resume."
            )
        return piece

    @abstractmethod
    async def _write(self, name: str, piece: bytes) -> None: ...

    @abstractmethod
    async def _read(self, name: str) -> bytes | None: ...


class HistoryStore(ContentStore):
    """Keeps each piece in a workflow of its own, below the 512 KiB at which Temporal warns of a payload."""

    piece_bytes = pack_bytes = 500_000

    async def _write(self, name: str, piece: bytes) -> None:
        await self._queue.client.start_workflow(
            CONTENT,
            piece,
            id=f"fleet/content/{name}",
            task_queue=self._queue.name,
            id_conflict_policy=WorkflowIDConflictPolicy.USE_EXISTING,
            execution_timeout=LONGEST_WORKFLOW,
        )

    async def _read(self, name: str) -> bytes | None:
        client = self._queue.client
        try:
            first = await anext(events_of(client.get_workflow_handle(f"fleet/content/{name}")))
        except JobMissing:
            return None
        [piece] = await self.codec.decode(first.workflow_execution_started_event_attributes.input.payloads)
        return piece.data


class FileStore(ContentStore):
    """Keeps each content as one file, in a folder or a bucket, unless it is there already."""

    def __init__(self, queue: TaskQueue, url: str, env: Mapping[str, str]) -> None:
        super().__init__(queue, url)
        self._is_bucket = url.startswith("s3://")
        if self._is_bucket and not find_spec("s3fs"):
            raise FleetError(f"A store on S3 needs an extra: {install_command('s3')}")
        settings = {key: env[name] for key, name in _S3_SETTINGS.items() if self._is_bucket and env.get(name)}
        self._files = fsspec.filesystem("s3" if self._is_bucket else "file", **settings)

    async def _write(self, name: str, piece: bytes) -> None:
        def write(path: str) -> None:
            if self._files.isfile(path):
                return
            if self._is_bucket:
                self._files.pipe_file(path, self.codec.encrypt(piece))
            else:  # Unlike a bucket, a folder would show a half-written file.
                write_atomically(Path(path), self.codec.encrypt(piece))

        await self._use(name, write)

    async def _read(self, name: str) -> bytes | None:
        return await self._use(name, lambda path: self.codec.decrypt(self._files.cat_file(path)))

    async def _use(self, name: str, work: Callable[[str], T]) -> T:
        try:
            return await asyncio.to_thread(work, f"{self.url}/{name[:2]}/{name}")
        except Exception as error:  # S3's client has errors of its own, besides OSError.
            raise FleetError(f"Cannot use the store {self.url} (--store): {error}") from None


def open_store(queue: TaskQueue, url: str, env: Mapping[str, str]) -> ContentStore:
    return FileStore(queue, url, env) if url else HistoryStore(queue)
