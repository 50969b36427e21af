"""`fleet parked retry`: a new run for parked items, one for each workspace."""

from pathlib import Path

import click

from fleet.cli.options import FOLDER, emit, emit_json, emit_progress
from fleet.cli.run_options import RunArguments, run_arguments
from fleet.store.parked import ParkedList
from fleet.types.messages import Json


@click.command()
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Retry every item.")
@click.option("--workspace", type=FOLDER, help="The folder to work on. Default: that of the item's run.")
@run_arguments("retry")
def retry(ids: tuple[str, ...], every: bool, workspace: Path | None, arguments: RunArguments) -> int:
    """Try items again, then those that they blocked. An item that passes is cleared."""
    # Imported here, so that the rest of `fleet parked` starts without the runtime.
    from fleet.cli.signals import INTERRUPTED
    from fleet.cli.stream import EventStream
    from fleet.runtime.run_report import VERSION
    from fleet.store.events import Event

    if bool(ids) == every:
        raise click.UsageError("Give the ids of items, or --all. `fleet parked` lists them.")
    launcher = arguments.launcher()
    parked = ParkedList(launcher.home_path / "state")
    items = parked.read() if every else parked.find_all(ids)
    if not items:
        report: Json = {"version": VERSION, "run_id": None, "status": "done", "parts": [], "parked": []}
        if arguments.events:
            EventStream(launcher.load_home()).write(Event("report", data=report))
        elif arguments.as_json:
            emit_json(report)
        else:
            emit("Nothing is parked.")
        return 0
    code = 0
    for run in launcher.retries([item["id"] for item in items], workspace):
        if run.resumes:
            emit_progress(f"Run {run.resumes.id} began this retry and did not finish. Resuming it.")
        code = max(code, arguments.execute(run))
        if code == INTERRUPTED:
            break
    return code
