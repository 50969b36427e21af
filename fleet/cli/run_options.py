"""The options of the commands that start or resume a run."""

import functools
import math
import os
from collections.abc import Callable, Coroutine
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fleet.cli.options import FOLDER, events_option, home_option, home_path, json_option, model_option
from fleet.cli.temporal_options import Command, TemporalOptions, on_option, placed
from fleet.types.agent import Budget

if TYPE_CHECKING:
    from fleet.runtime.run_report import RunReport
    from fleet.store.runs import RunRequest
    from fleet.types.home import HomeConfig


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
test_option = click.option(
    "--test", metavar="COMMAND", help="The project's test command for this run, in place of project.test."
)
workspace_option = click.option(
    "--workspace", type=FOLDER, default=".", help="The folder that agents work on. Default: this one."
)


@dataclass(frozen=True, slots=True)
class RunOptions:
    """The options that `run`, `resume` and `parked retry` share.

    The methods import what they use, so that the rest of `fleet parked` starts without the runtime.
    """

    approve: tuple[str, ...]
    budget: Budget
    max_items: int | None
    test: str | None
    on: TemporalOptions | None
    model: str | None
    home: Path | None
    as_json: bool
    events: bool

    def load_home(self, model: str | None) -> "HomeConfig":
        from fleet.config import load_home

        return load_home(home_path(self.home), os.environ, model)

    def amend(self, order: "RunRequest") -> "RunRequest":
        from fleet.runtime.new_request import amended

        return amended(order, self.model, self.approve, self.budget, self.max_items, self.test)

    def execute(
        self,
        home: "HomeConfig",
        order: "RunRequest",
        sitting: Callable[..., Coroutine[Any, Any, "RunReport"]],
    ) -> int:
        """Run a sitting where `--on` says, print its report, and return the exit code."""
        from fleet.cli.stream import EventStream
        from fleet.cli.terminal import run_in_terminal

        stream = EventStream(home) if self.events else None
        return run_in_terminal(placed(self.on, home, order.model, sitting), self.as_json, stream)


def run_options(command: Command) -> Command:
    """Gives the command `options`, a `RunOptions`."""

    @functools.wraps(command)
    def parsed(**given: Any) -> int:
        options = RunOptions(**{each.name: given.pop(each.name) for each in fields(RunOptions)})
        return command(options=options, **given)

    decorated: Command = parsed
    in_help_order = (approve_option, budget_option, max_items_option, test_option, on_option)
    for option in reversed((*in_help_order, model_option, home_option, json_option, events_option)):
        decorated = option(decorated)
    return decorated
