"""A worker: it runs the workflows of a task queue, and makes the attempts and trials that they offer."""

import asyncio
import contextlib
import os
import socket
import traceback
from collections.abc import Callable
from datetime import timedelta
from importlib.metadata import version

from temporalio import activity
from temporalio.client import Client
from temporalio.converter import DataConverter
from temporalio.exceptions import ApplicationError, ApplicationErrorCategory
from temporalio.service import RPCError
from temporalio.worker import Worker

from fleet.distributed.queue import JobEnded, TaskQueue, cause_of, unless_missing
from fleet.distributed.reporter import Reporter
from fleet.distributed.requirements import WorkerRequirements
from fleet.distributed.storage import open_store
from fleet.distributed.worker_session import WorkerHome, WorkerSession
from fleet.distributed.workflows import ACTIVITY, ContentWorkflow, JobHeader, JobWorkflow, TicketWorkflow
from fleet.store.secrets import Secrets
from fleet.store.serialization import load
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json

KEEP_SECONDS = 120
BEATS_PER_TIMEOUT = 6


async def run_worker(handler: "JobHandler", slots: int) -> None:
    """Work until cancelled. What is under way then goes on with another worker."""
    queue, config = handler.queue, handler.queue.client.config()
    # Without the codec, so that a worker with the wrong key cannot stall other workers' workflows.
    config["data_converter"] = DataConverter.default
    try:
        async with (
            contextlib.aclosing(handler),
            Worker(
                Client(**config),
                task_queue=queue.name,
                workflows=[JobWorkflow, ContentWorkflow, TicketWorkflow],
                activities=[handler.take],
                max_concurrent_activities=slots,
                # A workflow waits this long for the worker that ran it last, which may be gone.
                sticky_queue_schedule_to_start_timeout=timedelta(seconds=2),
                max_heartbeat_throttle_interval=timedelta(seconds=0.5),
                # Otherwise a job would go straight back to the worker that refused it.
                disable_eager_activity_execution=True,
            ),
        ):
            handler.say(f"{handler.name} takes {slots} at a time from {queue}.")
            while True:
                await asyncio.sleep(KEEP_SECONDS / 4)
                await handler.aclose(idle_for=KEEP_SECONDS)
    except RuntimeError as error:
        raise FleetError(f"Temporal failed on {queue}: {cause_of(error)}") from None


class JobHandler:
    """The Temporal activity that takes jobs. It keeps a `WorkerSession` for each starting command.

    `store` is where this machine finds a job's store, if that is not where the starting command does.
    """

    def __init__(
        self,
        queue: TaskQueue,
        home: HomeConfig,
        store: str | None,
        setup: str | None,
        say: Callable[[str], None],
    ) -> None:
        self.name, self.queue, self.say = f"{socket.gethostname()}:{os.getpid()}", queue, say
        self._folders, self._env, self._store = WorkerHome(home.path, os.environ, setup), home.env, store
        self._secrets = Secrets.of(home)
        self._sessions: dict[str, WorkerSession] = {}
        self._last_refusal = ""

    @activity.defn(name=ACTIVITY)
    async def take(self, header: JobHeader) -> str:
        """Finish the job, or return why this worker refuses it."""
        beating = asyncio.create_task(_beat(header.heartbeat_seconds / BEATS_PER_TIMEOUT))
        try:
            # Either error means that the job has ended, or has gone to another worker.
            with unless_missing(), contextlib.suppress(JobEnded):
                await self._work(header)
        except FleetError as error:
            refusal = self._secrets.redact(f"The worker {self.name} refused the work: {error}")
            if refusal != self._last_refusal:
                self.say(refusal)
            self._last_refusal = refusal
            return refusal
        except asyncio.CancelledError:
            self.say(f"Left {activity.info().workflow_id}")
            # Temporal offers the job again if it is still wanted, and logs no traceback for a benign error.
            raise ApplicationError("The worker left.", category=ApplicationErrorCategory.BENIGN) from None
        finally:
            beating.cancel()
        return ""

    async def aclose(self, idle_for: float = 0) -> None:
        """Close the sessions that have had no job for this many seconds."""
        for name in list(self._sessions):
            if self._sessions[name].idle_seconds >= idle_for:
                await self._sessions.pop(name).aclose()

    async def _work(self, header: JobHeader) -> None:
        if header.release != (ours := version("fleet-agents")):
            raise FleetError(f"it has Fleet {ours}, and the starting command has {header.release}.")
        store = open_store(self.queue, header.store and (self._store or header.store), self._env)
        reporter = Reporter(self.queue, store, self._secrets)
        job = await reporter.read_request()
        if job["session"] not in self._sessions:
            requirements = load(WorkerRequirements, await store.decode(job["requirements"]))
            if job["session"] not in self._sessions:
                self._sessions[job["session"]] = WorkerSession(self._folders, requirements, self.say)
        session = self._sessions[job["session"]]
        session.require_keys(job["agent"])
        if reason := session.refused.get(reporter.job):
            raise FleetError(reason)
        with session.in_use():
            if not await reporter.take(self.name):
                self.say(f"Took {reporter.job}")
                await reporter.result(await self._make(session, job, reporter))

    async def _make(self, session: WorkerSession, job: Json, reporter: Reporter) -> Json:
        """Return a job's result or its failure. An attempt that fails before its first step is refused."""
        try:
            return {"made": await session.make(job["agent"], job["request"], reporter)}
        except FleetError as error:
            if reporter.has_begun or "case" in job["request"]:
                return {"failed": str(error)}
            session.refused[reporter.job] = str(error)
            raise
        except RPCError:
            raise
        except Exception as error:  # Temporal would keep its text in the history, unredacted and unencrypted.
            self.say(self._secrets.redact(traceback.format_exc()))
            return {"failed": repr(error)}


async def _beat(seconds: float) -> None:
    while True:
        await asyncio.sleep(seconds)
        activity.heartbeat()
