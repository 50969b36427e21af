"""`fleet remove`: take agents, or the shipped eval cases, out of a home."""

import os
from dataclasses import asdict
from pathlib import Path

import click

from fleet.cli.options import home_option, home_path, json_option
from fleet.cli.output import emit, emit_json
from fleet.cli.recording_advice import print_recording_advice
from fleet.config import read_home
from fleet.config.schedules import read_schedules
from fleet.reports.text import count
from fleet.runtime.scheduling.turn import retire_missing
from fleet.setup import removing
from fleet.setup.staging import changing
from fleet.setup.stale import cases_to_record
from fleet.store.parked import ParkedList


@click.command()
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@click.option("--shipped-evals", is_flag=True, help="Remove the shipped eval cases, and keep your own.")
@home_option
@json_option
def remove(agents: tuple[str, ...], shipped_evals: bool, home: Path | None, as_json: bool) -> None:
    """Remove agents, from their parents and the baseline too.

    Nothing is deleted: it is moved to state/removed/.
    """
    if not (agents or shipped_evals):
        raise click.UsageError("Name an agent, or give --shipped-evals.")
    found = home_path(home)
    with changing(found):
        loaded = read_home(found, os.environ)
        items = ParkedList(loaded.home.state).read()
        before = [file.name for file in read_schedules(found).files]
        removal = removing.remove(loaded, agents, shipped_evals=shipped_evals, env=os.environ)
        stopped = [name for name in before if name.partition("/")[0] in removal.agents]
        retire_missing(loaded.home.state, set(before).difference(stopped))
    parked = [item["id"] for item in items if item.get("agent") in removal.agents]
    stale = cases_to_record(read_home(found, os.environ))
    if as_json:
        emit_json(
            {
                "version": 1,
                "home": str(found),
                "agents": removal.agents,
                "parents": removal.parents,
                "cases": removal.cases,
                "moved": [path.relative_to(loaded.home.path).as_posix() for path in removal.moved],
                "kept_in": removal.kept_in and str(removal.kept_in),
                "parked": parked,
                "schedules": stopped,
                "to_record": asdict(stale),
            }
        )
        return
    if removal.agents:
        parents = f", also from the subagents of {', '.join(removal.parents)}" if removal.parents else ""
        emit(f"Removed {', '.join(removal.agents)}{parents}.")
    if removal.cases:
        cases = count(sum(map(len, removal.cases.values())), "shipped eval case")
        why = "" if shipped_evals else f" of {' and '.join(removal.cases)}, which need the whole shipped team"
        emit(f"Removed {cases}{why}. A file of cases that you edited stays.")
    if removal.kept_in:
        emit(f"All of it is kept in {os.path.relpath(removal.kept_in)}/.")
    else:
        emit("No file of cases is as it was shipped. Nothing was changed.")
    if stopped:
        emit(f"These schedules will start or resume no more runs: {', '.join(stopped)}.")
    if parked:
        emit(f"{count(len(parked), 'parked item')} cannot be retried without it: {', '.join(parked)}.")
    print_recording_advice(stale, found)
