"""The options of the commands that start or resume a run."""

import math

import click

from fleet.cli.elsewhere import Command, on_option
from fleet.cli.options import FOLDER, events_option, home_option, json_option, model_option
from fleet.contracts.agent import Budget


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
max_items_option = click.option(
    "--max-items", type=click.IntRange(min=1), metavar="N", help="Let each fan-out do N items before it asks."
)
approve_option = click.option(
    "--approve", multiple=True, metavar="TOOL", help="Approve every call to this tool in this run."
)
workspace_option = click.option(
    "--workspace", type=FOLDER, default=".", help="The folder that agents work on. Default: this one."
)


def sitting_options(command: Command) -> Command:
    """Those that `run`, `resume` and `parked retry` share, in the order of their help."""
    options = (approve_option, budget_option, max_items_option, on_option)
    for option in reversed((*options, model_option, home_option, json_option, events_option)):
        command = option(command)
    return command
