"""Starting jobs and following them, and reporting when no worker takes them."""

import asyncio
import contextlib
import secrets
import time
from collections.abc import Awaitable, Callable, Coroutine
from datetime import timedelta
from importlib.metadata import version
from typing import Any, TypeVar

from temporalio.api.enums.v1 import PendingActivityState
from temporalio.api.workflowservice.v1 import DescribeWorkflowExecutionResponse
from temporalio.common import WorkflowIDReusePolicy
from temporalio.exceptions import WorkflowAlreadyStartedError
from temporalio.service import RPCError

from fleet.distributed.queue import TaskQueue, unless_missing
from fleet.distributed.requirements import WorkerRequirements
from fleet.distributed.storage import ContentStore
from fleet.distributed.workflows import JOB, LONGEST_WORKFLOW, JobHeader
from fleet.store.approvals import digest
from fleet.store.secrets import Secrets
from fleet.store.serialization import dump
from fleet.types.errors import FleetError
from fleet.types.messages import Json

T = TypeVar("T")

QUIET_SECONDS = 5
ANSWER_SECONDS = 3
WITHDRAWAL_SECONDS = 5
_LONGEST_NAME = 200


def job_id(name: str, number: int) -> str:
    """Return the id of a step's `number`th workflow."""
    return f"fleet/{name if len(name) <= _LONGEST_NAME else name[:_LONGEST_NAME] + digest(name)}/{number}"


class Dispatcher:
    """Hands jobs to workers. It gives up after `wait` seconds in which no worker held any of its jobs."""

    def __init__(
        self,
        queue: TaskQueue,
        store: ContentStore,
        requirements: WorkerRequirements,
        keys: Secrets,
        notify: Callable[[str], None],
        wait: float,
        heartbeat: float,
    ) -> None:
        self.queue, self.store, self.session = queue, store, secrets.token_hex(4)
        self._requirements, self._keys, self._notify, self._wait = requirements, keys, notify, wait
        self._header = JobHeader(version("fleet-agents"), store.url, heartbeat)
        self._stored_requirements, self._storing = "", asyncio.Lock()
        self._told: set[str] = set()
        self._last_held, self._refusal = 0.0, ""

    def say_once(self, text: str) -> None:
        if text not in self._told:
            self._told.add(text)
            self._notify(text)

    async def store_requirements(self) -> str:
        """Store what a worker must match, once for all jobs, and return the message that says where."""
        async with self._storing:
            if not self._stored_requirements:
                requirements = dump(WorkerRequirements, self._requirements)
                self._stored_requirements = (await self.store.encode(requirements, inline=False)).decode()
        return self._stored_requirements

    async def start(self, job: str, summary: str, agent: str, request: Json) -> None:
        """Start a job's workflow, unless it exists."""
        message = {"session": self.session, "requirements": await self.store_requirements(), "agent": agent}
        content = await self.store.encode({**message, "request": self._keys.redact_json(request)})
        with contextlib.suppress(WorkflowAlreadyStartedError):
            await self.queue.client.start_workflow(
                JOB,
                args=[self._header, content],
                id=job,
                task_queue=self.queue.name,
                id_reuse_policy=WorkflowIDReusePolicy.REJECT_DUPLICATE,
                execution_timeout=LONGEST_WORKFLOW,
                # A lost worker may also hold the workflow's own task, which delays the job's messages.
                task_timeout=timedelta(seconds=min(self._header.heartbeat_seconds, 10)),
                static_summary=summary[:_LONGEST_NAME],
            )

    async def follow(
        self, job: str, progress: Callable[[Json], Awaitable[None]] | None = None, *, again: bool = False
    ) -> Json:
        """Return a job's result, after giving `progress` each of its messages. Raises `JobEnded`.

        If the job is followed `again`, the events and notices of what has already happened are left out.
        """
        known = await self._describe(job) if again else None
        past, worker = known.workflow_execution_info.history_length if known else 0, None
        async for position, note, content in self.queue.messages(job):
            if note.kind == "refusal" and position > past:
                self._refusal = self._keys.redact(note.text)
                self.say_once(self._refusal)
            elif note.kind == "took":
                if worker and note.sender[1] > 1 and position > past:
                    self._notify(f"Lost the worker {worker}. {job} goes on with {note.text}.")
                worker = note.text
            elif note.kind in ("progress", "result"):
                self._last_held = time.monotonic()
                message: Json = self._keys.redact_json(await self.store.decode(content))
                if progress:
                    await progress(message if position > past else {**message, "events": []})
                if note.kind == "result":
                    return {**message, "worker": worker}
        raise AssertionError("The messages end only with an error.")

    async def is_held(self, job: str) -> bool:
        """Whether a worker is working on the job. One that only refuses it sends no heartbeat."""
        found = await self._describe(job)
        return found is not None and any(
            each.state == PendingActivityState.PENDING_ACTIVITY_STATE_STARTED
            and each.HasField("last_heartbeat_time")
            for each in found.pending_activities
        )

    async def terminate(self, job: str) -> None:
        """End a job at once, with or without a worker. Its history takes no step after this."""
        with unless_missing():
            await self.queue.client.get_workflow_handle(job).terminate(reason="withdrawn")

    async def watch(
        self, job: str, work: Coroutine[Any, Any, T], withdraw: Callable[[], Awaitable[Any]]
    ) -> T:
        """Return the result of work on a job. If it fails, is cancelled or waits too long, `withdraw`."""
        task, since = asyncio.create_task(work), time.monotonic()
        try:
            while not (await asyncio.wait([task], timeout=min(self._wait, QUIET_SECONDS)))[0]:
                await self._check_wait_limit(job, since)
            return task.result()
        except BaseException as error:
            task.cancel()
            await asyncio.gather(task, return_exceptions=True)
            with contextlib.suppress(RPCError, TimeoutError, FleetError):
                await asyncio.wait_for(withdraw(), WITHDRAWAL_SECONDS)
            if isinstance(error, RPCError):
                raise FleetError(f"Temporal failed on {self.queue}: {error.message.rstrip('.')}.") from None
            raise

    async def _describe(self, job: str) -> DescribeWorkflowExecutionResponse | None:
        with unless_missing():
            return (await self.queue.client.get_workflow_handle(job).describe()).raw_description
        return None

    async def _check_wait_limit(self, job: str, since: float) -> None:
        advice, outage = "Start one with `fleet worker`, in a home with the same agents/.", ""
        try:
            async with asyncio.timeout(ANSWER_SECONDS):
                # A job that has no workflow yet is still sending its files.
                if await self.is_held(job) or not await self._describe(job):
                    self._last_held = time.monotonic()
        except TimeoutError:
            self.say_once(outage := f"Temporal does not answer at {self.queue.address}.")
        quiet = time.monotonic() - max(since, self._last_held)
        if quiet > self._wait and outage:
            raise FleetError(
                f"Temporal failed on {self.queue}: no answer for {self._wait:g} seconds (--wait)."
            )
        if quiet > self._wait:
            raise FleetError(
                f"No worker has taken work from {self.queue} for {self._wait:g} seconds (--wait). "
                f"{self._refusal or advice}"
            )
        if quiet > QUIET_SECONDS and not outage:
            self.say_once(f"Waiting for a worker on {self.queue}.{'' if self._refusal else ' ' + advice}")
