"""`fleet worker`: take attempts and eval cases from a Temporal task queue."""

import asyncio
import contextlib
import os
from pathlib import Path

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
@home_option
def worker(
    address: str | None, namespace: str | None, queue: str | None, slots: int, home: Path | None
) -> int:
    """Take attempts and cases from Temporal, until stopped."""
    loaded = read_home(home_path(home), os.environ).home
    with contextlib.suppress(KeyboardInterrupt, asyncio.CancelledError):
        asyncio.run(_work(TemporalOptions(address, namespace, queue), loaded, slots))
    return 0


async def _work(temporal: TemporalOptions, home: HomeConfig, slots: int) -> None:
    cancel_on_term_or_hangup()
    queue = await temporal.open_queue(home.env)
    from fleet.distributed.worker import run_worker
    from fleet.distributed.worker_session import WorkerHome

    await run_worker(queue, WorkerHome(home.path, os.environ), slots, emit_progress)
