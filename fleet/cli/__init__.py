"""The `fleet` command. Each subcommand parses, calls and prints, and is imported only when it is used."""

import functools
import gc
import os
import sys
import warnings
from typing import Any

import click

from fleet.cli.commands import LazyGroup
from fleet.reports.text import one_line, printable
from fleet.types.errors import FleetError


@click.group(cls=LazyGroup, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(package_name="fleet-agents", prog_name="fleet")
def fleet() -> None:
    """Run a goal with a team of AI agents that live in folders.

    \b
    Start with:  fleet init, fleet doctor, fleet run "your goal"
    For more:    fleet COMMAND --help
    """


def execute(command: click.Command, name: str) -> None:
    """Run a command so that a user's mistake exits 2 and Ctrl-C exits 130, with no traceback."""
    # At the default threshold, the garbage collector scans the modules again and again as they load.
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
    """Print a warning once.

    Python repeats one whenever a library changes its filters, which can be at every call.
    """
    # click.echo would write beneath the live view, and leave stale rows of it on the screen.
    print(printable(f"warning: {one_line(text, 500)}"), file=sys.stderr)


def main() -> None:
    execute(fleet, "fleet")
