"""`fleet run` and `fleet resume`."""

import os
import sys
from functools import partial
from pathlib import Path

import click

from fleet.cli.attend import attend
from fleet.cli.elsewhere import Temporal, placed
from fleet.cli.options import the_home
from fleet.cli.run_options import sitting_options, workspace_option
from fleet.cli.stream import EventStream
from fleet.contracts.agent import Budget
from fleet.folders import load_home
from fleet.runtime import sitting
from fleet.runtime.orders import amended, order_for
from fleet.runtime.preflight import LONGEST_GOAL
from fleet.store.runs import RunFolder


@click.command()
@click.argument("goal")
@click.option("--agent", help="Send the goal to this agent with no plan. It is still gated.")
@workspace_option
@click.option("--no-apply", is_flag=True, help="Leave accepted changes as a patch in the run's folder.")
@sitting_options
def run(
    goal: str,
    agent: str | None,
    workspace: Path,
    no_apply: bool,
    approve: tuple[str, ...],
    budget: Budget,
    max_items: int | None,
    on: Temporal | None,
    model: str | None,
    home: Path | None,
    as_json: bool,
    events: bool,
) -> int:
    """Run a goal. With - it is read from stdin."""
    loaded = load_home(the_home(home), os.environ, model)
    if goal == "-":
        goal = sys.stdin.buffer.read(4 * LONGEST_GOAL + 1).decode("utf-8-sig", errors="replace")
    order = order_for(loaded, goal, agent, workspace, apply=not no_apply)
    order = amended(order, model, approve, budget, max_items)
    start = placed(on, loaded, order.model, partial(sitting.start, loaded, order))
    return attend(start, as_json, EventStream(loaded) if events else None)


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--answer", help="Answer the root's question.")
@click.option(
    "--restart-edited",
    is_flag=True,
    help="Go on though agents were edited: restart their unfinished attempts.",
)
@sitting_options
def resume(
    run_id: str | None,
    answer: str | None,
    restart_edited: bool,
    approve: tuple[str, ...],
    budget: Budget,
    max_items: int | None,
    on: Temporal | None,
    model: str | None,
    home: Path | None,
    as_json: bool,
    events: bool,
) -> int:
    """Go on with a run, by default the latest. No finished step is repeated."""
    path = the_home(home)
    folder = RunFolder.find(path / "state", run_id)
    order = amended(folder.header().order, model, approve, budget, max_items)
    loaded = load_home(path, os.environ, order.model)
    go_on = partial(sitting.resume, loaded, folder, order, answer, restart_edited=restart_edited)
    return attend(placed(on, loaded, order.model, go_on), as_json, EventStream(loaded) if events else None)
