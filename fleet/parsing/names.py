"""Matching a name as a person typed it, and suggesting the one that they meant."""

import unicodedata
from collections.abc import Collection


def fold(name: str) -> str:
    """Return the name in a form that ignores letter case and surrounding spaces."""
    return unicodedata.normalize("NFKC", name).strip().casefold()


def match(name: str, known: Collection[str]) -> str | None:
    """Return the known name that equals `name` when both are folded."""
    if name in known:
        return name
    folded = fold(name)
    return next((other for other in known if fold(other) == folded), None)


def nearest(name: str, known: Collection[str], cutoff: float = 0.65) -> str | None:
    """Return the known name that is most like `name`, if any is close."""
    import difflib

    by_fold = {fold(other): other for other in known}
    close = difflib.get_close_matches(fold(name)[:100], by_fold, n=1, cutoff=cutoff)
    return by_fold[close[0]] if close else None


def quote(text: str) -> str:
    """Return the text in quotes, on one line of at most 80 characters."""
    line = text.strip().replace("\n", " ")
    return f'"{line}"' if len(line) <= 80 else f'"{line[:79]}…"'


def unknown(noun: str, name: str, known: Collection[str]) -> str:
    """Return the error message for a name that is not among those known."""
    if meant := nearest(name, known):
        advice = f"did you mean {quote(meant)}?"
    elif known:
        advice = f"use one of: {', '.join(list(known)[:20])}{', …' if len(known) > 20 else ''}"
    else:
        advice = "there is none to choose from"
    return f"unknown {noun} {quote(name)}; {advice}"
