"""Offering a job on the queue until a worker has seen it through, and saying so when none does."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import AsyncIterator, Callable, Coroutine, Iterator
from datetime import timedelta
from typing import Any, TypeVar

from temporalio.client import WorkflowFailureError
from temporalio.service import RPCError

from fleet.contracts.errors import FleetError, Reason, Stop
from fleet.store.steps import dump
from fleet.temporal.door import Call, Door, open_door
from fleet.temporal.line import Lost
from fleet.temporal.queue import Job, Queue
from fleet.temporal.terms import Terms

T = TypeVar("T")

MOST_LOSSES = 5
QUIET_SECONDS = 5
LONGEST_PAUSE = 4


@contextlib.asynccontextmanager
async def dispatching(
    queue: Queue, listen: str | None, wait: float, terms: Terms, notify: Callable[[str], None]
) -> AsyncIterator["Dispatcher"]:
    async with open_door(listen, queue.address, dump(Terms, terms)) as door:
        yield Dispatcher(queue, door, wait, notify)


class Dispatcher:
    """It gives up once a job has waited for `wait` seconds in which no worker held any of its jobs."""

    def __init__(self, queue: Queue, door: Door, wait: float, notify: Callable[[str], None]) -> None:
        self._queue, self._door, self._wait, self._notify = queue, door, wait, notify
        self._held = 0
        self._last_held = 0.0
        self._told: set[str] = set()
        self._refusal = ""

    def say_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._notify(text)

    async def hand_over(self, agent: str, label: str, serve: Callable[[Call], Coroutine[Any, Any, T]]) -> T:
        """`serve` speaks with the worker that takes the job. If that is lost, it begins with another."""
        since, pause, losses = time.monotonic(), 0.1, 0
        while True:
            try:
                async with self._offer(agent, label, since) as call:
                    if call:
                        return await self._attend(call, serve)
            except Lost as lost:
                if (losses := losses + 1) == MOST_LOSSES:
                    raise Stop(
                        Reason.REMOTE_ERROR, f"Its worker was lost {losses} times, last {lost}."
                    ) from None
                self._notify(f"Lost the worker {lost}. {label} goes on with another.")
                continue
            await asyncio.sleep(pause := min(2 * pause, LONGEST_PAUSE))

    async def _attend(self, call: Call, serve: Callable[[Call], Coroutine[Any, Any, T]]) -> T:
        self._held += 1
        try:
            return await call.line.carry(serve(call))
        except Lost:
            raise Lost(call.worker) from None
        finally:
            self._held -= 1
            self._last_held = time.monotonic()

    @contextlib.asynccontextmanager
    async def _offer(self, agent: str, label: str, since: float) -> AsyncIterator[Call | None]:
        """The worker that took the job, or None if the one that drew its ticket did not."""
        with self._door.expecting(agent) as (ticket, call):
            name = f"fleet/{label[:200]}/{secrets.token_hex(4)}"
            with self._reporting():
                handle = await self._queue.client.start_workflow(
                    Job.run, ticket, id=name, task_queue=self._queue.name
                )
            ended = asyncio.create_task(handle.result())
            either: list[asyncio.Future[Any]] = [call, ended]
            try:
                while not (call.done() or ended.done()):
                    self._require_hope(since)
                    await asyncio.wait(either, timeout=1, return_when=asyncio.FIRST_COMPLETED)
                if not call.done():
                    # A workflow fails if its worker died before it called.
                    with self._reporting(), contextlib.suppress(WorkflowFailureError):
                        if refusal := ended.result():
                            self._refusal = refusal
                            self.say_once(refusal)
                yield call.result() if call.done() else None
            except BaseException:
                with contextlib.suppress(RPCError):
                    await handle.terminate(reason="withdrawn", rpc_timeout=timedelta(seconds=2))
                raise
            finally:
                ended.cancel()
                await asyncio.gather(ended, return_exceptions=True)

    def _require_hope(self, since: float) -> None:
        quiet = 0 if self._held else time.monotonic() - max(since, self._last_held)
        advice = "Start one with `fleet worker`, in a home with the same agents/."
        if quiet > self._wait:
            raise FleetError(
                f"No worker has taken work from {self._queue} for {self._wait:g} seconds (--wait). "
                f"{self._refusal or advice}"
            )
        if quiet > QUIET_SECONDS:
            self.say_once(f"Waiting for a worker on {self._queue}. {advice}")

    @contextlib.contextmanager
    def _reporting(self) -> Iterator[None]:
        try:
            yield
        except RPCError as error:
            raise FleetError(f"Temporal failed on {self._queue}: {error.message.rstrip('.')}.") from None
