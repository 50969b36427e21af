"""`scorecard`: run the eval cases, and compare the result with a baseline."""

import asyncio
import functools
import json
import os
import shlex
import signal
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

import click

from fleet.cli import execute
from fleet.cli.options import FILE, home_option, home_path, json_option, model_option
from fleet.cli.output import emit, emit_json, emit_progress, write_output
from fleet.cli.scorecard_watch import watch_and_score
from fleet.cli.signals import INTERRUPTED, cancel_on
from fleet.cli.temporal_options import TemporalOptions, on_option, on_workers
from fleet.evals.case_runner import RunMode
from fleet.evals.scorecard.baseline import baseline_at, in_hidden_home, merged, read_baseline
from fleet.evals.scorecard.diff import Diff, DiffOptions, compare, exit_code
from fleet.evals.scorecard.file import MAX_TRIALS
from fleet.evals.scorecard.results import CaseResult, Scorecard
from fleet.evals.scorecard.statistics import CaseKey
from fleet.evals.suite import CaseFilter, load_suite, require_something_ran
from fleet.evals.watch import IncrementalScorer
from fleet.reports.junit import card_junit
from fleet.reports.scorecard import card_markdown, card_text, case_line, diff_text
from fleet.reports.text import one_line
from fleet.types.messages import Json


@click.command(context_settings={"help_option_names": ["-h", "--help"]})
@click.argument("agents", metavar="[AGENT]...", nargs=-1)
@click.option("--diff", "old", metavar="OLD", help="Compare with this scorecard: a file, or GITREF:path.")
@click.option("--allow", multiple=True, metavar="AGENT/CASE", help="Waive a case's or an agent's regression.")
@click.option("--strict-policy", is_flag=True, help="Count a wider policy as a regression.")
@click.option("--record", is_flag=True, help="Call the model for stale cases, and keep its replies.")
@click.option("--replay", is_flag=True, help="Use the recordings: no key, network or model.")
@click.option("--trials", type=click.IntRange(1, MAX_TRIALS), default=1, help="Runs of each model case.")
@click.option("--tag", "tags", multiple=True, help="Run only the cases with this tag.")
@click.option(
    "--case", "cases", multiple=True, metavar="NAME", help="Run only this case: NAME, AGENT/NAME or a glob."
)
@click.option(
    "--compare",
    "compared",
    multiple=True,
    metavar="MODEL",
    help="Compare quality and cost with this as the default model. Give it twice or more.",
)
@click.option("--watch", is_flag=True, help="Keep running, and score again what each edit touches.")
@click.option("--list", "only_list", is_flag=True, help="List the cases, and run none.")
@click.option(
    "--out", type=FILE, default="scorecard.json", show_default=True, help="Write the scorecard here."
)
@click.option("--junit", type=FILE, help="Also write JUnit XML.")
@click.option("--markdown", type=FILE, help="Also write Markdown, for a pull request.")
@click.option("--html", type=FILE, help="Also write a page, with old and new output side by side.")
@on_option
@model_option
@home_option
@json_option
def scorecard(
    agents: tuple[str, ...],
    old: str | None,
    allow: tuple[str, ...],
    strict_policy: bool,
    record: bool,
    replay: bool,
    trials: int,
    tags: tuple[str, ...],
    cases: tuple[str, ...],
    compared: tuple[str, ...],
    watch: bool,
    only_list: bool,
    out: Path,
    junit: Path | None,
    markdown: Path | None,
    html: Path | None,
    on: TemporalOptions | None,
    model: str | None,
    home: Path | None,
    as_json: bool,
) -> int:
    """Run the agents' eval cases, and compare with a baseline.

    Exits 1 on a red row (with --diff, on a regression), and 4 if only stale recordings are wrong.
    """
    if compared:
        from fleet.cli.scorecard_compare import compare_models

        return compare_models(compared, home, model, CaseFilter(agents, tags, cases), trials, html, as_json)
    _require_compatible(record, replay, old, bool(allow or strict_policy))
    found = home_path(home)
    out = in_hidden_home(out, found)
    if old and (hidden := in_hidden_home(Path(old), found)) != Path(old):
        old = str(hidden)
    _require_distinct_files(old, out, {"--junit": junit, "--markdown": markdown, "--html": html})
    if watch:
        _require_watch_options(click.get_current_context())
    baseline = None if old is None else read_baseline(old)
    selection, partial = CaseFilter(agents, tags, cases), bool(agents or tags or cases)
    # The default file holds the last run, whatever that covered.
    named = click.get_current_context().get_parameter_source("out") is not click.core.ParameterSource.DEFAULT
    load = functools.partial(load_suite, found, os.environ, model, selection)
    suite = load(compared=baseline is not None and not only_list)
    if only_list:
        _print_listing(suite.listing(), as_json)
        return 0

    mode: RunMode = "record" if record else "replay" if replay else "live"
    if watch:
        return watch_and_score(
            suite.reading.home.path, load, IncrementalScorer(mode, trials, _print_case, emit_progress)
        )

    keeps_rows = partial and named and baseline_at(out) is not None

    async def score() -> tuple[Scorecard, set[CaseKey]]:
        async with on_workers(on, suite, model, emit_progress) as runnable:
            cancel_on(signal.SIGTERM)
            return await runnable.score_against(
                baseline, mode=mode, trials=trials, watch=_print_case, notify=emit_progress
            )

    try:
        card, cleared = asyncio.run(score())
    except (KeyboardInterrupt, asyncio.CancelledError):
        emit(f"\nInterrupted. No scorecard was written{'; finished recordings are kept' * record}.", err=True)
        return INTERRUPTED

    diff = None
    if old and baseline:
        baseline = suite.selection.part_of(baseline, card)
        diff = compare(baseline, card, old, DiffOptions(allow, strict_policy, cleared))
    require_something_ran(card, diff)
    code = exit_code(card, diff)
    if old and _same_file(Path(old), out) and (cause := _why_not_a_baseline(card, code, partial, cleared)):
        out, keeps_rows = _spare_path(out), False
        emit(f"{old} is left as it was, since this run {cause}. Writing {out}.", err=True)
    _write_results(card, diff, as_json, lambda: _store(card, out, selection, keeps_rows), junit, markdown)
    if html:
        from fleet.reports.html.scorecard import card_html

        write_output(html, card_html(card, diff, baseline))
    if record and not (old or partial) and out.name == "baseline.json":
        emit_progress(_next_step(card, out))
    return code


