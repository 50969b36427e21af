"""`fleet calibrate`: measure the grader against labelled examples."""

import asyncio
import itertools
import os
import random
from pathlib import Path

import click

from fleet.cli.options import home_option, home_path, json_option, model_option
from fleet.cli.output import emit, emit_json
from fleet.config import load_home
from fleet.evals.calibration.agreement import measure
from fleet.evals.calibration.examples import read_examples
from fleet.evals.calibration.grading import GradedExample, grade_examples
from fleet.reports.calibration import calibration_text
from fleet.reports.text import one_line
from fleet.runtime.preflight import agent_named
from fleet.store.secrets import Secrets
from fleet.types.agent import GENERAL_RUBRIC, Rubric
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig

DEFAULT_FILE = "evals/calibration.yaml"


@click.command()
@click.argument("file", required=False, type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("--sample", type=click.IntRange(min=1), metavar="N", help="Grade only N examples, at random.")
@click.option("--seed", type=int, default=0, metavar="S", help="The seed of the sample. Default: 0.")
@click.option("--agent", help="Grade by this agent's rubric. Default: the general rubric.")
@model_option
@home_option
@json_option
def calibrate(
    file: Path | None,
    sample: int | None,
    seed: int,
    agent: str | None,
    model: str | None,
    home: Path | None,
    as_json: bool,
) -> int:
    """Measure the grader against labelled examples, by default those of evals/calibration.yaml."""
    loaded = load_home(home_path(home), os.environ, model)
    if file is None and not (loaded.path / DEFAULT_FILE).exists():
        raise FleetError(f"There is no {DEFAULT_FILE} in {loaded.path}. Name a file of labelled examples.")
    rubric, secrets = _rubric(loaded, agent), Secrets.of(loaded)
    examples = read_examples(file or loaded.path / DEFAULT_FILE, loaded.path)
    sampled = None
    if sample and sample < len(examples):
        sampled = {"of": len(examples), "seed": seed}
        examples = [examples[at] for at in sorted(random.Random(seed).sample(range(len(examples)), sample))]
    done = itertools.count(1)

    def notify(line: str) -> None:
        emit(secrets.redact(line), err=True)

    def watch(graded: GradedExample) -> None:
        name, label = one_line(secrets.redact(graded.example.name)), graded.example.label
        notify(f"[{next(done)}/{len(examples)}] {name}: labelled {label}, graded {graded.said}")

    graded = asyncio.run(grade_examples(examples, rubric, loaded, watch, notify))
    grader = loaded.agents[loaded.grader]
    about = {"grader": grader.name, "model": str(grader.model), "rubric": rubric.name, "sample": sampled}
    report = secrets.redact_json(about | measure(graded))
    if as_json:
        emit_json(report)
    else:
        emit(calibration_text(report))
    return 1 if report["ungraded"] else 0


def _rubric(home: HomeConfig, agent: str | None) -> Rubric:
    rubric = GENERAL_RUBRIC if agent is None else agent_named(home, agent).judged_by
    if not rubric.criteria:
        raise FleetError(f"The rubric of {agent} has only checks, so the grader has nothing to score.")
    return rubric
