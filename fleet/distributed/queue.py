"""The connection to Temporal, and reading a job's history through it."""

import contextlib
import re
from collections.abc import AsyncIterator, Iterator, Mapping
from dataclasses import dataclass
from datetime import timedelta

from temporalio.api.enums.v1 import EventType
from temporalio.api.history.v1 import HistoryEvent
from temporalio.api.workflowservice.v1 import DescribeNamespaceRequest
from temporalio.client import Client, WorkflowHandle
from temporalio.converter import DataConverter
from temporalio.envconfig import ClientConfig
from temporalio.runtime import LoggingConfig, Runtime, TelemetryConfig
from temporalio.service import RetryConfig, RPCError, RPCStatusCode

from fleet.distributed.codec import VARIABLE, ContentCodec
from fleet.distributed.workflows import MOST_TRIES, OTHER_RELEASE, Note
from fleet.types.errors import FleetError

TIMED_OUT = (RPCStatusCode.DEADLINE_EXCEEDED, RPCStatusCode.CANCELLED)
# Without a line for every retry of every call in an outage, or for every task of a job that was withdrawn.
_WORKER_LOG = LoggingConfig(
    filter="WARN,temporalio_client::retry=ERROR,"
    "temporalio_sdk_core::worker::workflow=ERROR,temporalio_sdk_core::worker::activities=ERROR"
)
_LOOKUP_TIME = timedelta(seconds=5)


class JobEnded(Exception):
    """A job's workflow closed without a result."""


class JobMissing(JobEnded):
    """Temporal has no such workflow: it never started, its retention has passed, or the server lost it."""


@dataclass(frozen=True, slots=True)
class TaskQueue:
    """A Temporal client, its codec, and the name of a task queue."""

    client: Client
    codec: ContentCodec
    name: str

    @property
    def address(self) -> str:
        return self.client.service_client.config.target_host

    def __str__(self) -> str:
        return f'queue "{self.name}" of namespace "{self.client.namespace}" at {self.address}'

    async def messages(self, job: str) -> AsyncIterator[tuple[int, Note, bytes]]:
        """Yield a job's messages with their event ids, from the first, and wait for more.

        What a worker sent after another took its job over is left out, so all readers see the same steps.
        """
        holder, decode = (0, 0), self.client.data_converter.decode
        async for event in events_of(self.client.get_workflow_handle(job)):
            note, content = None, b""
            match event.event_type:
                case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_STARTED:
                    [content] = await decode(
                        event.workflow_execution_started_event_attributes.input.payloads[1:]
                    )
                    note = Note("request")
                case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_SIGNALED:
                    payloads = event.workflow_execution_signaled_event_attributes.input.payloads
                    sent, content = await decode(payloads, [Note, bytes])
                    if sent.sender >= holder:
                        holder, note = sent.sender, sent
                case EventType.EVENT_TYPE_ACTIVITY_TASK_COMPLETED:
                    [refusal] = await decode(event.activity_task_completed_event_attributes.result.payloads)
                    note = Note("refusal", refusal) if refusal else None
                case EventType.EVENT_TYPE_WORKFLOW_TASK_FAILED:
                    unknown = (
                        "is not registered" in event.workflow_task_failed_event_attributes.failure.message
                    )
                    note = Note("refusal", OTHER_RELEASE) if unknown else None
                case EventType.EVENT_TYPE_WORKFLOW_EXECUTION_FAILED:
                    raise JobEnded(f"Its worker was lost {MOST_TRIES} times.")
            if note:
                yield event.event_id, note, content
        raise JobEnded(f"Its workflow {job} was stopped in Temporal.")


@contextlib.contextmanager
def unless_missing() -> Iterator[None]:
    """Leave the block if Temporal says that the workflow or activity does not exist, or has ended."""
    try:
        yield
    except RPCError as error:
        if error.status is not RPCStatusCode.NOT_FOUND:
            raise


async def events_of(handle: WorkflowHandle[None, None]) -> AsyncIterator[HistoryEvent]:
    """Yield a workflow's events until it closes. Raises `JobMissing`."""
    events = handle.fetch_history_events(wait_new_event=True)
    while True:
        try:
            yield await anext(events)
        except StopAsyncIteration:
            return
        except RPCError as error:
            if error.status is RPCStatusCode.NOT_FOUND:
                raise JobMissing(f"Temporal no longer has its workflow {handle.id}.") from None
            if error.status not in TIMED_OUT:
                raise


async def open_queue(
    address: str | None, namespace: str | None, name: str, env: Mapping[str, str], *, quiet: bool
) -> TaskQueue:
    """What is not given, TLS and the API key included, comes from Temporal's own variables and profile."""
    try:
        config = ClientConfig.load_client_connect_config(override_env_vars=dict(env))
    except (RuntimeError, OSError, ValueError) as error:
        raise FleetError(f"Temporal's settings cannot be read: {error}") from None
    config["target_host"] = address = address or config.get("target_host") or "localhost:7233"
    config["namespace"] = namespace or config.get("namespace") or "default"
    codec = ContentCodec(env.get(VARIABLE, "").strip())
    try:
        client = await Client.connect(
            **config,
            data_converter=DataConverter(payload_codec=codec),
            # Without a limit, so that every call waits out an outage.
            retry_config=RetryConfig(max_interval_millis=2000, max_elapsed_time_millis=None, max_retries=0),
            # Temporal's client logs to stdout, where a starting command prints its report.
            runtime=Runtime(telemetry=TelemetryConfig(logging=None if quiet else _WORKER_LOG)),
        )
    except (RuntimeError, ValueError) as error:
        raise FleetError(
            f"Cannot reach Temporal at {address}. Start it with `temporal server start-dev`, "
            f"or name another with --address. ({cause_of(error)})"
        ) from None
    await _require_namespace(client, address)
    return TaskQueue(client, codec, name)


def cause_of(error: Exception) -> str:
    """Return the message in one of the SDK's errors, which wraps it in a dump of Rust values."""
    found = re.search(r'(?:message|error): "([^"]+)"', str(error))
    return found[1] if found else str(error)[:300]


async def _require_namespace(client: Client, address: str) -> None:
    """Later calls would report a missing namespace as they do a missing workflow, and so lose attempts."""
    try:
        request = DescribeNamespaceRequest(namespace=client.namespace)
        await client.workflow_service.describe_namespace(request, timeout=_LOOKUP_TIME)
    except RPCError as error:
        if error.status is RPCStatusCode.NOT_FOUND:
            raise FleetError(
                f'Temporal at {address} has no namespace "{client.namespace}". Name another with --namespace.'
            ) from None
