"""`fleet parked`: list, show, retry, drop and promote the work that did not pass."""

import json
import os
import shlex
import textwrap
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import click

from fleet.cli.options import FOLDER, emit, emit_json, home_option, home_path, json_option
from fleet.cli.retry import retry
from fleet.reports.text import aligned, count, one_line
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


parked.add_command(retry)


@parked.command("list")
@home_option
@json_option
def list_items(home: Path | None, as_json: bool) -> None:
    """List the parked items, oldest first."""
    items = _the_list(home).read()
    if as_json:
        emit_json({"version": VERSION, "items": items})
    elif items:
        emit(_table(items))
        emit(f"\n{count(len(items), 'parked item')}. `fleet parked show ID` gives one in full.")
    else:
        emit("Nothing is parked.")


@parked.command()
@id_argument
@home_option
@json_option
def show(id_or_prefix: str, home: Path | None, as_json: bool) -> None:
    """Show one item in full. The start of its id is enough."""
    item = _the_list(home).find(id_or_prefix)
    if as_json:
        emit_json(item)
    else:
        emit("\n".join(_details(item)))


@parked.command()
@id_argument
@home_option
@json_option
def drop(id_or_prefix: str, home: Path | None, as_json: bool) -> None:
    """Remove one item from the list. Its run's folder stays."""
    item = _the_list(home).drop(id_or_prefix)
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

    item, reading = _the_list(home).find(id_or_prefix), read_home(home_path(home), os.environ)
    made = write_case(item, reading, files)
    file = made.file.relative_to(reading.home.path).as_posix()
    fixture = made.fixture and made.fixture.relative_to(reading.home.path).as_posix()
    if as_json:
        emit_json({"id": item["id"], "agent": made.row, "case": made.case, "file": file, "files": fixture})
    else:
        emit(f"Wrote {file}" + (f", with its files in {fixture}." if fixture else "."))
        emit(f"Run it with: {shlex.join(['fleet', 'scorecard', made.row, '--case', made.case])}")
    if made.lacks_files:
        emit(
            f"{made.row} works on files, and this case starts with none. If the task needs some, "
            "delete the case and promote the item again with --files DIR.",
            err=True,
        )


def _the_list(home: Path | None) -> ParkedList:
    # The agents are not loaded, so the list opens while a folder is broken.
    return ParkedList(home_path(home) / "state")


def _table(items: list[Json]) -> str:
    columns = {"ID": "id", "REASON": "reason", "AGENT": "agent", "TIMES": "times_parked", "TASK": "task"}
    if len({(item["agent"], item["task"]) for item in items}) < len(items):
        # Nothing else would tell these items apart.
        columns |= {"GOAL": "goal", "WORKSPACE": "workspace"}
    rows = [list(columns)]
    rows += [[one_line(str(item[name] or "-"), 70) for name in columns.values()] for item in items]
    return aligned(rows)


def _details(item: Json) -> Iterator[str]:
    """Every field that holds something, those that a person added too."""
    shown = item | {
        "verdict": "\n".join(_verdict(item["verdict"] or {})),
        "needs": ", ".join(item["needs"]),
        "earlier": "\n".join(
            " ".join(filter(None, map(parking.get, ("run_id", "parked_at", "reason"))))
            for parking in item["earlier"]
        ),
    }
    for name, value in shown.items():
        if value not in (None, "", [], {}):
            text = _text(value)
            # Indented, so that a line of a model's output cannot pose as a field.
            yield f"{name}:\n{textwrap.indent(text, '    ')}" if "\n" in text else f"{name}: {text}"


def _verdict(verdict: Json) -> Iterator[str]:
    match verdict:
        case {"rubric": rubric, "overallScore": score, "maxScore": top, "criteria": list(criteria)}:
            yield f"{score}/{top} on {rubric}. {verdict.get('summary', '')}"
            for criterion in criteria:
                match criterion:
                    case {"name": name, "score": score, "justification": why}:
                        yield f"{name} {score}: {why}"
                    case _:
                        yield _text(criterion)
        case _ if verdict:
            yield _text(verdict)


def _text(value: Any) -> str:
    return value.rstrip() if isinstance(value, str) else json.dumps(value, indent=2, ensure_ascii=False)
