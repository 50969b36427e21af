"""`fleet approve` and `fleet deny`: decide a call that waits for a person."""

from dataclasses import asdict
from pathlib import Path

import click

from fleet.cli.options import home_option, home_path, json_option
from fleet.cli.output import emit, emit_json
from fleet.reports.run import approval_text
from fleet.runtime.approvals import decide
from fleet.runtime.run_report import VERSION
from fleet.store.approvals import Decision, DecisionStore
from fleet.types.outcomes import PLAN_REVIEW

id_argument = click.argument("approval_id", metavar="ID")


@click.command()
@id_argument
@home_option
@json_option
def approve(approval_id: str, home: Path | None, as_json: bool) -> None:
    """Let one waiting call be made."""
    _decide(approval_id, Decision(approved=True), home, as_json)


@click.command()
@id_argument
@click.option("--reason", help="What the agent is told. For a plan, the correction.")
@home_option
@json_option
def deny(approval_id: str, reason: str | None, home: Path | None, as_json: bool) -> None:
    """Refuse one waiting call."""
    _decide(approval_id, Decision(approved=False, reason=reason), home, as_json)


def _decide(approval_id: str, decision: Decision, home: Path | None, as_json: bool) -> None:
    folder, approval = decide(home_path(home) / "state", approval_id.strip().lower(), decision)
    running = folder.is_running()
    if as_json:
        run = {"version": VERSION, "run_id": folder.id, "running": running}
        stored = DecisionStore(folder.path).on(approval.id)  # Its reason is redacted.
        assert stored is not None
        emit_json(run | asdict(approval) | asdict(stored))
        return
    if running:
        next_step = f"Run {folder.id} is still going, and will take it up."
    elif folder.header().order.schedule:
        next_step = f"Once every call is decided, the next tick resumes the run. Or: fleet resume {folder.id}"
    else:
        next_step = f"To go on: fleet resume {folder.id}"
    corrected = approval.tool == PLAN_REVIEW and (decision.reason or "").strip()
    verdict = "Approved" if decision.approved else "It will be planned again" if corrected else "Denied"
    emit(f"{approval_text(approval)}\n\n{verdict}. {next_step}")
