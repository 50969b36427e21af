"""`fleet improve`: propose better instructions for an agent, and test them on cases that were held out."""

import contextlib
import os
import tempfile
from pathlib import Path

import click

from fleet.cli.options import home_option, home_path, json_option, model_option
from fleet.cli.output import emit, emit_json, emit_progress
from fleet.cli.run_options import flag_for
from fleet.cli.signals import INTERRUPTED, interrupt_on_term_or_hangup
from fleet.config import read_home
from fleet.evals.improve import improvement
from fleet.evals.improve.parked import parked_cases
from fleet.evals.improve.target import improvable_agent, load_target
from fleet.parsing.models import model_parser
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.reports.improvement import improvement_text
from fleet.store.secrets import Secrets
from fleet.types.agent import Budget
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import ModelSpec
from fleet.types.run_request import OPTIONS


@click.command()
@click.argument("agent")
@click.option(
    "--with", "proposer", metavar="MODEL", help="The model that proposes. Default: the agent's own."
)
@click.option("--apply", is_flag=True, help="Write a proposal that is kept to the agent's instructions.")
@click.option("--from-parked", is_flag=True, help="Also train on the agent's parked items.")
@flag_for(OPTIONS["budget"])
@model_option
@home_option
@json_option
def improve(
    agent: str,
    proposer: str | None,
    apply: bool,
    from_parked: bool,
    budget: Budget,
    model: str | None,
    home: Path | None,
    as_json: bool,
) -> int:
    """Propose better instructions, and test them on unseen cases."""
    loaded = read_home(home_path(home), os.environ, model)
    chosen, secrets = improvable_agent(loaded, agent), Secrets.of(loaded.home)
    spec = None if proposer is None else _model_named(proposer, loaded.home)

    def notify(line: str) -> None:
        emit_progress(secrets.redact(line))

    with (
        interrupt_on_term_or_hangup(),
        tempfile.TemporaryDirectory(prefix="fleet-cases-", ignore_cleanup_errors=True) as folder,
    ):
        scratch = Path(folder)
        try:
            added = parked_cases(chosen, loaded.home, scratch / "parked", notify) if from_parked else []
            target = load_target(loaded, chosen, spec, added)
            result = improvement.improve(target, budget, apply=apply, scratch=scratch, notify=notify)
        except KeyboardInterrupt:
            notify("Interrupted. Run the same command again to go on from here.")
            return INTERRUPTED
    report = secrets.redact_json(result.to_json())
    if as_json:
        emit_json(report)
    else:
        emit(improvement_text(report))
    return 0 if report["kept"] else 1


def _model_named(name: str, home: HomeConfig) -> ModelSpec:
    option = SourceFile(home.path, home.path, home.path, [])
    with contextlib.suppress(Invalid):
        return model_parser(home.models).read(YamlNode(name, option, 1))
    raise FleetError(f"--with: {option.errors[0].message}")
