"""`fleet parked`: list, show, retry, accept, drop and promote the work that did not pass."""

import os
import shlex
from pathlib import Path

import click

from fleet.cli.options import FOLDER, home_option, home_path, json_option
from fleet.cli.output import emit, emit_json, emit_progress
from fleet.cli.run_options import RunArguments, run_arguments
from fleet.reports.parked import item_lines, parked_table
from fleet.reports.text import count, one_line
from fleet.store.parked import ParkedList
from fleet.store.parked_file import VERSION
from fleet.types.messages import Json

id_argument = click.argument("id_or_prefix", metavar="ID")


@click.group(invoke_without_command=True)
@home_option
@json_option
@click.pass_context
def parked(ctx: click.Context, home: Path | None, as_json: bool) -> None:
    """Work the list of parts that did not pass. With no subcommand, list them."""
    if ctx.invoked_subcommand is None:
        ctx.invoke(list_items, home=home, as_json=as_json)
    else:
        # The options mean the same before the subcommand as after it.
        ctx.default_map = {ctx.invoked_subcommand: {"home": home, "as_json": as_json}}


@parked.command()
@click.argument("ids", metavar="ID...", nargs=-1)
@click.option("--all", "every", is_flag=True, help="Retry every item.")
@click.option("--hint", metavar="TEXT", help="Your advice, which is added to the task of each item named.")
@click.option("--workspace", type=FOLDER, help="The folder to work on. Default: that of the item's run.")
@run_arguments("retry")
def retry(
    ids: tuple[str, ...], every: bool, hint: str | None, workspace: Path | None, arguments: RunArguments
) -> int:
    """Try items again, then those that they blocked. An item that passes is cleared."""
    # Imported here, so that the rest of `fleet parked` starts without the runtime.
    from fleet.cli.signals import INTERRUPTED
    from fleet.cli.terminal import EventStream
    from fleet.runtime.run_report import VERSION
    from fleet.store.events import Event

    if bool(ids) == every:
        raise click.UsageError("Give the ids of items, or --all. `fleet parked` lists them.")
    launcher = arguments.launcher()
    parked_list = ParkedList(launcher.home_path / "state")
    items = parked_list.read() if every else parked_list.find_all(ids)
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
    for run in launcher.retries([item["id"] for item in items], workspace, hint):
        if run.resumes:
            emit_progress(f"Run {run.resumes.id} began this retry and did not finish. Resuming it.")
        code = max(code, arguments.execute(run))
        if code == INTERRUPTED:
            break
    return code


@parked.command()
@id_argument
@home_option
@json_option
def accept(id_or_prefix: str, home: Path | None, as_json: bool) -> int:
    """Land an item's patch as it is, with no model call. It is recorded as accepted by a person."""
    from fleet.cli.changes import accept_item

    return accept_item(home_path(home), id_or_prefix, as_json=as_json)


@parked.command("list")
@home_option
@json_option
def list_items(home: Path | None, as_json: bool) -> None:
    """List the parked items, oldest first."""
    items = _parked_list(home).read()
    if as_json:
        emit_json({"version": VERSION, "items": items})
    elif items:
        emit(parked_table(items))
        emit(f"\n{count(len(items), 'parked item')}. `fleet parked show ID` gives one in full.")
    else:
        emit("Nothing is parked.")


@parked.command()
@id_argument
@home_option
@json_option
def show(id_or_prefix: str, home: Path | None, as_json: bool) -> None:
    """Show one item in full. The start of its id is enough."""
    item = _parked_list(home).find(id_or_prefix)
    if as_json:
        emit_json(item)
    else:
        emit("\n".join(item_lines(item)))
        if item["patch"] and item["run_id"] and item["part"]:
            emit(
                f"\nTo see its patch: {shlex.join(['fleet', 'diff', item['run_id'], '--part', item['part']])}"
            )
            emit(f"To land it as it is: {shlex.join(['fleet', 'parked', 'accept', item['id']])}")


@parked.command()
@id_argument
@home_option
@json_option
def drop(id_or_prefix: str, home: Path | None, as_json: bool) -> None:
    """Remove one item from the list. Its run's folder stays."""
    item = _parked_list(home).drop(id_or_prefix)
    if as_json:
        emit_json(item)
    else:
        emit(f"Dropped {item['id']}: {one_line(item['task'])}")


@parked.command()
@id_argument
@click.option("--files", type=FOLDER, help="Copy this folder as the workspace that the case starts from.")
@home_option
@json_option
def promote(id_or_prefix: str, files: Path | None, home: Path | None, as_json: bool) -> None:
    """Turn one item into an eval case of its agent. The item stays on the list."""
    from fleet.config import read_home
    from fleet.evals.promote import promote as write_case

    item, loaded = _parked_list(home).find(id_or_prefix), read_home(home_path(home), os.environ)
    promoted = write_case(item, loaded, files)
    file = promoted.file.relative_to(loaded.home.path).as_posix()
    fixture = promoted.fixture and promoted.fixture.relative_to(loaded.home.path).as_posix()
    if as_json:
        emit_json(
            {"id": item["id"], "agent": promoted.row, "case": promoted.case, "file": file, "files": fixture}
        )
    else:
        emit(f"Wrote {file}" + (f", with its files in {fixture}." if fixture else "."))
        emit(f"Run it with: {shlex.join(['fleet', 'scorecard', promoted.row, '--case', promoted.case])}")
    if promoted.lacks_files:
        emit(
            f"{promoted.row} works on files, and this case starts with none. If the task needs some, "
            "delete the case and promote the item again with --files DIR.",
            err=True,
        )


def _parked_list(home: Path | None) -> ParkedList:
    # The agents are not loaded, so the list opens while a folder is broken.
    return ParkedList(home_path(home) / "state")
