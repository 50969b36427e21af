"""The Temporal task queue. It holds only tickets, each in a workflow with one activity."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import timedelta

from temporalio import workflow
from temporalio.client import Client
from temporalio.common import RetryPolicy
from temporalio.envconfig import ClientConfig
from temporalio.runtime import Runtime, TelemetryConfig

from fleet.types.errors import FleetError

ACTIVITY = "fleet-take"
HEARTBEAT_SECONDS = 30


@dataclass(frozen=True, slots=True)
class Ticket:
    """Where a job for `agent` waits. `pin` is the hash of the certificate there, and `token` works once."""

    agent: str
    url: str
    pin: str
    token: str


@workflow.defn(name="fleet-job", sandboxed=False)
class Job:
    """The workflow that delivers one ticket to a worker."""

    @workflow.run
    async def run(self, ticket: Ticket) -> str:
        """Why the worker did not take the job, or nothing if it did."""
        refusal: str = await workflow.execute_activity(
            ACTIVITY,
            ticket,
            # An attempt has limits of its own.
            start_to_close_timeout=timedelta(days=30),
            heartbeat_timeout=timedelta(seconds=HEARTBEAT_SECONDS),
            # The token is spent by then, so it is the starting command that offers a job again.
            retry_policy=RetryPolicy(maximum_attempts=1),
        )
        return refusal


@dataclass(frozen=True, slots=True)
class TaskQueue:
    """A Temporal client and the name of a task queue."""

    client: Client
    name: str

    @property
    def address(self) -> str:
        return self.client.service_client.config.target_host

    def __str__(self) -> str:
        return f'queue "{self.name}" of namespace "{self.client.namespace}" at {self.address}'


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
    # Temporal's client logs to stdout, where a starting command prints its report.
    runtime = Runtime(telemetry=TelemetryConfig(logging=None)) if quiet else None
    try:
        return TaskQueue(await Client.connect(**config, runtime=runtime), name)
    except (RuntimeError, ValueError) as error:
        raise FleetError(
            f"Cannot reach Temporal at {address}. Start it with `temporal server start-dev`, "
            f"or name another with --address. ({str(error)[:300]})"
        ) from None
