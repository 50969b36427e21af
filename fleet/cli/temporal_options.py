"""`--on temporal` and its options. Nothing of Temporal is imported until it is asked for."""

import contextlib
import functools
import os
import re
from collections.abc import AsyncIterator, Callable, Mapping
from dataclasses import dataclass, fields, replace
from importlib.util import find_spec
from pathlib import Path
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

DEFAULT_WAIT = 300
DEFAULT_HEARTBEAT = 20


@dataclass(frozen=True, slots=True)
class TemporalOptions:
    """How to reach Temporal and the store. None stands for what the environment or the home's `.env` says."""

    address: str | None = None
    namespace: str | None = None
    queue: str | None = None
    store: str | None = None
    listen: str | None = None
    wait: float = DEFAULT_WAIT

    async def open_queue(self, env: Mapping[str, str], *, quiet: bool = False) -> "TaskQueue":
        if not all(map(find_spec, ("temporalio", "cryptography", "fsspec"))):
            raise FleetError(f"Temporal needs an extra: {install_command('temporal')}")
        from fleet.distributed.queue import open_queue

        name = self.queue or env.get("FLEET_QUEUE") or "fleet"
        return await open_queue(self.address, self.namespace, name, env, quiet=quiet)

    def store_url(self, env: Mapping[str, str]) -> str:
        """Return the store's S3 URL or absolute path, or nothing if there is no store."""
        given = env.get("FLEET_STORE", "") if self.store is None else self.store
        if not given or re.fullmatch(r"s3://[\w.-]+(/.*)?", given):
            return given.rstrip("/")
        if re.match(r"[\w+]{2,}:|.*://", folder := given.removeprefix("file://")):
            raise FleetError("--store takes a folder, or s3://BUCKET/PREFIX with no key in it.")
        return os.path.abspath(os.path.expanduser(folder))

    async def dispatcher(
        self, home: "HomeConfig", model: str | None, notify: Callable[[str], None], *, scoring: bool
    ) -> "Dispatcher":
        url, heartbeat = self.store_url(home.env), home.env.get("FLEET_HEARTBEAT") or str(DEFAULT_HEARTBEAT)
        if not re.fullmatch(r"[1-9][0-9]{0,3}", heartbeat):
            raise FleetError("FLEET_HEARTBEAT must be a whole number of seconds, from 1 to 9999.")
        queue = await self.open_queue(home.env, quiet=True)
        from fleet.distributed.dispatcher import Dispatcher
        from fleet.distributed.requirements import requirements_of
        from fleet.distributed.storage import open_store
        from fleet.store.secrets import Secrets

        if self.listen or home.env.get("FLEET_LISTEN"):
            notify("--listen and FLEET_LISTEN are no longer needed: workers do not connect to this command.")
        requirements = requirements_of(home, model or home.env.get("FLEET_MODEL"), scoring)
        store = open_store(queue, url, home.env)
        dispatcher = Dispatcher(
            queue, store, requirements, Secrets.of(home), notify, self.wait, int(heartbeat)
        )
        if url:  # So that a store that cannot be used is found before anything is spent.
            await dispatcher.store_requirements()
        return dispatcher


async def execute_run(
    on: TemporalOptions | None, run: "PreparedRun", callbacks: "RunCallbacks"
) -> "RunReport":
    """Execute a run, on workers if `on` is given. Either way, collect the attempts that are out."""
    options, out = on or TemporalOptions(), run.open_handovers()
    if not (on or out):
        return await run.execute(callbacks)
    for name in ("address", "namespace", "store") if out else ():
        if getattr(options, name) is None:
            options = replace(options, **{name: getattr(out[0], name)})
    store = Path(options.store_url(run.home.env))
    if store.is_absolute() and store.resolve().is_relative_to(Path(run.request.workspace).resolve()):
        raise FleetError(f"The store {store} is in the workspace, so it would be sent too. Name another.")
    try:
        dispatcher = await options.dispatcher(run.home, run.request.model, callbacks.notify, scoring=False)
    except FleetError as error:
        if on:
            raise
        callbacks.notify(str(error))
        return await run.execute(callbacks)
    from fleet.distributed.executor import RemoteExecutor

    return await run.execute(callbacks, RemoteExecutor(dispatcher, only_collects=on is None))


def queue_options(command: Command) -> Command:
    """Add the options that name a Temporal server, a task queue and a store."""
    for option in (
        click.option("--store", metavar="URL", help="A shared folder or s3://BUCKET. Default: FLEET_STORE."),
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
    @click.option("--listen", metavar="HOST[:PORT]", help="No longer needed, and ignored.")
    @click.option(
        "--wait",
        type=click.IntRange(min=1),
        default=DEFAULT_WAIT,
        metavar="SECONDS",
        help=f"For a worker. Default: {DEFAULT_WAIT}.",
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
    dispatcher = await on.dispatcher(suite.reading.home, model, notify, scoring=True)
    from fleet.distributed.cases import NoWorkers, RemoteTrialRunner

    try:
        yield replace(suite, open_trials=functools.partial(RemoteTrialRunner, dispatcher))
    except NoWorkers as error:
        raise FleetError(str(error)) from None
