"""Matching paths against globs. Every glob in Fleet has this meaning."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_EXPANSIONS = 512


def matches(path: str, globs: Iterable[str]) -> bool:
    """Return whether a path, relative to the workspace, matches one of the globs.

    A glob starts at the workspace. `*`, `?` and `[a-z]` stay within one name, `**` spans folders, `{a,b}` is
    either, and a folder's name covers all that is in it. Brackets and braces also stand for themselves, so
    `app/[lang]/**` covers the folder that it spells.
    """
    names = _split(path)
    return any(fits(names, form, _fits_name) for glob in globs for form in _expansions(glob))


def fits(
    names: Sequence[str], patterns: Sequence[str], fit: Callable[[str, str], bool] = fnmatchcase
) -> bool:
    """Match a path name by name. `**` stands for any number of names, and at the end for one or more."""
    reached = {0}
    for number, pattern in enumerate(patterns, 1):
        if pattern == "**":
            reached = set(range(min(reached) + (number == len(patterns)), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fit(names[at], pattern)}
        if not reached:
            return False
    return len(names) in reached


def _fits_name(name: str, pattern: str) -> bool:
    return fnmatchcase(name, pattern) or ("[" in pattern and fnmatchcase(name, _escape_brackets(pattern)))


def _escape_brackets(pattern: str) -> str:
    """Return the pattern with its brackets escaped, so that they match themselves."""
    return pattern.replace("[", "[[]")


@functools.lru_cache(maxsize=1024)
def _expansions(glob: str) -> list[list[str]]:
    """Return the lists of patterns that a glob stands for: as written, and with each `{a,b}` expanded."""
    texts = [glob] if glob else []
    for text in texts:
        if len(texts) < _MOST_EXPANSIONS and (choice := _CHOICE.search(text)):
            texts += [text[: choice.start()] + one + text[choice.end() :] for one in choice[1].split(",")]
    forms = []
    for text in filter(None, texts):
        forms.append(patterns := _split(text))
        if text.endswith("/") or not patterns:
            forms.append([*patterns, "**"])
        elif not re.search(r"[*?]", patterns[-1]):
            forms.append([*patterns[:-1], _escape_brackets(patterns[-1]), "**"])
    return forms


def _split(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]
