"""The HTML page of a run."""

import itertools
from collections.abc import Mapping
from pathlib import Path

from fleet.reports.changes import diff_lines
from fleet.reports.html.layout import lay_out
from fleet.reports.html.page import render_page
from fleet.reports.run import (
    apply_note,
    approval_text,
    earlier_run_state,
    next_steps,
    plan_text,
    score,
    tally,
    trigger_text,
)
from fleet.runtime.graph_visits import graph_visits
from fleet.runtime.run_report import BY_PERSON, RunReport
from fleet.runtime.timeline import AttemptTrace, PartTrace, timeline_of
from fleet.store.journal import Journal
from fleet.store.runs import RunFolder
from fleet.types.outcomes import Waiting

MOST_TICKS = 5
_TICK_STEPS = (0.01, 0.02, 0.05, 0.1, 0.2, 0.5, 1, 2, 5, 10, 15, 30, 60, 120, 300, 600, 900, 1800)


def run_html(report: RunReport, folder: RunFolder, home: Path, env: Mapping[str, str]) -> str:
    """Return the page for `fleet show --html`."""
    journal = Journal.read(folder.journal)
    timeline = timeline_of(journal)
    by_person = {part.id: part.accepted_by_person for part in report.parts if part.accepted_by_person}
    return render_page(
        "run",
        report=report,
        timeline=timeline,
        graphs=list(graph_visits(journal, timeline, folder.header(), home, env)),
        anchors={track.id: f"part-{number}" for number, track in enumerate(timeline.tracks, 1)},
        states={track.id: _part_state(track, report.status) for track in timeline.tracks}
        | dict.fromkeys(by_person, BY_PERSON),
        by_person=by_person,
        trigger=trigger_text(report),
        apply_note=apply_note(report),
        critical=set(timeline.critical_path),
        ticks=_ticks(timeline.seconds),
        usage=report.usage,
        usage_by_agent=report.usage_by_agent,
        usage_by_part={track.id: track.usage for track in timeline.tracks},
        refused_hosts={part.id: part.refused_hosts for part in report.parts},
        next_steps=next_steps(report),
        tally=tally(report.status, [part.standing for part in report.parts]),
        approval_text=approval_text,
        earlier_run_state=earlier_run_state,
        plan_text=lambda parts: plan_text([part.to_json() for part in parts]),
        attempt_state=_attempt_state,
        diff_lines=lambda diff: ((kind, line.removesuffix("\r")) for kind, line in diff_lines(diff)),
        lay_out=lay_out,
        percent=lambda seconds: f"{100 * seconds / (timeline.seconds or 1):.2f}%",
        score=score,
    )


def _part_state(track: PartTrace, run_status: str) -> str:
    if track.superseded:
        return "superseded"
    if isinstance(track.outcome, Waiting) and not track.outcome.approvals and run_status != "waiting":
        return "unfinished" if track.attempts else "not begun"
    return track.outcome.status


def _attempt_state(attempt: AttemptTrace) -> str:
    if not (ended := attempt.ended):
        return "not graded" if attempt.fallback else "unfinished"
    if ended.conflict:
        return "conflict"
    return "passed" if ended.verdict and ended.verdict.passed and not ended.halt else "failed"


def _ticks(seconds: float) -> list[float]:
    """Return the times to label on the timeline's axis."""
    steps = itertools.chain(_TICK_STEPS, itertools.count(3600, 3600))
    step = next(step for step in steps if seconds <= step * MOST_TICKS)
    # The last tenth has no room for a label.
    return [step * number for number in range(MOST_TICKS) if step * number <= seconds * 0.9]
