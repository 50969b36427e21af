"""`fleet audit`: show everything that each agent is able to do."""

import os
from pathlib import Path

import click

from fleet.cli.options import home_option, home_path, json_option, model_option
from fleet.cli.output import emit, emit_json
from fleet.config import load_home
from fleet.reports import audit as report
from fleet.runtime.audit import audit_home
from fleet.runtime.preflight import agent_named
from fleet.workspace.sandbox.backends import NoSandbox, sandbox_name


@click.command()
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@click.option("--mermaid", is_flag=True, help="Print a Mermaid chart.")
@click.option("--strict", is_flag=True, help="Exit 1 if there is a warning.")
@home_option
@model_option
@json_option
def audit(
    agents: tuple[str, ...], mermaid: bool, strict: bool, home: Path | None, model: str | None, as_json: bool
) -> int:
    """Show all that each agent can cause, through its subagents too. Calls no model."""
    if mermaid and as_json:
        raise click.UsageError("Give --json or --mermaid, not both.")
    loaded = load_home(home_path(home), os.environ, model)
    try:
        sandbox = sandbox_name(loaded.sandbox)
    except NoSandbox:
        sandbox = None
    found = audit_home(loaded, [agent_named(loaded, name).name for name in agents], sandbox)
    if as_json:
        emit_json(report.as_json(found))
    else:
        emit(report.as_mermaid(found) if mermaid else report.as_tree(found))
    return 1 if strict and found.warnings else 0
