"""Making any text safe and short enough to show."""

import re
from collections.abc import Sequence

# Control codes, and the marks that reorder text on screen.
_UNSAFE = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def printable(text: str) -> str:
    """Return the text with its control codes escaped, so that it cannot control a terminal."""
    return _UNSAFE.sub(lambda found: ascii(found[0])[1:-1], text.replace("\r\n", "\n"))


def one_line(text: str, width: int = 100) -> str:
    """Return the text on one line, cut to `width` with an ellipsis."""
    line = " ".join(text.split())
    return line if len(line) <= width else f"{line[: width - 1]}…"


def count(number: int, noun: str) -> str:
    """Return a number with its noun, as in "2 cases"."""
    return f"{number:,} {noun}{'' if number == 1 else 's'}"


def duration(seconds: float) -> str:
    """Format seconds for reading, as in "850 ms", "4.2 s" or "3 min 5 s"."""
    if seconds < 0.9995:
        return f"{seconds * 1000:.0f} ms"
    if seconds < 59.95:
        return f"{round(seconds, 1):g} s"
    minutes, rest = divmod(round(seconds), 60)
    if minutes < 60:
        return f"{minutes} min {rest} s".removesuffix(" 0 s")
    return f"{minutes // 60} h {minutes % 60} min".removesuffix(" 0 min")


def mermaid_label(*lines: str) -> str:
    """Return a quoted Mermaid label. Mermaid reads markup inside quotes, so special characters are coded."""
    coded = (
        re.sub(r"[^A-Za-z0-9 ,./-]", lambda found: f"#{ord(found[0])};", printable(line)) for line in lines
    )
    return f'"{"<br>".join(coded)}"'


def aligned(rows: Sequence[Sequence[str]]) -> str:
    """Return a table in columns, two spaces apart."""
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)
