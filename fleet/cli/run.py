"""`fleet run` and `fleet resume`."""

import sys
from dataclasses import replace
from functools import partial
from pathlib import Path

import click

from fleet.cli.options import home_path
from fleet.cli.run_options import RunOptions, run_options, workspace_option
from fleet.runtime import execution
from fleet.runtime.new_request import new_request, read_attachments
from fleet.runtime.preflight import MAX_GOAL_LENGTH
from fleet.store.runs import RunFolder


@click.command()
@click.argument("goal")
@click.option("--agent", help="Send the goal to this agent with no plan. It is still gated.")
@workspace_option
@click.option("--no-apply", is_flag=True, help="Leave accepted changes as a patch in the run's folder.")
@click.option(
    "--attach",
    multiple=True,
    metavar="FILE",
    type=click.Path(path_type=Path),
    help="A PNG or JPEG that the models are shown with the goal. Repeatable.",
)
@run_options
def run(
    goal: str,
    agent: str | None,
    workspace: Path,
    no_apply: bool,
    attach: tuple[Path, ...],
    options: RunOptions,
) -> int:
    """Run a goal. With - it is read from stdin."""
    loaded = options.load_home(options.model)
    if goal == "-":
        goal = sys.stdin.buffer.read(4 * MAX_GOAL_LENGTH + 1).decode("utf-8-sig", errors="replace")
    order = new_request(loaded, goal, agent, workspace, apply=not no_apply)
    order = options.amend(replace(order, attachments=read_attachments(attach)))
    return options.execute(loaded, order, partial(execution.start, loaded, order))


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--answer", help="Answer the root's question.")
@click.option(
    "--restart-edited",
    is_flag=True,
    help="Go on though agents were edited: restart their unfinished attempts.",
)
@run_options
def resume(run_id: str | None, answer: str | None, restart_edited: bool, options: RunOptions) -> int:
    """Go on with a run, by default the latest. No finished step is repeated."""
    folder = RunFolder.find(home_path(options.home) / "state", run_id)
    order = options.amend(folder.header().order)
    loaded = options.load_home(order.model)
    go_on = partial(execution.resume, loaded, folder, order, answer, restart_edited=restart_edited)
    return options.execute(loaded, order, go_on)
