"""Cutting a source down to the lines around what an output quotes from it, for the grader to read."""

import bisect
import itertools
import re
from collections.abc import Iterable, Iterator

from fleet.checks.quotations import comparable, quoted_pieces
from fleet.types.work import Source

LINES_AROUND = 5
MOST_PIECES = 50

# One line. A long line is split at spaces into pieces of about 300 characters.
_LINE = re.compile(r"[^\n]{0,300}(?:\n|\Z)|[^\n]{1,300} |[^\n]{1,300}")


def narrow_sources(sources: Iterable[Source], output: str) -> tuple[Source, ...]:
    """Return each source once, the quoted ones cut to their passages.

    Those come last, since a grader may be shown only the last few sources.
    """
    pieces = quoted_pieces(output)[:MOST_PIECES]
    found = {source: _passages(source.text, pieces) if pieces else "" for source in dict.fromkeys(sources)}
    quoted = dict.fromkeys(Source(source.name, text) for source, text in found.items() if text)
    return (*(source for source, text in found.items() if not text), *quoted)


def _passages(text: str, pieces: list[str]) -> str:
    lines = [line for line in _LINE.findall(text) if line]
    kept = {
        number
        for first, last in _line_ranges(lines, pieces)
        for number in range(first - LINES_AROUND, last + LINES_AROUND + 1)
    }
    runs = itertools.groupby(range(len(lines)), key=kept.__contains__) if kept else ()
    return "".join("".join(lines[n] for n in run) if shown else "\n[…]\n" for shown, run in runs).strip("\n")


def _line_ranges(lines: list[str], pieces: list[str]) -> Iterator[tuple[int, int]]:
    """Yield the first and last line number of each piece, where it first occurs."""
    plain = [f"{words} " if (words := comparable(line)) else "" for line in lines]
    whole, ends = " " + "".join(plain), list(itertools.accumulate(map(len, plain)))
    for piece in pieces:
        if (start := whole.find(f" {piece} ")) >= 0:
            yield bisect.bisect_right(ends, start), bisect.bisect_right(ends, start + len(piece))
