"""`fleet run` and `fleet resume`."""

import math
import os
import sys
from dataclasses import replace
from pathlib import Path

import click

from fleet.cli.attend import attend
from fleet.cli.options import FOLDER, home_option, json_option, model_option, the_home
from fleet.contracts.agent import Budget
from fleet.contracts.outcomes import Part
from fleet.folders import load_home
from fleet.runtime import sitting
from fleet.runtime.preflight import LONGEST_GOAL, agent_named
from fleet.runtime.wiring import laid_over
from fleet.store.runs import Order, RunFolder


def _budget(context: click.Context, option: click.Parameter, values: tuple[str, ...]) -> Budget:
    amounts: dict[str, float] = {}
    for value in (each for text in values for each in text.split(",")):
        name, _, amount = value.strip().partition("=")
        try:
            amounts[name] = int(amount) if name == "tokens" else float(amount)
        except ValueError:
            amounts[name] = math.nan
        if name not in ("usd", "tokens", "minutes") or not 0 < amounts[name] < math.inf:
            raise click.BadParameter(f'"{value}" is not of the form usd=5, tokens=200000 or minutes=30.')
    return Budget(amounts.get("usd"), int(amounts.get("tokens", 0)) or None, amounts.get("minutes"))


budget_option = click.option(
    "--budget", multiple=True, callback=_budget, metavar="KIND=N", help="usd=5, tokens=200000 or minutes=30."
)
approve_option = click.option(
    "--approve", multiple=True, metavar="TOOL", help="Approve every call to this tool in this run."
)


@click.command()
@click.argument("goal")
@click.option("--agent", help="Send the goal to this agent with no plan. It is still gated.")
@click.option(
    "--workspace", type=FOLDER, default=".", help="The folder that agents work on. Default: this one."
)
@click.option("--no-apply", is_flag=True, help="Leave accepted changes as a patch in the run's folder.")
@approve_option
@budget_option
@model_option
@home_option
@json_option
def run(
    goal: str,
    agent: str | None,
    workspace: Path,
    no_apply: bool,
    approve: tuple[str, ...],
    budget: Budget,
    model: str | None,
    home: Path | None,
    as_json: bool,
) -> int:
    """Run a goal. With - it is read from stdin."""
    loaded = load_home(the_home(home), os.environ, model)
    if goal == "-":
        goal = sys.stdin.buffer.read(4 * LONGEST_GOAL + 1).decode("utf-8-sig", errors="replace")
    goal = goal.strip()
    order = Order(
        goal,
        str(workspace.resolve()),
        parts=(Part("a", agent_named(loaded, agent).name, goal),) if agent is not None else (),
        model=model or loaded.env.get("FLEET_MODEL"),
        apply=not no_apply,
        approve=approve,
        budget=budget,
    )
    return attend(lambda audience: sitting.start(loaded, order, audience), as_json)


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--answer", help="Answer the root's question.")
@approve_option
@budget_option
@model_option
@home_option
@json_option
def resume(
    run_id: str | None,
    answer: str | None,
    approve: tuple[str, ...],
    budget: Budget,
    model: str | None,
    home: Path | None,
    as_json: bool,
) -> int:
    """Go on with a run, by default the latest. No finished step is repeated."""
    path = the_home(home)
    folder = RunFolder.find(path / "state", run_id)
    order = folder.header().order
    order = replace(
        order,
        model=model or order.model,
        approve=tuple(dict.fromkeys(order.approve + approve)),
        budget=laid_over(order.budget, budget),
    )
    loaded = load_home(path, os.environ, order.model)
    return attend(lambda audience: sitting.resume(loaded, folder, order, answer, audience), as_json)
