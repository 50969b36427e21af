"""The options and the output that commands share."""

import json
import os
from pathlib import Path

import click

from fleet.reports.text import plain

FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

home_option = click.option(
    "--home", type=FOLDER, help="The folder that holds agents/. Default: FLEET_HOME, else the nearest upward."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
model_option = click.option("--model", help="Replace the default model. Default: FLEET_MODEL.")


def the_home(path: Path | None) -> Path:
    from fleet.folders import find_home

    return find_home(path, os.environ, Path.cwd())


def emit(text: str, *, err: bool = False) -> None:
    """Print text that may come from a file or a model. Results go to stdout and progress to stderr."""
    click.echo(plain(text), err=err)


def emit_json(value: object) -> None:
    click.echo(json.dumps(value, indent=2))
