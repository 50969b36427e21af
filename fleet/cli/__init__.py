"""The `fleet` command. Each subcommand parses, calls and prints, and is imported only when it is used."""

import functools
import gc
import importlib
import os
import sys
import warnings
from typing import TYPE_CHECKING, Any

import click

from fleet.reports.text import one_line, printable
from fleet.types.errors import FleetError

if TYPE_CHECKING:
    from click.shell_completion import CompletionItem

COMMANDS = {
    "run": "run:run",
    "resume": "run:resume",
    "runs": "runs:runs",
    "show": "runs:show",
    "approve": "approve:approve",
    "deny": "approve:deny",
    "parked": "parked:parked",
    "serve": "serve:serve",
    "worker": "worker:worker",
    "scorecard": "scorecard:scorecard",
    "calibrate": "calibrate:calibrate",
    "check": "folders:check",
    "list": "folders:list_agents",
    "audit": "audit:audit",
    "plan": "plan:plan",
    "doctor": "doctor:doctor",
    "completion": "completion:completion",
    "init": "folders:init",
    "new": "folders:new",
    "import": "importing:import_agents",
}


class Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in COMMANDS:
            return None
        module, name = COMMANDS[cmd_name].split(":")
        command: click.Command = getattr(importlib.import_module(f"fleet.cli.{module}"), name)
        return command

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        from fleet.cli.help import write_sections

        write_sections(
            {name: found for name in COMMANDS if (found := self.get_command(ctx, name))}, formatter
        )

    def shell_complete(self, ctx: click.Context, incomplete: str) -> "list[CompletionItem]":
        """By name alone, so that no command is imported."""
        from click.shell_completion import CompletionItem

        names = [CompletionItem(name) for name in COMMANDS if name.startswith(incomplete)]
        return names + click.Command.shell_complete(self, ctx, incomplete)


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fleet-agents", prog_name="fleet")
def fleet() -> None:
    """Run a goal with a team of AI agents that live in folders.

    \b
    Start with:  fleet init, fleet doctor, fleet run "your goal"
    For more:    fleet COMMAND --help
    """


def execute(command: click.Command, name: str) -> None:
    """Run a command so that a user's mistake exits 2 and Ctrl-C exits 130, with no traceback."""
    # By default Python looks for cycles so often that it walks the modules over and over as they load.
    gc.set_threshold(100_000)
    streams: Any = sys.stdout, sys.stderr
    for stream in streams:
        stream.reconfigure(errors="backslashreplace")
    warnings.showwarning = _show_warning
    if f"_{name.upper()}_COMPLETE" in os.environ:
        from fleet.cli.completion import add_completions

        add_completions(command, os.environ.get("COMP_WORDS", "").split()[1:])
    try:
        sys.exit(command.main(prog_name=name, standalone_mode=False) or 0)
    except click.ClickException as error:
        error.show()
        sys.exit(2)
    except FleetError as error:
        click.echo(printable(str(error)), err=True)
        sys.exit(2)
    except click.Abort:
        click.echo("Interrupted. Run the command again to start over.", err=True)
        sys.exit(130)


def _show_warning(message: Warning | str, *where: object, **more: object) -> None:
    _warn_once(str(message))


@functools.cache
def _warn_once(text: str) -> None:
    """Python repeats a warning whenever a library has touched its filters, which can be at every call."""
    # click.echo would write beneath the live view, and leave stale rows of it on the screen.
    print(printable(f"warning: {one_line(text, 500)}"), file=sys.stderr)


def main() -> None:
    execute(fleet, "fleet")
