"""`fleet worker`: take attempts and eval cases from a Temporal task queue."""

import asyncio
import contextlib
import os
from pathlib import Path
from typing import Any

import click

from fleet.cli.options import home_option, home_path
from fleet.cli.output import emit_progress
from fleet.cli.signals import cancel_on_term_or_hangup
from fleet.cli.temporal_options import TemporalOptions, queue_options
from fleet.config import read_home
from fleet.types.home import HomeConfig


@click.command()
@queue_options
@click.option("--slots", type=click.IntRange(min=1), default=16, help="Jobs at once. Default: 16.")
@click.option("--setup", metavar="COMMAND", help="Installs a project's packages. Default: FLEET_SETUP.")
@home_option
def worker(slots: int, setup: str | None, home: Path | None, **options: Any) -> int:
    """Take attempts and cases from Temporal, until stopped."""
    loaded = read_home(home_path(home), os.environ).home
    with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_work(TemporalOptions(**options), loaded, slots, setup or loaded.env.get("FLEET_SETUP")))
    return 0


async def _work(temporal: TemporalOptions, home: HomeConfig, slots: int, setup: str | None) -> None:
    cancel_on_term_or_hangup()
    store, queue = temporal.store_url(home.env), await temporal.open_queue(home.env)
    from fleet.distributed.worker import JobHandler, run_worker

    await run_worker(JobHandler(queue, home, store, setup, emit_progress), slots)
