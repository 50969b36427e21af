"""A worker's messages about the job that it holds. Each is a signal, so it is durable when it is sent."""

import asyncio
from typing import Literal

from temporalio import activity

from fleet.distributed.queue import TaskQueue
from fleet.distributed.storage import ContentStore
from fleet.distributed.workflows import REPORT, Note
from fleet.store.events import Event
from fleet.store.secrets import Secrets
from fleet.types.messages import Json

EVENT_SECONDS = 2


class Reporter:
    """Reports on the current activity's job. `earlier` holds the steps that lost workers finished."""

    def __init__(self, queue: TaskQueue, store: ContentStore, secrets: Secrets) -> None:
        self._queue, self.store, self._secrets, self._info = queue, store, secrets, activity.info()
        self.job = str(self._info.workflow_id)
        self._sender = int(self._info.activity_id), self._info.attempt
        self._events: list[Event] = []
        self._sending, self._current_step = asyncio.Lock(), "starting"
        self.earlier: list[Json] = []
        self.has_begun = False

    async def read_request(self) -> Json:
        self._history = self._queue.messages(self.job)
        request: Json = await self.store.decode((await anext(self._history))[2])
        return request

    async def take(self, worker: str) -> bool:
        """Take the job over, and read what was done before. Return whether it already has a result."""
        await self._signal(Note("took", worker, self._sender), b"")
        activity.heartbeat()
        if self._sender == (1, 1):  # The first try of all has nothing to read.
            return False
        async for _, note, content in self._history:
            if note.kind == "result" or note.sender == self._sender:
                break
            if note.kind == "progress" and "step" in (message := await self.store.decode(content)):
                self.earlier.append(message["step"])
        return note.kind == "result"

    def watch(self, event: Event) -> None:
        """Keep an event for the next message. Of a reply that is streaming, only the latest counts."""
        self._events = [*(each for each in self._events if each.kind != "writing"), event]

    async def send_events(self) -> None:
        """Until cancelled, send the events that no step has taken along."""
        while True:
            await asyncio.sleep(EVENT_SECONDS)
            if self._events:
                await self._send("progress", {})

    async def step(self, key: str, step: Json) -> None:
        self.has_begun, self._current_step = True, f"after {key}"
        await self._send("progress", {"step": step})

    async def require_held(self) -> None:
        """Raise if the job has gone to another worker.

        Unlike the SDK's, this heartbeat is not throttled, and Temporal refuses it once it has given this try
        up. So if it passes, any later try will read all that was sent before it.
        """
        await self._queue.client.get_async_activity_handle(task_token=self._info.task_token).heartbeat()

    async def result(self, result: Json) -> None:
        self._current_step = "finished"
        await self._send("result", result)

    async def _send(self, kind: Literal["progress", "result"], message: Json) -> None:
        async with self._sending:
            events, self._events = [(each.kind, each.data) for each in self._events], []
            content = await self.store.encode(self._secrets.redact_json({**message, "events": events}))
            await self._signal(Note(kind, self._current_step, self._sender), content)

    async def _signal(self, note: Note, content: bytes) -> None:
        handle = self._queue.client.get_workflow_handle(self.job, run_id=self._info.workflow_run_id)
        await handle.signal(REPORT, args=[note, content])
