"""`fleet doctor`: whether a home can run on this machine."""

import os
from dataclasses import asdict
from pathlib import Path

import click

from fleet.cli.options import home_option, json_option, model_option
from fleet.cli.output import emit, emit_json, is_interactive
from fleet.cli.run_options import flag_for, workspace_option
from fleet.reports.doctor import MARKS, doctor_text
from fleet.reports.text import printable
from fleet.runtime.doctor.diagnose import diagnose
from fleet.types.run_request import OPTIONS

COLOURS = {"ready": "green", "note": "yellow", "miss": "red"}


@click.command()
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@click.option("--call", is_flag=True, help="Make one tiny real call to each model.")
@click.option(
    "--live",
    is_flag=True,
    help="Test each model's tool calls, structured replies and streams, and send a test notification.",
)
@workspace_option
@flag_for(OPTIONS["test"])
@model_option
@home_option
@json_option
def doctor(
    agents: tuple[str, ...],
    call: bool,
    live: bool,
    workspace: Path,
    test: str | None,
    model: str | None,
    home: Path | None,
    as_json: bool,
) -> int:
    """Say whether the models, sandbox, tests and agents are ready. Each miss comes with its fix.

    A shipped specialist that is not set up is only a note, unless you name it.
    """
    findings = diagnose(
        home, os.environ, model, call=call, live=live, workspace=workspace, test=test, needed=agents
    )
    ready = all(finding.status != "miss" for finding in findings)
    if as_json:
        emit_json({"version": 1, "ready": ready, "findings": [asdict(finding) for finding in findings]})
    elif is_interactive() and not os.environ.get("NO_COLOR"):
        click.echo(_coloured(printable(doctor_text(findings))))
    else:
        emit(doctor_text(findings))
    return 0 if ready else 1


def _coloured(text: str) -> str:
    for status, mark in MARKS.items():
        text = text.replace(f"\n  {mark} ", f"\n  {click.style(mark, COLOURS[status])} ")
    return text