def main() -> None:
    execute(scorecard, "scorecard")


def _print_case(agent: str, case: CaseResult) -> None:
    emit_progress(case_line(agent, replace(case, detail=None)))


def _print_listing(listing: list[Json], as_json: bool) -> None:
    if as_json:
        emit_json({"version": 1, "cases": listing})
        return
    for case in listing:
        marks = [f"#{tag}" for tag in case["tags"]] + [
            f"({key})" for key in ("scripted", "skip") if case[key]
        ]
        emit(one_line(" ".join([f"{case['agent']}/{case['name']}", *marks]), 300))


def _store(card: Scorecard, out: Path, selection: CaseFilter, keeps_rows: bool) -> None:
    """Write the scorecard. With `keeps_rows`, what the file has for the cases that did not run stays."""
    document = card.to_json() | ({"filtered": True} if selection != CaseFilter() else {})
    if keeps_rows and (baseline := baseline_at(out)):
        document = merged(baseline, card, by_case=bool(selection.tags or selection.cases)).to_json()
        emit_progress(f"Updating {out} with the cases that ran. It keeps the others.")
    write_output(out, json.dumps(document, indent=2, ensure_ascii=False) + "\n")


def _write_results(
    card: Scorecard,
    diff: Diff | None,
    as_json: bool,
    store: Callable[[], None],
    junit: Path | None,
    markdown: Path | None,
) -> None:
    """Write and print the result. It may have cost money, so it is printed even if a write fails."""
    document = card.to_json()
    try:
        store()
        if junit:
            write_output(junit, card_junit(card))
        if markdown:
            write_output(markdown, card_markdown(card, diff))
    finally:
        if as_json:
            emit_json(document | ({"diff": diff.to_json()} if diff else {}))
        else:
            emit(card_text(card) + (f"\n\n{diff_text(diff)}" if diff else ""))


def _require_compatible(record: bool, replay: bool, old: str | None, has_diff_options: bool) -> None:
    if record and replay:
        raise click.UsageError("Give --record or --replay, not both.")
    if old is None and has_diff_options:
        raise click.UsageError("--allow and --strict-policy need --diff OLD.")


def _require_distinct_files(old: str | None, out: Path, others: dict[str, Path | None]) -> None:
    taken = {"--out": out, **({"--diff": Path(old)} if old else {})}
    for option, path in others.items():
        if path is not None:
            if other := next((name for name, each in taken.items() if _same_file(path, each)), None):
                raise click.UsageError(f"{option} and {other} both name {path}. Give each its own file.")
            taken[option] = path


def _why_not_a_baseline(card: Scorecard, code: int, partial: bool, cleared: set[CaseKey]) -> str | None:
    """Return why this scorecard must not overwrite the baseline, or None if it may."""
    if code or partial:
        return {1: "regressed", 4: "has stale cases", 0: "covered only some cases"}[code]
    if any(case.red and (row.agent, case.name) in cleared for row in card.rows for case in row.cases):
        return "has a flaky case that passed none of its trials"
    return None


def _next_step(card: Scorecard, out: Path) -> str:
    """Return the advice that follows the recording of a new baseline."""
    if any(case.verdict == "errored" and case.mode == "live" for row in card.rows for case in row.cases):
        return (
            "\nNext: some cases gave no answer. Mend the causes above, and run this again before you commit."
        )
    return (
        f"\nNext: commit the agents, their recordings and {out}. What is red in it fails no diff.\n"
        f"  scorecard --replay --diff {shlex.quote(str(out))}    compares with it, and needs no model"
    )


def _require_watch_options(context: click.Context) -> None:
    """Refuse the options that do not work with `--watch`."""
    allowed = {"watch", "agents", "record", "replay", "trials", "tags", "cases", "model", "home"}
    for option in context.command.params:
        source = context.get_parameter_source(option.name or "")
        if option.name not in allowed and source is click.core.ParameterSource.COMMANDLINE:
            raise click.UsageError(
                f"--watch compares each round with the last and writes no report. Leave out {option.opts[0]}."
            )


def _same_file(one: Path, other: Path) -> bool:
    if one.exists() and other.exists():
        return one.is_file() and one.samefile(other)
    return one.resolve() == other.resolve()


def _spare_path(baseline: Path) -> Path:
    """Return where to write a scorecard that must not overwrite the baseline."""
    spare = baseline.with_name("scorecard.new.json")
    return spare.with_suffix(".new.json") if spare == baseline else spare
