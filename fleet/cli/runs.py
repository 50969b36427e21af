"""Looking back: `fleet show`."""

from pathlib import Path

import click

from fleet.cli.attend import print_report
from fleet.cli.options import home_option, json_option, the_home
from fleet.runtime.report import read_report
from fleet.store.runs import RunFolder


@click.command()
@click.argument("run_id", metavar="[RUN]", required=False)
@home_option
@json_option
def show(run_id: str | None, home: Path | None, as_json: bool) -> int:
    """Print a run's report, by default the latest's."""
    state = the_home(home) / "state"
    report = read_report(RunFolder.find(state, run_id), state)
    print_report(report, as_json)
    return 2 if report.get("parked_error") else 0
