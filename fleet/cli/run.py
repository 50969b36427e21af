"""`fleet run` and `fleet resume`: start a run, and continue one."""

import sys
from collections.abc import Mapping
from dataclasses import replace
from pathlib import Path
from typing import Any

import click

from fleet.cli.run_options import RunArguments, run_arguments, workspace_option
from fleet.runtime.preflight import MAX_GOAL_LENGTH
from fleet.runtime.thread import latest_run_in
from fleet.store.runs import RunFolder

agent_option = click.option("--agent", help="Send the goal to this agent with no plan. It is still gated.")
continue_option = click.option(
    "--continue", "latest", is_flag=True, help="Follow up on the latest run in this workspace."
)
continue_from_option = click.option("--continue-from", "run_id", metavar="RUN", help="Follow up on this run.")
no_branch_option = click.option(
    "--no-branch", is_flag=True, help="Change your own files, though the run to follow up on had a --branch."
)


def with_no_branch(options: Mapping[str, Any], no_branch: bool) -> Mapping[str, Any]:
    """Return the run options with `--no-branch` among them, if it was given."""
    if no_branch and options["branch"] is not None:
        raise click.UsageError("Give --branch or --no-branch, not both.")
    return {**options, "branch": False} if no_branch else options


def run_to_continue(latest: bool, run_id: str | None, home: Path, workspace: Path) -> str | None:
    """Return the id of the run that `--continue` or `--continue-from` means, or None without them."""
    if latest and run_id is not None:
        raise click.UsageError("Give --continue or --continue-from, not both.")
    if latest:
        return latest_run_in(home / "state", workspace).id
    return None if run_id is None else RunFolder.find(home / "state", run_id).id


@click.command()
@click.argument("goal")
@agent_option
@continue_option
@continue_from_option
@no_branch_option
@workspace_option
@run_arguments("run")
def run(
    goal: str,
    agent: str | None,
    latest: bool,
    run_id: str | None,
    no_branch: bool,
    workspace: Path,
    arguments: RunArguments,
) -> int:
    """Run a goal. With - it is read from stdin."""
    launcher = replace(arguments, options=with_no_branch(arguments.options, no_branch)).launcher()
    followed = run_to_continue(latest, run_id, launcher.home_path, workspace)
    if goal == "-":
        goal = sys.stdin.buffer.read(4 * MAX_GOAL_LENGTH + 1).decode("utf-8-sig", errors="replace")
    return arguments.execute(launcher.new_run(goal, agent, workspace, followed))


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
