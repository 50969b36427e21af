"""The commands for past runs: `fleet runs`, `fleet runs prune` and `fleet show`."""

import os
import re
from dataclasses import asdict
from datetime import datetime, timedelta
from pathlib import Path

import click

from fleet.cli.options import FILE, home_option, home_path, json_option
from fleet.cli.output import emit, emit_json, write_output
from fleet.cli.terminal import print_report
from fleet.reports.runs import pruning_text, runs_table, totals_text
from fleet.runtime import past
from fleet.runtime.report import read_report, with_parked
from fleet.runtime.run_report import VERSION
from fleet.runtime.totals import started, totals_of
from fleet.store.runs import RunFolder

UNITS = {"m": "minutes", "h": "hours", "d": "days", "w": "weeks"}


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@click.option("--html", type=FILE, help="Write the run as one page: timeline, attempts, graph and cost.")
@home_option
@json_option
def show(run_id: str | None, html: Path | None, home: Path | None, as_json: bool) -> int:
    """Print a run's report, by default the latest's."""
    state = home_path(home) / "state"
    folder = RunFolder.find(state, run_id)
    report = with_parked(read_report(folder), state)
    if html:
        from fleet.reports.html.run import run_html

        write_output(html, run_html(report, folder, state.parent, os.environ))
        emit(f"Wrote {html}.", err=True)
    if as_json or not html or report.parked_error:
        print_report(report, as_json)
    return 2 if report.parked_error else 0


def _parse_since(context: click.Context, option: click.Parameter, value: str | None) -> datetime | None:
    if value is None:
        return None
    try:
        if (age := _age(value)) is not None:
            return datetime.now().astimezone().replace(microsecond=0) - age
        return datetime.fromisoformat(value).astimezone()
    except (ValueError, OverflowError):
        raise click.BadParameter(
            f'"{value}" is not a date such as 2026-07-01, or an age such as 7d.'
        ) from None


@click.group(invoke_without_command=True)
@click.option(
    "--since",
    callback=_parse_since,
    metavar="DATE",
    help="Only runs begun since then, with totals by agent and by day: 2026-07-01, or 7d.",
)
@click.option("--limit", type=click.IntRange(min=1), metavar="N", help="List only the newest N.")
@home_option
@json_option
@click.pass_context
def runs(
    ctx: click.Context, since: datetime | None, limit: int | None, home: Path | None, as_json: bool
) -> None:
    """List the runs, newest first."""
    if ctx.invoked_subcommand:
        if since:
            raise click.UsageError(f"--since does not apply to {ctx.invoked_subcommand}.")
        ctx.default_map = {ctx.invoked_subcommand: {"home": home, "as_json": as_json}}
        return
    folders = RunFolder.all(home_path(home) / "state")
    folders = [folder for folder in folders if since is None or started(folder) >= since]
    found = [past.summary(folder) for folder in folders[::-1][:limit]]
    if as_json:
        totals = {"since": since.isoformat(), "totals": asdict(totals_of(folders))} if since else {}
        emit_json({"version": VERSION, "runs": found, **totals})
    elif since is None:
        emit(runs_table(found) if found else 'There are no runs. Start one with: fleet run "your goal"')
    elif found:
        emit(f"{runs_table(found)}\n\n{totals_text(totals_of(folders))}")
    else:
        emit(f"No run has begun since {since:%Y-%m-%d %H:%M}.")


def _age(text: str) -> timedelta | None:
    found = re.fullmatch(r"([0-9]{1,6})([mhdw])", text)
    return timedelta(**{UNITS[found[2]]: int(found[1])}) if found else None


def _parse_age(context: click.Context, option: click.Parameter, value: str | None) -> timedelta | None:
    if value is None:
        return None
    if (age := _age(value)) is None:
        raise click.BadParameter(f'"{value}" is not of the form 90m, 12h, 30d or 4w.')
    return age


@runs.command()
@click.option(
    "--older-than", callback=_parse_age, metavar="AGE", help="Only runs begun longer ago: 12h, 30d, 4w."
)
@click.option("--keep", type=click.IntRange(min=0), metavar="N", help="Leave the newest N runs.")
@click.option("--dry-run", is_flag=True, help="Say what would be deleted, and delete nothing.")
@home_option
@json_option
def prune(
    older_than: timedelta | None, keep: int | None, dry_run: bool, home: Path | None, as_json: bool
) -> None:
    """Delete old runs. Those that are unfinished or have parked items stay."""
    if older_than is None and keep is None:
        raise click.UsageError("Say which runs to delete, as in --older-than 30d or --keep 50.")
    pruning = past.prune(home_path(home) / "state", keep or 0, older_than, dry_run=dry_run)
    if as_json:
        emit_json({"version": VERSION, **pruning})
    else:
        emit(pruning_text(pruning))
