"""A worker: it takes tickets from the task queue, and connects to the starting command for each job."""

import asyncio
import contextlib
import os
import socket
from collections.abc import Callable, Coroutine
from typing import Any

import aiohttp
from temporalio import activity
from temporalio.worker import Worker

from fleet.distributed.channel import LARGEST_MESSAGE, PING_SECONDS, ChannelClosed, JobChannel
from fleet.distributed.queue import ACTIVITY, HEARTBEAT_SECONDS, Job, TaskQueue, Ticket
from fleet.distributed.requirements import WorkerRequirements
from fleet.distributed.worker_session import WorkerHome, WorkerSession
from fleet.store.serialization import load
from fleet.types.errors import FleetError

KEEP_SECONDS = 120
TIMEOUT = aiohttp.ClientTimeout(sock_connect=10, sock_read=60)


async def run_worker(queue: TaskQueue, folders: WorkerHome, slots: int, say: Callable[[str], None]) -> None:
    """Until cancelled. What is under way then goes on with another worker."""
    async with (
        aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0), timeout=TIMEOUT) as session,
        contextlib.aclosing(JobHandler(folders, session, say)) as handler,
    ):
        worker = Worker(
            queue.client,
            task_queue=queue.name,
            workflows=[Job],
            activities=[handler.take],
            max_concurrent_activities=slots,
            # Otherwise a workflow would wait for the worker that began it, though that may be gone.
            max_cached_workflows=0,
        )
        try:
            async with worker:
                say(f"{handler.name} takes {slots} at a time from {queue}.")
                while True:
                    await asyncio.sleep(KEEP_SECONDS / 4)
                    await handler.tidy()
        except RuntimeError as error:
            raise FleetError(f"Temporal failed on {queue}: {str(error)[:300]}") from None


class JobHandler:
    """The Temporal activity that takes jobs. It keeps a `WorkerSession` for each starting command."""

    def __init__(
        self, folders: WorkerHome, session: aiohttp.ClientSession, say: Callable[[str], None]
    ) -> None:
        self.name = f"{socket.gethostname()}:{os.getpid()}"
        self._folders, self._session, self._say = folders, session, say
        self._worker_sessions: dict[str, WorkerSession] = {}
        self._last_refusal = ""

    @activity.defn(name=ACTIVITY)
    async def take(self, ticket: Ticket) -> str:
        try:
            await _see_through(self._work(ticket))
        except (ChannelClosed, aiohttp.ClientResponseError):
            pass  # The job is over, or its ticket was withdrawn.
        except (aiohttp.ClientError, TimeoutError):
            return self._refuse(f"it cannot reach the starting command at {ticket.url}. See --listen.")
        except FleetError as error:
            return self._refuse(str(error))
        return ""

    async def tidy(self) -> None:
        for pin in list(self._worker_sessions):
            if self._worker_sessions[pin].idle_seconds > KEEP_SECONDS:
                await self._worker_sessions.pop(pin).aclose()

    async def aclose(self) -> None:
        for worker_session in self._worker_sessions.values():
            await worker_session.aclose()

    async def _work(self, ticket: Ticket) -> None:
        proof: dict[str, Any] = {
            "headers": {"Authorization": f"Bearer {ticket.token}"},
            "ssl": aiohttp.Fingerprint(bytes.fromhex(ticket.pin)),
        }
        if ticket.pin not in self._worker_sessions:
            async with self._session.get(f"{ticket.url}/terms", raise_for_status=True, **proof) as response:
                requirements = load(WorkerRequirements, await response.json())
            if ticket.pin not in self._worker_sessions:
                self._worker_sessions[ticket.pin] = WorkerSession(self._folders, requirements, self._say)
        worker_session = self._worker_sessions[ticket.pin]
        worker_session.require_keys(ticket.agent)
        with worker_session.in_use():
            async with self._session.ws_connect(
                f"{ticket.url}/job",
                params={"worker": self.name},
                heartbeat=PING_SECONDS,
                max_msg_size=LARGEST_MESSAGE,
                **proof,
            ) as connection:
                self._say(f"Took {activity.info().workflow_id}")
                channel = JobChannel(connection)
                await channel.carry(worker_session.work(ticket.agent, channel))

    def _refuse(self, reason: str) -> str:
        refusal = f"The worker {self.name} refused the work: {reason}"
        if refusal != self._last_refusal:
            self._say(refusal)
        self._last_refusal = refusal
        return refusal


async def _see_through(work: Coroutine[Any, Any, None]) -> None:
    """Run until the worker stops. Temporal cancels activities after an outage, though the job can go on."""
    tasks = asyncio.create_task(work), asyncio.create_task(activity.wait_for_worker_shutdown())
    try:
        while not any(task.done() for task in tasks):
            with contextlib.suppress(asyncio.CancelledError):
                await asyncio.wait(tasks, timeout=HEARTBEAT_SECONDS / 6, return_when=asyncio.FIRST_COMPLETED)
            if not tasks[0].done():
                activity.heartbeat()
        if tasks[0].done():
            tasks[0].result()
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
