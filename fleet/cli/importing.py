"""`fleet import`: agent folders from Claude Code subagent files."""

import dataclasses
import os
from pathlib import Path

import click

from fleet.cli.options import home_option, home_path, json_option
from fleet.cli.output import emit, emit_json
from fleet.config import LoadResult, read_home
from fleet.config.importing import Conversion, convert_all, write_folders
from fleet.config.scaffold import choose_parent
from fleet.reports.text import count


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--parent", help="The orchestrator that gets them as subagents. Default: none.")
@click.option("--dry-run", is_flag=True, help="Say what would be made, and write nothing.")
@home_option
@json_option
def import_agents(path: Path, parent: str | None, dry_run: bool, home: Path | None, as_json: bool) -> int:
    """Convert Claude Code subagent files into agent folders. Overwrites nothing."""
    loaded = read_home(home_path(home), os.environ)
    parent = None if parent is None else choose_parent(loaded, parent)
    conversion = convert_all(path, loaded)
    write_folders(conversion, parent, loaded, dry_run=dry_run)
    if as_json:
        keys = ("name", "source", "model", "tools", "notes")
        emit_json(
            {
                "version": 1,
                "ok": not conversion.problems,
                "home": str(loaded.home.path),
                "dry_run": dry_run,
                "parent": parent,
                "agents": [{key: getattr(folder, key) for key in keys} for folder in conversion.folders],
                "skipped": conversion.skipped,
                "problems": [dataclasses.asdict(problem) for problem in conversion.problems],
            }
        )
    else:
        _print_conversion(conversion, parent, dry_run)
        if conversion.folders and not dry_run:
            _print_next_steps(loaded, parent)
    return 2 if conversion.problems else 0


def _print_conversion(conversion: Conversion, parent: str | None, dry_run: bool) -> None:
    for folder in conversion.folders:
        emit(f"{folder.name}  (model: {folder.model}; tools: {', '.join(folder.tools) or 'none'})")
        for note in folder.notes:
            emit(f"  {note}")
    for file in conversion.skipped:
        emit(f"Skipped {file}: it has no subagent's front matter.")
    for problem in conversion.problems:
        emit(str(problem), err=True)
    made = count(len(conversion.folders), "agent") + (f" under {parent}" if parent else "")
    refused = len({problem.file for problem in conversion.problems})
    rest = f"; {count(refused, 'file')} refused" if refused else ""
    emit(f"{'Would import' if dry_run else 'Imported'} {made}{rest}.")


def _print_next_steps(loaded: LoadResult, parent: str | None) -> None:
    home = loaded.home
    emit("\nNext:")
    if home.grader not in loaded.names:
        emit("  fleet init    adds the grader, which they need")
    if parent is None:
        emit(f'  For goals to reach them, add their names to "subagents" in agents/{home.root}/agent.yaml.')
        emit(f"  (--parent {home.root} does that as it imports.)")
    emit("  fleet check")
