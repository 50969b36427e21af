"""The options that many commands share."""

import os
from pathlib import Path

import click

from fleet.cli.output import emit as emit
from fleet.cli.output import emit_json as emit_json

FILE = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)
FOLDER = click.Path(exists=True, file_okay=False, path_type=Path)

home_option = click.option(
    "--home", type=FOLDER, help="The folder that holds agents/. Default: FLEET_HOME, else the nearest upward."
)
json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
events_option = click.option("--events", is_flag=True, help="Stream events as JSON Lines, the report last.")
model_option = click.option("--model", help="Replace the default model. Default: FLEET_MODEL.")


def home_path(path: Path | None) -> Path:
    """Return the home that `--home` names, else FLEET_HOME, else the nearest one above this folder."""
    from fleet.config import find_home

    return find_home(path, os.environ, Path.cwd())
