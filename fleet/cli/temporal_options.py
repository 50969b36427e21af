"""`--on temporal` and its options. Nothing of Temporal is imported until it is asked for."""

import contextlib
import functools
from collections.abc import AsyncIterator, Callable, Coroutine, Mapping
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

import click
from click.core import ParameterSource

from fleet.installation import install_command
from fleet.types.errors import FleetError

if TYPE_CHECKING:
    from fleet.cli.terminal import Execution
    from fleet.distributed.dispatcher import Dispatcher
    from fleet.distributed.queue import TaskQueue
    from fleet.evals.suite import Suite
    from fleet.runtime.execution import RunCallbacks
    from fleet.runtime.run_report import RunReport
    from fleet.types.home import HomeConfig

Command = Callable[..., int]


@dataclass(frozen=True, slots=True)
class TemporalOptions:
    """What is not given comes from the home's variables, which may stand in its `.env`."""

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

        terms = requirements_of(home, model or home.env.get("FLEET_MODEL"), scoring)
        listen = self.listen or home.env.get("FLEET_LISTEN")
        async with open_dispatcher(queue, listen, self.wait, terms, notify) as dispatcher:
            yield dispatcher


def queue_options(command: Command) -> Command:
    for option in (
        click.option("--queue", help="Default: FLEET_QUEUE, else fleet."),
        click.option("--namespace", help="Temporal's. Default: TEMPORAL_NAMESPACE, else default."),
        click.option("--address", help="Temporal's. Default: TEMPORAL_ADDRESS, else localhost:7233."),
    ):
        command = option(command)
    return command


def on_option(command: Command) -> Command:
    """Gives the command `on`: a `TemporalOptions`, or None to work on this machine."""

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


def placed(
    on: TemporalOptions | None,
    home: "HomeConfig",
    model: str | None,
    sitting: Callable[..., Coroutine[Any, Any, "RunReport"]],
) -> "Execution":
    """The sitting, with its attempts made where `on` says."""
    if on is None:
        return sitting

    async def on_workers(audience: "RunCallbacks") -> "RunReport":
        async with on.dispatching(home, model, audience.notify, scoring=False) as dispatcher:
            from fleet.distributed.executor import RemoteExecutor

            return await sitting(audience, remote_executor=RemoteExecutor(dispatcher, home.concurrency))

    return on_workers


@contextlib.asynccontextmanager
async def placed_suite(
    on: TemporalOptions | None, suite: "Suite", model: str | None, notify: Callable[[str], None]
) -> AsyncIterator["Suite"]:
    """The suite, with its trials run where `on` says."""
    if on is None:
        yield suite
        return
    async with on.dispatching(suite.reading.home, model, notify, scoring=True) as dispatcher:
        from fleet.distributed.cases import NoWorkers, RemoteTrialRunner

        try:
            yield replace(suite, open_trials=functools.partial(RemoteTrialRunner, dispatcher))
        except NoWorkers as error:
            raise FleetError(str(error)) from None
