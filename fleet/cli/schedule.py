"""`fleet schedule`: list schedules, fire one, and run those that are due."""

import contextlib
import json
import os
from collections.abc import Iterator
from pathlib import Path

import click

from fleet.cli.options import home_option, home_path, json_option, model_option
from fleet.cli.output import emit, emit_json, emit_progress
from fleet.cli.signals import INTERRUPTED, interrupt_on_term_or_hangup
from fleet.cli.terminal import run_in_terminal
from fleet.config.schedules import read_schedules
from fleet.reports.progress import progress_line
from fleet.reports.schedules import result_json, result_text, schedules_table
from fleet.runtime.launch import Launcher
from fleet.runtime.scheduling.listing import schedule_row
from fleet.runtime.scheduling.runner import AgentRunner
from fleet.runtime.scheduling.scheduler import Scheduler, TickResult
from fleet.runtime.scheduling.turn import Turns
from fleet.store.events import Event
from fleet.types.errors import LoadError

VERSION = 1
# A tick exits with the first of these that applies: an error, a run that did not pass, a run that waits.
_WORST_FIRST = (2, 1, 3, 0)


@click.group(invoke_without_command=True)
@home_option
@json_option
@click.pass_context
def schedule(ctx: click.Context, home: Path | None, as_json: bool) -> int:
    """Run goals at the times that agents/NAME/schedules/ gives. With no subcommand, list them."""
    if ctx.invoked_subcommand is None:
        return int(ctx.invoke(list_schedules, home=home, as_json=as_json))
    # The options mean the same before the subcommand as after it.
    ctx.default_map = {ctx.invoked_subcommand: {"home": home, "as_json": as_json}}
    return 0


@schedule.command("list")
@home_option
@json_option
def list_schedules(home: Path | None, as_json: bool) -> int:
    """Show each schedule's next time and last result. Exits 2 if one is broken."""
    found = home_path(home)
    schedules = read_schedules(found)
    rows = [schedule_row(file, found) for file in schedules.files]
    if as_json:
        emit_json({"version": VERSION, "schedules": rows})
    else:
        emit(
            schedules_table(rows) if rows else "There are no schedules. Write one in agents/NAME/schedules/."
        )
    for problem in schedules.folder_problems:
        emit(str(problem), err=True)
    broken = any(row["errors"] for row in rows) or not all(each.warning for each in schedules.folder_problems)
    return 2 if broken else 0


@schedule.command()
@click.argument("name")
@model_option
@home_option
@json_option
def fire(name: str, model: str | None, home: Path | None, as_json: bool) -> int:
    """Run one schedule now, and print the report. NAME is AGENT/FILE, or just FILE."""
    launcher = Launcher(home_path(home), os.environ, model)
    file = read_schedules(launcher.home_path).named(name)
    if file.schedule is None:
        raise LoadError(file.problems)
    turns = Turns(launcher.home_path / "state", file.name, file.schedule)
    return run_in_terminal(lambda callbacks: turns.fire(AgentRunner(launcher, callbacks)), as_json)


@schedule.command()
@model_option
@home_option
@json_option
def tick(model: str | None, home: Path | None, as_json: bool) -> int:
    """Run what is due, resume what can go on, and exit. For cron, a timer or CI."""
    results = []
    try:
        with _scheduler(home, model) as scheduler:
            for result in _one_tick(scheduler):
                results.append(result)
                if not as_json:
                    emit(result_text(result))
    except KeyboardInterrupt:
        emit_progress("Interrupted. The next tick resumes what was running.")
        return INTERRUPTED
    if as_json:
        emit_json({"version": VERSION, "results": [result_json(result) for result in results]})
    elif not results:
        emit("Nothing is due.")
    return min(map(_exit_code, results), key=_WORST_FIRST.index, default=0)


@schedule.command()
@click.option(
    "--interval",
    type=click.FloatRange(min=0.1, max=3600),
    default=10,
    metavar="SECONDS",
    help="The time between ticks. Default: 10.",
)
@model_option
@home_option
@click.option("--json", "as_json", is_flag=True, help="Print each result as a line of JSON.")
def serve(interval: float, model: str | None, home: Path | None, as_json: bool) -> None:
    """Keep ticking until stopped. Each tick reads the schedules again."""
    with contextlib.suppress(KeyboardInterrupt), _scheduler(home, model) as scheduler:
        emit_progress(f"Ticking every {interval:g} s. Ctrl-C stops it.")
        for result in _news(scheduler, interval):
            emit(json.dumps({"version": VERSION, **result_json(result)}) if as_json else result_text(result))
    emit_progress("Stopped. The next tick resumes what was running.")


@contextlib.contextmanager
def _scheduler(home: Path | None, model: str | None) -> Iterator[Scheduler]:
    """Yield a scheduler whose runs stop with the block. SIGTERM and SIGHUP act as Ctrl-C does."""
    with (
        interrupt_on_term_or_hangup(),
        contextlib.closing(Scheduler(Launcher(home_path(home), os.environ, model), _show)) as scheduler,
    ):
        yield scheduler


def _one_tick(scheduler: Scheduler) -> Iterator[TickResult]:
    yield from scheduler.tick()
    yield from scheduler.results()


def _news(scheduler: Scheduler, interval: float) -> Iterator[TickResult]:
    """Tick for ever. What is held or broken is yielded once, and again only after it has changed."""
    known: list[TickResult] = []
    while True:
        found = []
        for results in scheduler.tick(), scheduler.results(interval):
            for result in results:
                if result.action in ("held", "error"):
                    found.append(result)
                if result not in known:
                    yield result
        known = found


def _show(name: str, event: Event) -> None:
    for line in (progress_line(event) or "").splitlines():
        emit_progress(f"{name}: {line}")


def _exit_code(result: TickResult) -> int:
    return result.report.exit_code if result.report else {"error": 2, "crashed": 1}.get(result.action, 0)
