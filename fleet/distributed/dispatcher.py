"""Offering a job on the task queue until a worker finishes it, and reporting when no worker takes it."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Callable, Coroutine
from typing import Any, TypeVar

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from fleet.distributed.channel import ChannelClosed
from fleet.distributed.listener import WorkerConnection, WorkerListener, open_listener
from fleet.distributed.queue import Job, TaskQueue, Ticket
from fleet.distributed.requirements import WorkerRequirements
from fleet.store.serialization import dump
from fleet.types.errors import FleetError, Reason, Stop

T = TypeVar("T")

MOST_LOSSES = 5
QUIET_SECONDS = 5
LONGEST_PAUSE = 4
WITHDRAWAL_SECONDS = 2


@contextlib.asynccontextmanager
async def open_dispatcher(
    queue: TaskQueue,
    listen: str | None,
    wait: float,
    terms: WorkerRequirements,
    notify: Callable[[str], None],
) -> AsyncIterator["Dispatcher"]:
    async with open_listener(listen, queue.address, dump(WorkerRequirements, terms)) as listener:
        yield Dispatcher(queue, listener, wait, notify)


class Dispatcher:
    """Hands jobs to workers. It gives up after `wait` seconds in which no worker held any of its jobs."""

    def __init__(
        self, queue: TaskQueue, listener: WorkerListener, wait: float, notify: Callable[[str], None]
    ) -> None:
        self._queue, self._listener, self._wait, self._notify = queue, listener, wait, notify
        self._held = 0
        self._last_held = 0.0
        self._told: set[str] = set()
        self._refusal = ""
        self._has_answered = False
        self._unanswered_since: float | None = None

    def say_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._notify(text)

    async def hand_over(
        self, agent: str, label: str, serve: Callable[[WorkerConnection], Coroutine[Any, Any, T]]
    ) -> T:
        """`serve` speaks with the worker that takes the job. If that is lost, it begins with another."""
        since, pause, losses = time.monotonic(), 0.1, 0
        while True:
            try:
                async with self._offer(agent, label, since) as call:
                    if call:
                        return await self._attend(call, serve)
            except ChannelClosed as lost:
                if (losses := losses + 1) == MOST_LOSSES:
                    raise Stop(
                        Reason.REMOTE_ERROR, f"Its worker was lost {losses} times, last {lost}."
                    ) from None
                self._notify(f"Lost the worker {lost}. {label} goes on with another.")
                continue
            await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE))

    async def _attend(
        self, call: WorkerConnection, serve: Callable[[WorkerConnection], Coroutine[Any, Any, T]]
    ) -> T:
        self._held += 1
        try:
            return await call.channel.carry(serve(call))
        except ChannelClosed:
            raise ChannelClosed(call.worker) from None
        finally:
            self._held -= 1
            self._last_held = time.monotonic()

    @contextlib.asynccontextmanager
    async def _offer(self, agent: str, label: str, since: float) -> AsyncIterator[WorkerConnection | None]:
        """The worker that took the job, or None if its ticket came to nothing."""
        with self._listener.expecting(agent) as (ticket, call):
            name = f"fleet/{label[:200]}/{secrets.token_hex(4)}"
            posted = asyncio.create_task(self._post(ticket, name))
            either: list[asyncio.Future[Any]] = [call, posted]
            try:
                while not (call.done() or posted.done()):
                    self._check_wait_limit(since)
                    await asyncio.wait(either, timeout=1, return_when=asyncio.FIRST_COMPLETED)
                if not call.done() and (refusal := posted.result()):
                    self._refusal = refusal
                    self.say_once(refusal)
                yield call.result() if call.done() else None
            except BaseException:
                with contextlib.suppress(RPCError, TimeoutError):
                    async with asyncio.timeout(WITHDRAWAL_SECONDS):
                        await self._queue.client.get_workflow_handle(name).terminate(reason="withdrawn")
                raise
            finally:
                posted.cancel()
                await asyncio.gather(posted, return_exceptions=True)

    async def _post(self, ticket: Ticket, name: str) -> str:
        """Why the ticket came to nothing, if it did and that is worth saying."""
        queue = self._queue
        self._unanswered_since = self._unanswered_since or time.monotonic()
        try:
            handle = await queue.client.start_workflow(Job.run, ticket, id=name, task_queue=queue.name)
            self._has_answered, self._unanswered_since = True, None
            return await handle.result()
        except WorkflowFailureError:
            return "A worker drew a job and failed before it began. Its log may say why."
        except RPCError as error:
            failure = f"Temporal failed on {queue}: {error.message.rstrip('.')}."
            if not self._has_answered:
                raise FleetError(failure) from None
            # The set-up is right, so this is an outage. It must not cut short what workers hold.
            return failure if self._unanswered_since else ""

    def _check_wait_limit(self, since: float) -> None:
        now = time.monotonic()
        quiet = 0 if self._held else now - max(since, self._last_held)
        advice, outage = "Start one with `fleet worker`, in a home with the same agents/.", ""
        if now - (self._unanswered_since or now) > QUIET_SECONDS:
            self.say_once(outage := f"Temporal does not answer at {self._queue.address}.")
        if quiet > self._wait:
            raise FleetError(
                f"No worker has taken work from {self._queue} for {self._wait:g} seconds (--wait). "
                f"{outage or self._refusal or advice}"
            )
        if quiet > QUIET_SECONDS and self._unanswered_since is None:
            self.say_once(f"Waiting for a worker on {self._queue}. {advice}")
