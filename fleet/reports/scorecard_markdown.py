"""A scorecard as Markdown. Outside text goes only in code, where no link, tag or mention is live."""

from fleet.evals.scorecard.diff import Diff
from fleet.evals.scorecard.results import Scorecard
from fleet.reports.markdown import code_block, code_span
from fleet.reports.scorecard import diff_text, notes, table, verdict_line
from fleet.reports.text import count, printable


def card_markdown(card: Scorecard, diff: Diff | None) -> str:
    red = sum(row.red for row in card.rows)
    headline = verdict_line(diff) if diff else count(red, "red row")
    heading, *rows, total = table(card)
    cells = [
        heading,
        ["---", *["---:"] * 5, "---"],
        *([_cell(agent), *numbers, _cell(status)] for agent, *numbers, status in rows),
        total,
    ]
    sections = [
        f"## Scorecard: {headline}",
        *([code_block(diff_text(diff))] if diff else []),
        "\n".join(f"| {' | '.join(line)} |" for line in cells),
        *map(code_block, notes(card)),
    ]
    return printable("\n\n".join(sections)) + "\n"


def _cell(text: str) -> str:
    # Parsers differ on a backslash before a bar, so a look-alike stands for the bar.
    return code_span(" ".join(text.replace("|", "¦").split()))
