"""`fleet parked retry`: a new run for parked items, one for each workspace."""

from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from fleet.cli.options import FOLDER, emit, emit_json, emit_progress, home_path
from fleet.cli.run_options import RunOptions, run_options
from fleet.store.parked import ParkedList
from fleet.types.messages import Json


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Retry every item.")
@click.option("--workspace", type=FOLDER, help="The folder to work on. Default: that of the item's run.")
@run_options
def retry(ids: tuple[str, ...], every: bool, workspace: Path | None, options: RunOptions) -> int:
    """Try items again, then those that they blocked. An item that passes is cleared."""
    # Imported here, so that the rest of `fleet parked` starts without the runtime.
    from fleet.cli.signals import INTERRUPTED
    from fleet.cli.stream import EventStream
    from fleet.runtime import execution
    from fleet.runtime.retrying import retry_runs
    from fleet.runtime.run_report import VERSION
    from fleet.store.events import Event

    if bool(ids) == every:
        raise click.UsageError("Give the ids of items, or --all. `fleet parked` lists them.")
    path = home_path(options.home)
    parked = ParkedList(path / "state")
    items = parked.read() if every else parked.find_all(ids)
    if not items:
        report: Json = {"version": VERSION, "run_id": None, "status": "done", "parts": [], "parked": []}
        if options.events:
            EventStream(options.load_home(options.model)).write(Event("report", data=report))
        elif options.as_json:
            emit_json(report)
        else:
            emit("Nothing is parked.")
        return 0
    loaded, code = options.load_home(options.model), 0
    for run in retry_runs(loaded, [item["id"] for item in items], workspace):
        order = options.amend(replace(run.order, model=loaded.env.get("FLEET_MODEL") or run.order.model))
        home = options.load_home(order.model)
        go = partial(execution.start, home, order)
        if run.unfinished:
            emit_progress(f"Run {run.unfinished.id} began this retry and did not finish. Resuming it.")
            go = partial(
                execution.resume, home, run.unfinished, order, None, restart_edited=True, as_retry=True
            )
        code = max(code, options.execute(home, order, go))
        if code == INTERRUPTED:
            break
    return code
