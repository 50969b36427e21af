"""The HTML page of a scorecard."""

from fleet.evals.scorecard.diff import Diff, exit_code, pair_cases
from fleet.evals.scorecard.results import Scorecard
from fleet.reports.html.page import render_page
from fleet.reports.scorecard import table
from fleet.reports.text import count
from fleet.types.messages import Usage

_STATES = {0: "passed", 1: "failed", 4: "stale"}


def card_html(card: Scorecard, diff: Diff | None, baseline: Scorecard | None) -> str:
    """Return the page for a scorecard, with its diff from the baseline if there is one."""
    moved = (
        [row for row in diff.rows if row.moves or row.changed_files or row.wider_policy or row.cost]
        if diff
        else []
    )
    return render_page(
        "scorecard",
        card=card,
        diff=diff,
        headline=_headline(card, diff),
        state=_STATES[exit_code(card, diff)],
        table=table(card),
        moved=sorted(moved, key=lambda row: row.status != "regressed"),
        pairs=pair_cases(baseline, card) if baseline else {},
        cases=[case for row in card.rows for case in row.cases],
        usage=sum((row.usage for row in card.rows), Usage()),
    )


def _headline(card: Scorecard, diff: Diff | None) -> str:
    red = sum(row.red for row in card.rows)
    findings = [
        (count(diff.regressions, "regression") if diff.regressions else "no regressions") if diff else None,
        count(red, "red row") if red else "no red rows",
        count(len(card.stale), "stale case") if card.stale else None,
    ]
    return ", ".join(filter(None, findings)).capitalize()
