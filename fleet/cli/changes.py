"""`fleet diff`, `fleet undo` and `fleet apply`: see a run's file changes, take them back, and land them.

`print_diff`, `undo_run`, `apply_run` and `accept_item` do the work of the commands, and return exit codes.
"""

import asyncio
import os
import sys
from collections.abc import Awaitable, Callable, Sequence
from pathlib import Path

import click

from fleet.cli.options import FOLDER, home_option, home_path, json_option
from fleet.cli.output import emit, emit_json, emit_progress, emit_raw
from fleet.cli.signals import cancel_on_term_or_hangup
from fleet.config import read_home
from fleet.reports.changes import change_text, diff_notes, readable_diff_lines
from fleet.runtime.change_history import runs_in, unattended_by
from fleet.runtime.change_result import ChangeResult
from fleet.runtime.run_diff import read_diff, run_to_diff
from fleet.store.runs import RunFolder
from fleet.types.errors import FleetError

_STYLES = {"added": "32", "removed": "31", "hunk": "36", "file": "1"}

run_argument = click.argument("run_id", metavar="[RUN]", required=False)
workspace_option = click.option(
    "--workspace",
    type=FOLDER,
    default=".",
    help="With no RUN, look at this folder's runs. Default: this one.",
)


@click.command()
@run_argument
@click.option("--part", metavar="ID", help="Only this part's changes, even if it is parked.")
@workspace_option
@home_option
@json_option
def diff(run_id: str | None, part: str | None, workspace: Path, home: Path | None, as_json: bool) -> int:
    """Print a run's file changes, by default the latest's. Piped, they are a patch for `git apply`."""
    return print_diff(home_path(home), workspace, run_id, part, as_json=as_json)


@click.command()
@run_argument
@workspace_option
@home_option
@json_option
def undo(run_id: str | None, workspace: Path, home: Path | None, as_json: bool) -> int:
    """Take back a run's changes, by default the latest still in place. Your own edits stay."""
    return undo_run(home_path(home), workspace, run_id, as_json=as_json)


@click.command()
@run_argument
@workspace_option
@home_option
@json_option
def apply(run_id: str | None, workspace: Path, home: Path | None, as_json: bool) -> int:
    """Land the changes that --no-apply left, or that were undone."""
    return apply_run(home_path(home), workspace, run_id, as_json=as_json)


def print_diff(
    home: Path, workspace: Path, run_id: str | None = None, part: str | None = None, *, as_json: bool = False
) -> int:
    """Print the changes of a run, by default the latest in the workspace."""
    folder = _find_run(home, workspace, run_id, run_to_diff)
    found = read_diff(read_home(home, os.environ).home, folder, part)
    if as_json:
        emit_json(found.to_json())
        return 0
    if not sys.stdout.isatty():
        emit_raw(found.patch())
    elif found.changes:
        plain = os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb"
        lines = (
            line if plain or kind not in _STYLES else f"\x1b[{_STYLES[kind]}m{line}\x1b[0m"
            for kind, line in readable_diff_lines(found.text())
        )
        emit_raw("".join(f"{line}\n" for line in lines))
    for note in diff_notes(found):
        emit_progress(note)
    return 0


def undo_run(home: Path, workspace: Path, run_id: str | None = None, *, as_json: bool = False) -> int:
    """Undo a run, by default the latest with changes in the workspace, and print the result."""
    # Imported here, so that `fleet diff` starts without the gate.
    from fleet.runtime import change_commands

    folder = _find_run(home, workspace, run_id, choose_run_to_undo)
    return _execute(change_commands.undo(read_home(home, os.environ).home, folder, _printer(as_json)))


def choose_run_to_undo(runs: Sequence[RunFolder]) -> RunFolder:
    """Return the run that an undo with no id takes, and say so if that passes over a run on a branch."""
    from fleet.runtime.change_commands import run_to_undo

    chosen, newest = run_to_undo(runs), runs[-1]
    if chosen != newest and (branch := newest.header().order.branch):
        emit_progress(
            f"Passing over run {newest.id}, which works on the branch {branch} and not on your files."
        )
    return chosen


def apply_run(home: Path, workspace: Path, run_id: str | None = None, *, as_json: bool = False) -> int:
    """Apply a run's changes, by default those of the latest run that has any, and print the result."""
    from fleet.runtime import change_commands

    folder = _find_run(home, workspace, run_id, change_commands.run_to_apply)
    return _execute(change_commands.apply(home, os.environ, folder, _printer(as_json)))


def accept_item(home: Path, id_or_prefix: str, *, as_json: bool = False) -> int:
    """Land a parked item's patch, and print the result."""
    from fleet.runtime.accepting import accept

    return _execute(accept(home, os.environ, id_or_prefix, _printer(as_json)))


def _find_run(
    home: Path, workspace: Path, run_id: str | None, default: Callable[[Sequence[RunFolder]], RunFolder]
) -> RunFolder:
    state = home / "state"
    if run_id is not None:
        return RunFolder.find(state, run_id)
    schedules = {run: unattended_by(run) for run in runs_in(state, workspace)}
    own = [run for run, name in schedules.items() if name is None]
    newest, name = list(schedules.items())[-1]
    if not own:
        raise FleetError(
            f"Only schedules have worked here, so name a run. The latest is {newest.id}, of {name}."
        )
    if name:
        emit_progress(f"Passing over run {newest.id}, which the schedule {name} started. To use it, name it.")
    return default(own)


def _printer(as_json: bool) -> Callable[[ChangeResult], None]:
    return lambda result: emit_json(result.to_json()) if as_json else emit(change_text(result))


def _execute(command: Awaitable[ChangeResult]) -> int:
    async def execute() -> ChangeResult:
        cancel_on_term_or_hangup()
        return await command

    try:
        return asyncio.run(execute()).exit_code
    except asyncio.CancelledError:
        raise click.Abort from None
