"""`fleet plan`: a graph's shape, and what the rule table says of it."""

import os
from pathlib import Path

import click

from fleet.cli.options import emit, emit_json, home_option, home_path, json_option, model_option
from fleet.config import load_home
from fleet.graphs.analysis import analyze, last_run
from fleet.graphs.fake_edges import without_fake_edges
from fleet.reports.plan import as_mermaid, as_text
from fleet.runtime.preflight import agent_named
from fleet.types.errors import FleetError


@click.command()
@click.argument("agent")
@click.option("--mermaid", is_flag=True, help="Print a Mermaid chart.")
@home_option
@model_option
@json_option
def plan(agent: str, mermaid: bool, home: Path | None, model: str | None, as_json: bool) -> None:
    """Show a graph's shape and what the rule table says. Calls no model."""
    if mermaid and as_json:
        raise click.UsageError("Give --json or --mermaid, not both.")
    loaded = load_home(home_path(home), os.environ, model)
    chosen = agent_named(loaded, agent)
    if (graph := chosen.graph or chosen.small_graph) is None:
        graphs = ", ".join(name for name, each in loaded.agents.items() if each.graph or each.small_graph)
        advice = f"Name a graph: {graphs}." if graphs else "Add one to its folder to make it a graph."
        raise FleetError(f"{chosen.name} has no graph.yaml, so there is nothing to draw. {advice}")
    measured = last_run(loaded.state, chosen.name, without_fake_edges(graph, loaded))
    found = analyze(chosen, graph, loaded, measured)
    if graph is chosen.small_graph:
        click.echo(f"{chosen.name} runs this graph only when its model is small.", err=True)
    if as_json:
        emit_json(found)
    else:
        emit(as_mermaid(found) if mermaid else as_text(found))
