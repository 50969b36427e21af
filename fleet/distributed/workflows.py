"""The workflows that Temporal runs. They never open a job's content, so any worker can run them."""

from dataclasses import dataclass
from datetime import timedelta
from typing import Literal

from temporalio import workflow
from temporalio.common import RawValue, RetryPolicy
from temporalio.exceptions import ActivityError, ApplicationError

JOB, ACTIVITY, REPORT, CONTENT = "fleet-work", "work", "report", "fleet-content"
OTHER_RELEASE = "A worker has another release of Fleet. Install the same one on every machine."
MOST_TRIES = 5
LONGEST_TRY = timedelta(days=1)
LONGEST_WORKFLOW = timedelta(days=7)
LONGEST_PAUSE_SECONDS = 8


@dataclass(frozen=True, slots=True)
class JobHeader:
    """What a worker must know before it opens a job. Every release must be able to read it."""

    release: str
    store: str
    heartbeat_seconds: float


@dataclass(frozen=True, slots=True)
class Note:
    """The readable half of a message in a job's history. `text` is a worker's name, a step or a refusal.

    `sender` numbers the activity and its try. Only the highest so far holds the job.
    """

    kind: Literal["request", "took", "progress", "result", "refusal"]
    text: str = ""
    sender: tuple[int, int] = (0, 0)


@workflow.defn(name=JOB, sandboxed=False)
class JobWorkflow:
    """One attempt or trial. Temporal retries it if its worker is lost, and a refusal offers it again."""

    @workflow.run
    async def run(self, header: JobHeader, request: RawValue) -> None:
        pause = 0.1
        while refusal := await self._offer(header):
            workflow.set_current_details(refusal)
            await workflow.sleep(pause := min(2 * pause, LONGEST_PAUSE_SECONDS))

    @workflow.signal(name=REPORT)
    def report(self, note: Note, content: RawValue) -> None:
        """Show the current step. The signal's real job is done by then: it is in the history."""
        workflow.set_current_details(f"`{note.text}`")

    async def _offer(self, header: JobHeader) -> str:
        """Return why a worker refused the job, or nothing once one has finished it."""
        try:
            refusal: str = await workflow.execute_activity(
                ACTIVITY,
                header,
                start_to_close_timeout=LONGEST_TRY,
                heartbeat_timeout=timedelta(seconds=header.heartbeat_seconds),
                retry_policy=RetryPolicy(
                    maximum_attempts=MOST_TRIES, non_retryable_error_types=["NotFoundError"]
                ),
            )
        except ActivityError as error:
            if isinstance(error.cause, ApplicationError) and error.cause.type == "NotFoundError":
                return OTHER_RELEASE
            raise
        return refusal


@workflow.defn(name=CONTENT, sandboxed=False)
class ContentWorkflow:
    """A piece of content, kept as a workflow's input when there is no store."""

    @workflow.run
    async def run(self, piece: RawValue) -> None:
        """End at once, so that the namespace's retention deletes the piece."""


@workflow.defn(name="fleet-job", sandboxed=False)
class TicketWorkflow:
    """The job of a starting command that expects a worker to connect to it."""

    @workflow.run
    async def run(self, ticket: RawValue) -> str:
        return OTHER_RELEASE
