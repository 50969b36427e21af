"""The flags of the commands that start or resume a run, built from the options in `RunRequest`."""

import functools
import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, fields
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from fleet.cli.options import FOLDER, events_option, home_option, home_path, json_option, model_option
from fleet.cli.temporal_options import Command, TemporalOptions, execute_run, on_option
from fleet.types.run_request import EntryPoint, Option, options_of

if TYPE_CHECKING:
    from fleet.runtime.launch import Launcher, PreparedRun


workspace_option = click.option(
    "--workspace", type=FOLDER, default=".", help="The folder that agents work on. Default: this one."
)


@dataclass(frozen=True, slots=True)
class RunArguments:
    """The parsed options that `run`, `resume` and `parked retry` share. `options` holds the run options.

    The methods import what they use, so that the rest of `fleet parked` starts without the runtime.
    """

    options: Mapping[str, Any]
    on: TemporalOptions | None
    model: str | None
    home: Path | None
    as_json: bool
    events: bool

    def launcher(self) -> "Launcher":
        from fleet.runtime.launch import Launcher

        # Workers load every folder, and check that their agents are the same as this command's.
        return Launcher(
            home_path(self.home), os.environ, self.model, self.options, whole_home=self.on is not None
        )

    def execute(self, run: "PreparedRun") -> int:
        """Execute a run where `--on` says, print its report, and return the exit code."""
        from fleet.cli.terminal import EventStream, run_in_terminal

        stream = EventStream(run.home) if self.events else None
        return run_in_terminal(functools.partial(execute_run, self.on, run), self.as_json, stream)


def run_arguments(entry_point: EntryPoint) -> Callable[[Command], Command]:
    """Add the options of a command that executes runs. The command gets them as `arguments`."""

    def decorate(command: Command) -> Command:
        @run_options(entry_point)
        @on_option
        @model_option
        @home_option
        @json_option
        @events_option
        @functools.wraps(command)
        def parsed(**given: Any) -> int:
            arguments = RunArguments(**{each.name: given.pop(each.name) for each in fields(RunArguments)})
            return command(arguments=arguments, **given)

        return parsed

    return decorate


def run_options(entry_point: EntryPoint) -> Callable[[Command], Command]:
    """Add a flag for each run option of a command. The command gets their values as `options`, by keyword."""
    options = options_of(entry_point)

    def decorate(command: Command) -> Command:
        @functools.wraps(command)
        def parsed(**given: Any) -> int:
            values = {option.keyword: given.pop(option.keyword) for option in options}
            return command(options=values, **given)

        decorated: Command = parsed
        for option in reversed(options):
            decorated = flag_for(option, option.help_for.get(entry_point))(decorated)
        return decorated

    return decorate


def flag_for(option: Option, help_text: str | None = None) -> Callable[[Command], Command]:
    """Return the click option for a run option."""

    def convert(context: click.Context, parameter: click.Parameter, value: Any) -> Any:
        if option.takes is bool:
            return value != option.default
        try:
            return option.parse(value) if option.parse and value is not None else value
        except ValueError as error:
            raise click.BadParameter(str(error)) from None

    types: dict[type, Any] = {Path: click.Path(path_type=Path), int: click.IntRange(min=option.minimum)}
    return click.option(
        option.flag,
        option.keyword,
        help=help_text or option.help,
        metavar=option.metavar,
        multiple=option.repeatable,
        is_flag=option.takes is bool,
        type=types.get(option.takes),
        callback=convert,
    )
