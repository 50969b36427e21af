"""`scorecard --compare`: run the same cases on several models, and print how they did."""

import asyncio
import itertools
import os
import signal
from collections.abc import Sequence
from pathlib import Path

import click

from fleet.cli.options import home_path
from fleet.cli.output import emit, emit_json, emit_progress, write_output
from fleet.cli.signals import INTERRUPTED, cancel_on
from fleet.evals.comparison.plan import plan_comparison
from fleet.evals.comparison.results import CaseTrials, Comparison
from fleet.evals.comparison.running import ComparisonRunner
from fleet.evals.suite import CaseFilter, load_suite
from fleet.reports.comparison import comparison_text, progress_line
from fleet.reports.run import cost
from fleet.reports.text import count, one_line

_ALLOWED = {"compared", "agents", "tags", "cases", "trials", "model", "home", "as_json", "html"}
_LIVE = "calls the models, and leaves the recordings alone"
_REFUSALS = {
    "record": _LIVE,
    "replay": _LIVE,
    "on": "runs on this machine, since a worker has one default model",
    "out": "writes no scorecard, and prints its result as a table or with --json",
}


def compare_models(
    models: Sequence[str],
    home: Path | None,
    model: str | None,
    selection: CaseFilter,
    trials: int,
    html: Path | None,
    as_json: bool,
) -> int:
    """Compare the models, and return 1 if a trial errored. `model` is the default for the judges."""
    _require_usable_options(click.get_current_context(), models, html)
    plan = plan_comparison(load_suite(home_path(home), os.environ, model, selection), models)
    cases, finished = sum(len(row.cases) for row in plan.rows), itertools.count(1)

    def watch(model: str, agent: str, name: str, case: CaseTrials) -> None:
        emit_progress(f"[{next(finished)}/{cases * len(models)}] {progress_line(model, agent, name, case)}")

    runner = ComparisonRunner(plan, trials, watch, emit_progress)

    async def run() -> Comparison:
        cancel_on(signal.SIGTERM)
        await runner.check_models()
        in_all = count(cases * len(models) * trials, "trial")
        emit_progress(f"Comparing {len(models)} models on {count(cases, 'case')}: {in_all}.")
        for judge, specs in plan.judges.items():
            emit_progress(one_line(f"{judge} judges, and stays on {', '.join(map(str, specs))}.", 300))
        return await runner.run()

    try:
        comparison = asyncio.run(run())
    except (KeyboardInterrupt, asyncio.CancelledError):
        emit(
            f"\nInterrupted, and nothing was written. Spent on what finished: {cost(runner.spent)}", err=True
        )
        return INTERRUPTED
    # The result has cost money, so it is printed before a write can fail.
    if as_json:
        emit_json(comparison.to_json())
    else:
        emit(comparison_text(comparison))
    if html:
        from fleet.reports.html.comparison import comparison_html

        write_output(html, comparison_html(comparison))
    return 0 if comparison.complete else 1


def _require_usable_options(context: click.Context, models: Sequence[str], html: Path | None) -> None:
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name not in _ALLOWED and source is click.core.ParameterSource.COMMANDLINE:
            why = _REFUSALS.get(option.name or "", "compares models with each other, once")
            raise click.UsageError(f"--compare {why}. Leave out {option.opts[0]}.")
    if len(models) < 2:
        raise click.UsageError(
            "Give --compare once for each of two or more models. The usual one is `default`."
        )
    if html and html.suffix.lower() == ".json":
        raise click.UsageError(f"--html would write a page to {html}. For JSON, use --json.")
