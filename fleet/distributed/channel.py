"""The WebSocket between the starting command and a worker. The worker holds its job while it is open."""

import asyncio
import contextlib
import json
from collections.abc import Coroutine, Iterable, Iterator, Mapping
from typing import Any, TypeVar

from aiohttp import ClientWebSocketResponse, WSMsgType, web

from fleet.types.messages import Json
from fleet.workspace.blobs import blob_name
from fleet.workspace.tree import LARGEST_FILE

T = TypeVar("T")

LARGEST_MESSAGE = 2 * LARGEST_FILE
PING_SECONDS = 30
_BATCH = 8 * 2**20


class ChannelClosed(Exception):
    """The other end has gone."""


class JobChannel:
    """An ordered message channel. Each message is a line of JSON followed by any bytes."""

    def __init__(self, socket: web.WebSocketResponse | ClientWebSocketResponse) -> None:
        self._socket = socket
        self._inbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._outbox: asyncio.Queue[bytes] = asyncio.Queue()
        self._asking = asyncio.Lock()
        self._asked = 0

    async def carry(self, work: Coroutine[Any, Any, T]) -> T:
        """The result of work that uses the channel. If the channel breaks first, the work is cancelled."""
        task = asyncio.create_task(work)
        tasks = task, asyncio.create_task(self._read()), asyncio.create_task(self._write())
        try:
            await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
            if not task.done():
                raise ChannelClosed
            return task.result()
        finally:
            for each in tasks:
                each.cancel()
            await asyncio.gather(*tasks, return_exceptions=True)

    def send(self, message: Json, body: bytes = b"") -> None:
        self._outbox.put_nowait(json.dumps(message).encode() + b"\n" + body)

    async def receive(self) -> tuple[Json, bytes]:
        head, _, body = (await self._inbox.get()).partition(b"\n")
        return json.loads(head), body

    async def ask(self, message: Json, body: bytes = b"") -> tuple[Json, bytes]:
        """The answer. One that was meant for a cancelled question is passed over."""
        async with self._asking:
            self._asked += 1
            self.send({**message, "number": self._asked}, body)
            while (answer := await self.receive())[0]["number"] != self._asked:
                pass
            return answer

    async def _read(self) -> None:
        while (frame := await self._socket.receive()).type is WSMsgType.BINARY:
            self._inbox.put_nowait(frame.data)

    async def _write(self) -> None:
        with contextlib.suppress(ConnectionError):
            while True:
                await self._socket.send_bytes(await self._outbox.get())


def batches(contents: Iterable[bytes]) -> Iterator[tuple[list[int], bytes]]:
    """Files in messages of a modest size: their lengths, and their bytes end to end."""
    sizes, body = [], bytearray()
    for content in contents:
        sizes.append(len(content))
        body += content
        if len(body) > _BATCH:
            yield sizes, bytes(body)
            sizes, body = [], bytearray()
    if sizes:
        yield sizes, bytes(body)


def unpacked(sizes: Iterable[int], body: bytes) -> Mapping[str, bytes]:
    """Each file under its hash, which the receiver works out for itself."""
    files, start = {}, 0
    for size in sizes:
        content = body[start : (start := start + size)]
        files[blob_name(content)] = content
    return files
