"""Shortening text and lists for labels and messages."""

from collections.abc import Iterable

MOST_LISTED = 8


def short(text: str, width: int = 60) -> str:
    """Return the text on one line of at most `width` characters."""
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def quoted(text: str, width: int = 60) -> str:
    return f'"{short(text, width)}"'


def listed(names: Iterable[str]) -> str:
    """Join the first few distinct names, and count the rest."""
    distinct = list(dict.fromkeys(names))
    shown = ", ".join(short(name, 200) for name in distinct[:MOST_LISTED]) or "none"
    return shown if len(distinct) <= MOST_LISTED else f"{shown} and {len(distinct) - MOST_LISTED} more"


def tail(text: str, width: int = 2500) -> str:
    """Return the end of a command's output, which is where it says what went wrong."""
    text = text.strip()
    return text if len(text) <= width else f"…{text[-width:]}"
