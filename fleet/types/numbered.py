"""The text that `read_file` shows a model: numbered lines, one page at a time.

A line is its number, a tab, and the line as it stands in the file. A note on what is left out stands in
square brackets on a line of its own, with no number.
"""

import re
from collections.abc import Sequence
from dataclasses import dataclass

# With its notes, a page stays under the length at which any tool's output is cut.
PAGE_CHARACTERS = 19_000
# When the lines do not all fit, a long one shows only this much, so that embedded data hides no other line.
LONG_LINE_HEAD, LONG_LINE_TAIL = 1500, 500
LONG_LINE = 3000

_NUMBERED = re.compile(r"(\d{1,12})\t(.*)", re.DOTALL)
_LINE = re.compile(r"[^\n]*\n|[^\n]+")


@dataclass(frozen=True, slots=True)
class NumberedPage:
    """One page of numbered lines. `whole` is false if some of the requested text is left out."""

    text: str
    whole: bool


def split_lines(text: str) -> list[str]:
    """Split text into lines, keeping their ends. Only a line feed ends a line, as for `grep` and git."""
    return _LINE.findall(text)


def page(lines: Sequence[str], first: int, last: int, column: int = 1) -> NumberedPage:
    """Return as much of lines `first` to `last` as fits, starting at `column`. All three count from 1."""
    if sum(map(len, lines[first - 1 : last])) - column + 1 + _numbering_size(first, last) <= PAGE_CHARACTERS:
        rest = (f"{number}\t{lines[number - 1]}" for number in range(first + 1, last + 1))
        return NumberedPage(f"{first}\t{lines[first - 1][column - 1 :]}{''.join(rest)}", whole=True)
    shown: list[str] = []
    room = PAGE_CHARACTERS
    for number in range(first, last + 1):
        line = lines[number - 1]
        if number == first and (column > 1 or first == last):
            end = column - 1 + PAGE_CHARACTERS
            entry = f"{number}\t{line[column - 1 : end]}"
            if end < len(line):
                return NumberedPage(f"{entry}\n{_long_line_note(number, line, end)}", whole=False)
        elif len(line) > LONG_LINE:
            note = _long_line_note(number, line, LONG_LINE_HEAD)
            entry = f"{number}\t{line[:LONG_LINE_HEAD]}\n{note}\n{number}\t{line[-LONG_LINE_TAIL:]}"
        else:
            entry = f"{number}\t{line}"
        if shown and len(entry) > room:
            shown.append(f"[… The file has {len(lines):,} lines. Read on with start_line={number}.]")
            break
        shown.append(entry)
        room -= len(entry)
    return NumberedPage("".join(shown), whole=False)


def unnumbered(result: str) -> str:
    """Strip the line numbers and notes from a result of `read_file`.

    Any other text, such as a result that an earlier release journaled, is returned unchanged.
    """
    kept: list[str] = []
    previous = None
    for line in split_lines(result):
        if (found := _NUMBERED.fullmatch(line)) and (previous is None or int(found[1]) - previous in (0, 1)):
            previous = int(found[1])
            kept.append(found[2])
        elif not line.startswith("["):
            return result
    return "".join(kept) or result


def is_partial(result: str) -> bool:
    """Return whether a result of `read_file` is incomplete, either by paging or by a later truncation."""
    return any(line.startswith("[… ") for line in split_lines(result))


def _numbering_size(first: int, last: int) -> int:
    return (last - first + 1) * len(f"{last}\t")


def _long_line_note(number: int, line: str, shown: int) -> str:
    return (
        f"[… Line {number} has {len(line):,} characters. "
        f"Read on in it with start_line={number}, start_column={shown + 1}.]"
    )
