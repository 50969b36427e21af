"""The options and the output that commands share."""

import contextlib
import json
import os
import sys
from pathlib import Path

import click

from fleet.reports.text import printable

NO_DRAWING = ("", "dumb", "unknown")
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

home_option = click.option(
    "--home", type=FOLDER, help="The folder that holds agents/. Default: FLEET_HOME, else the nearest upward."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
events_option = click.option("--events", is_flag=True, help="Stream events as JSON Lines, the report last.")
model_option = click.option("--model", help="Replace the default model. Default: FLEET_MODEL.")


def home_path(path: Path | None) -> Path:
    from fleet.config import find_home

    return find_home(path, os.environ, Path.cwd())


def is_interactive() -> bool:
    """Whether a person is reading both streams, on a terminal that can be drawn on."""
    if os.environ.get("CI", "").lower() not in ("", "0", "false") or os.environ.get("TERM", "") in NO_DRAWING:
        return False
    return all(each and each.isatty() and "utf" in each.encoding.lower() for each in (sys.stdout, sys.stderr))


def emit(text: str, *, err: bool = False) -> None:
    """Print text that may come from a file or a model. Results go to stdout and progress to stderr."""
    _write(printable(text), err=err)


def emit_progress(line: str) -> None:
    """Print a line of progress. A closed stderr must not cost the user the work."""
    with contextlib.suppress(OSError):
        emit(line, err=True)


def emit_json(value: object) -> None:
    _write(json.dumps(value, indent=2), err=False)


def _write(text: str, *, err: bool) -> None:
    try:
        click.echo(text, err=err, color=True)  # It holds no control codes, so click need not strip any.
    except BrokenPipeError:
        # A reader such as `head` has seen enough. The command still ends its work, with its own exit code.
        with open(os.devnull, "w") as nowhere:
            if err and os.path.sameopenfile(1, 2):  # During a run, what tools print is led there too.
                os.dup2(nowhere.fileno(), 1)
            os.dup2(nowhere.fileno(), 2 if err else 1)
