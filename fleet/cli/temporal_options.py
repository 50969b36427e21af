"""`--on temporal` and its options. Nothing of Temporal is imported until it is asked for."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from fleet.installation import install_command
from fleet.types.errors import FleetError

if TYPE_CHECKING:
    from fleet.distributed.dispatcher import Dispatcher
    from fleet.distributed.queue import TaskQueue
    from fleet.evals.suite import Suite
    from fleet.runtime.assembly import RunCallbacks
    from fleet.runtime.launch import PreparedRun
    from fleet.runtime.run_report import RunReport
    from fleet.types.home import HomeConfig

Command = Callable[..., int]


@dataclass(frozen=True, slots=True)
class TemporalOptions:
    """How to reach Temporal. A missing value comes from the environment or the home's `.env`."""

    address: str | None
    namespace: str | None
    queue: str | None
    listen: str | None = None
    wait: float = 0

    async def open_queue(self, env: Mapping[str, str], *, quiet: bool = False) -> "TaskQueue":
        if not (find_spec("temporalio") and find_spec("cryptography")):
            raise FleetError(f"Temporal needs an extra: {install_command('temporal')}")
        from fleet.distributed.queue import open_queue

        name = self.queue or env.get("FLEET_QUEUE") or "fleet"
        return await open_queue(self.address, self.namespace, name, env, quiet=quiet)

    @contextlib.asynccontextmanager
    async def dispatching(
        self, home: "HomeConfig", model: str | None, notify: Callable[[str], None], *, scoring: bool
    ) -> AsyncIterator["Dispatcher"]:
        queue = await self.open_queue(home.env, quiet=True)
        from fleet.distributed.dispatcher import open_dispatcher
        from fleet.distributed.requirements import requirements_of

        requirements = requirements_of(home, model or home.env.get("FLEET_MODEL"), scoring)
        listen = self.listen or home.env.get("FLEET_LISTEN")
        async with open_dispatcher(queue, listen, self.wait, requirements, notify) as dispatcher:
            yield dispatcher

    async def execute(self, run: "PreparedRun", callbacks: "RunCallbacks") -> "RunReport":
        """Execute a run with its attempts made on workers, and return its report."""
        home = run.home
        async with self.dispatching(home, run.request.model, callbacks.notify, scoring=False) as dispatcher:
            from fleet.distributed.executor import RemoteExecutor

            return await run.execute(callbacks, RemoteExecutor(dispatcher, home.concurrency))


def queue_options(command: Command) -> Command:
    """Add the options that name a Temporal server and a task queue."""
    for option in (
        click.option("--queue", help="Default: FLEET_QUEUE, else fleet."),
        click.option("--namespace", help="Temporal's. Default: TEMPORAL_NAMESPACE, else default."),
        click.option("--address", help="Temporal's. Default: TEMPORAL_ADDRESS, else localhost:7233."),
    ):
        command = option(command)
    return command


def on_option(command: Command) -> Command:
    """Add `--on` and its options. The command gets `on`: a `TemporalOptions`, or None to work locally."""

    @click.option("--on", type=click.Choice(["temporal"]), help="Hand the work to `fleet worker` processes.")
    @queue_options
    @click.option("--listen", metavar="HOST[:PORT]", help="Where workers reach this.")
    @click.option(
        "--wait",
        type=click.IntRange(min=1),
        default=300,
        metavar="SECONDS",
        help="For a worker. Default: 300.",
    )
    @functools.wraps(command)
    def parsed(on: str | None, **options: Any) -> int:
        given = {each.name: options.pop(each.name) for each in fields(TemporalOptions)}
        for name in () if on else given:
            if click.get_current_context().get_parameter_source(name) is ParameterSource.COMMANDLINE:
                raise click.UsageError(f"--{name} needs --on temporal.")
        return command(on=TemporalOptions(**given) if on else None, **options)

    return parsed


@contextlib.asynccontextmanager
async def on_workers(
    on: TemporalOptions | None, suite: "Suite", model: str | None, notify: Callable[[str], None]
) -> AsyncIterator["Suite"]:
    """Yield the suite, set to run its trials on workers if `on` is given."""
    if on is None:
        yield suite
        return
    async with on.dispatching(suite.reading.home, model, notify, scoring=True) as dispatcher:
        from fleet.distributed.cases import NoWorkers, RemoteTrialRunner

        try:
            yield replace(suite, open_trials=functools.partial(RemoteTrialRunner, dispatcher))
        except NoWorkers as error:
            raise FleetError(str(error)) from None
