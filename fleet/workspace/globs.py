"""The one meaning of a glob in Fleet."""

import functools
import re
from collections.abc import Callable, Iterable, Sequence
from fnmatch import fnmatchcase

_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_FORMS = 512


def matches(path: str, globs: Iterable[str]) -> bool:
    """Whether a path, relative to the workspace, fits one of the globs.

    A glob starts at the workspace. `*`, `?` and `[a-z]` stay within one name, `**` spans folders, `{a,b}` is
    either, and a folder's name covers all that is in it. Brackets and braces also stand for themselves, so
    `app/[lang]/**` covers the folder that it spells.
    """
    names = _split(path)
    return any(fits(names, form, _fits_name) for glob in globs for form in _forms(glob))


def fits(
    names: Sequence[str], patterns: Sequence[str], fit: Callable[[str, str], bool] = fnmatchcase
) -> bool:
    """Match name by name. `**` stands for any number of names, and at the end for one or more."""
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
    return fnmatchcase(name, pattern) or ("[" in pattern and fnmatchcase(name, _spelt(pattern)))


def _spelt(pattern: str) -> str:
    """The pattern with its brackets taken as plain characters."""
    return pattern.replace("[", "[[]")


@functools.lru_cache(maxsize=1024)
def _forms(glob: str) -> list[list[str]]:
    """The lists of patterns that a glob stands for: as it is written, and with each choice made."""
    texts = [glob] if glob else []
    for text in texts:
        if len(texts) < _MOST_FORMS and (choice := _CHOICE.search(text)):
            texts += [text[: choice.start()] + one + text[choice.end() :] for one in choice[1].split(",")]
    forms = []
    for text in filter(None, texts):
        forms.append(patterns := _split(text))
        if text.endswith("/") or not patterns:
            forms.append([*patterns, "**"])
        elif not re.search(r"[*?]", patterns[-1]):
            forms.append([*patterns[:-1], _spelt(patterns[-1]), "**"])
    return forms


def _split(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]
