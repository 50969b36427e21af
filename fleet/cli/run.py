"""`fleet run` and `fleet resume`: start a run, and continue one."""

import sys
from pathlib import Path

import click

from fleet.cli.run_options import RunArguments, run_arguments, workspace_option
from fleet.runtime.preflight import MAX_GOAL_LENGTH


@click.command()
@click.argument("goal")
@click.option("--agent", help="Send the goal to this agent with no plan. It is still gated.")
@workspace_option
@run_arguments("run")
def run(goal: str, agent: str | None, workspace: Path, arguments: RunArguments) -> int:
    """Run a goal. With - it is read from stdin."""
    launcher = arguments.launcher()
    if goal == "-":
        goal = sys.stdin.buffer.read(4 * MAX_GOAL_LENGTH + 1).decode("utf-8-sig", errors="replace")
    return arguments.execute(launcher.new_run(goal, agent, workspace))


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--answer", help="Answer the root's question.")
@click.option(
    "--restart-edited",
    is_flag=True,
    help="Go on though agents were edited: restart their unfinished attempts.",
)
@run_arguments("resume")
def resume(run_id: str | None, answer: str | None, restart_edited: bool, arguments: RunArguments) -> int:
    """Go on with a run, by default the latest. No finished step is repeated."""
    return arguments.execute(arguments.launcher().resumed_run(run_id, answer, restart_edited=restart_edited))
