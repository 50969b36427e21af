"""A scorecard as Markdown. Outside text goes only in code, where no link, tag or mention is live."""

import re

from fleet.reports.scorecard import diff_text, notes, table, verdict_line
from fleet.reports.text import count, plain
from fleet.scoring.card import Scorecard
from fleet.scoring.diff import Diff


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
        *([_block(diff_text(diff))] if diff else []),
        "\n".join(f"| {' | '.join(line)} |" for line in cells),
        *map(_block, notes(card)),
    ]
    return plain("\n\n".join(sections)) + "\n"


def _cell(text: str) -> str:
    # Parsers differ on a backslash before a bar, so a look-alike stands for the bar.
    fence = _fence(text, 1)
    return f"{fence} {text.replace('|', '¦')} {fence}"


def _block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def _fence(text: str, shortest: int) -> str:
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
