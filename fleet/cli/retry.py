"""`fleet parked retry`: a new run for parked items, one for each workspace."""

import os
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from fleet.cli.elsewhere import Temporal, placed
from fleet.cli.options import FOLDER, emit, emit_json, the_home
from fleet.cli.run_options import sitting_options
from fleet.contracts.agent import Budget
from fleet.contracts.messages import Json
from fleet.store.parked import ParkedList


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Retry every item.")
@click.option("--workspace", type=FOLDER, help="The folder to work on. Default: that of the item's run.")
@sitting_options
def retry(
    ids: tuple[str, ...],
    every: bool,
    workspace: Path | None,
    approve: tuple[str, ...],
    budget: Budget,
    max_items: int | None,
    on: Temporal | None,
    model: str | None,
    home: Path | None,
    as_json: bool,
    events: bool,
) -> int:
    """Try items again, then those that they blocked. An item that passes is cleared."""
    # Imported here, so that the rest of `fleet parked` starts without the runtime.
    from fleet.cli.attend import attend
    from fleet.cli.signals import INTERRUPTED
    from fleet.cli.stream import EventStream
    from fleet.folders import load_home
    from fleet.runtime import sitting
    from fleet.runtime.report import VERSION
    from fleet.runtime.retrying import retry_orders
    from fleet.store.events import Event

    if bool(ids) == every:
        raise click.UsageError("Give the ids of items, or --all. `fleet parked` lists them.")
    path = the_home(home)
    parked = ParkedList(path / "state")
    items = parked.read() if every else [parked.find(each) for each in ids]
    if not items:
        report: Json = {"version": VERSION, "run_id": None, "status": "done", "parts": [], "parked": []}
        if events:
            EventStream(load_home(path, os.environ, model)).write(Event("report", data=report))
        elif as_json:
            emit_json(report)
        else:
            emit("Nothing is parked.")
        return 0
    loaded, code = load_home(path, os.environ, model), 0
    for first in retry_orders(loaded, [item["id"] for item in items], Path.cwd()):
        order = replace(
            first,
            workspace=str(workspace.resolve()) if workspace else first.workspace,
            model=model or loaded.env.get("FLEET_MODEL") or first.model,
            approve=approve,
            budget=budget,
            max_items=max_items,
        )
        its_home = load_home(path, os.environ, order.model)
        start = placed(on, its_home, order.model, partial(sitting.start, its_home, order))
        stream = EventStream(its_home) if events else None
        if (code := max(code, attend(start, as_json, stream))) == INTERRUPTED:
            break
    return code
