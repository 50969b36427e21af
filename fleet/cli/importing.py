"""`fleet import`: agent folders from Claude Code subagent files."""

import dataclasses
import os
from pathlib import Path

import click

from fleet.cli.options import emit, emit_json, home_option, home_path, json_option
from fleet.config import LoadResult, read_home
from fleet.config.importing import Conversion, convert_all
from fleet.config.scaffold import choose_parent
from fleet.config.subagents import with_subagent
from fleet.parsing.layout import names_in
from fleet.parsing.source import Invalid, SourceFile
from fleet.reports.text import count
from fleet.store.disk import write_atomically
from fleet.types.errors import LoadError


@click.command("import")
@click.argument("path", type=click.Path(exists=True, path_type=Path))
@click.option("--parent", help="The orchestrator that gets them as subagents. Default: none.")
@click.option("--dry-run", is_flag=True, help="Say what would be made, and write nothing.")
@home_option
@json_option
def import_agents(path: Path, parent: str | None, dry_run: bool, home: Path | None, as_json: bool) -> int:
    """Convert Claude Code subagent files into agent folders. Overwrites nothing."""
    reading = read_home(home_path(home), os.environ)
    parent = None if parent is None else choose_parent(reading, parent)
    conversion = convert_all(path, reading)
    for folder in conversion.folders:
        files = {reading.home.path / "agents" / file: content for file, content in folder.files.items()}
        files |= _declared(folder.name, reading.folders[parent], reading) if parent else {}
        if not dry_run:
            for file, content in files.items():
                write_atomically(file, content)
    if as_json:
        keys = ("name", "source", "model", "tools", "notes")
        emit_json(
            {
                "version": 1,
                "ok": not conversion.problems,
                "home": str(reading.home.path),
                "dry_run": dry_run,
                "parent": parent,
                "agents": [{key: getattr(folder, key) for key in keys} for folder in conversion.folders],
                "skipped": conversion.skipped,
                "problems": [dataclasses.asdict(problem) for problem in conversion.problems],
            }
        )
    else:
        _show(conversion, parent, dry_run)
        if conversion.folders and not dry_run:
            _show_next(reading, parent)
    return 2 if conversion.problems else 0


def _declared(name: str, parent: Path, reading: LoadResult) -> dict[Path, bytes]:
    source = SourceFile(
        names_in(parent).get("agent.yaml", parent / "agent.yaml"), reading.home.path, parent, []
    )
    try:
        return {source.path: with_subagent(source, name)}
    except Invalid:
        raise LoadError(source.errors) from None


def _show(conversion: Conversion, parent: str | None, dry_run: bool) -> None:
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


def _show_next(reading: LoadResult, parent: str | None) -> None:
    home = reading.home
    emit("\nNext:")
    if home.grader not in reading.names:
        emit("  fleet init    adds the grader, which they need")
    if parent is None:
        emit(f'  For goals to reach them, add their names to "subagents" in agents/{home.root}/agent.yaml.')
        emit(f"  (--parent {home.root} does that as it imports.)")
    emit("  fleet check")
