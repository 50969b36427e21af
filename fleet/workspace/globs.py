"""The one meaning of a glob in Fleet."""

import functools
import re
from collections.abc import Iterable, Sequence
from fnmatch import fnmatchcase

_CHOICE = re.compile(r"\{([^{}]*,[^{}]*)\}")
_MOST_CHOICES = 256


def matches(path: str, globs: Iterable[str]) -> bool:
    """Whether a path, relative to the workspace, fits one of the globs.

    A glob starts at the workspace. `*`, `?` and `[a-z]` stay within one name, `**` spans folders, `{a,b}` is
    either, and a folder's name covers all that is in it.
    """
    names = _split(path)
    return any(names == _split(glob) or any(fits(names, form) for form in _forms(glob)) for glob in globs)


def fits(names: Sequence[str], patterns: Sequence[str]) -> bool:
    """Match name by name. `**` stands for any number of names, and at the end for one or more."""
    reached = {0}
    for number, pattern in enumerate(patterns, 1):
        if pattern == "**":
            reached = set(range(min(reached) + (number == len(patterns)), len(names) + 1))
        else:
            reached = {at + 1 for at in reached if at < len(names) and fnmatchcase(names[at], pattern)}
        if not reached:
            return False
    return len(names) in reached


@functools.lru_cache(maxsize=1024)
def _forms(glob: str) -> list[list[str]]:
    waiting = [glob]
    forms: list[list[str]] = []
    while waiting:
        text = waiting.pop()
        if len(forms) + len(waiting) < _MOST_CHOICES and (choice := _CHOICE.search(text)):
            waiting += [text[: choice.start()] + one + text[choice.end() :] for one in choice[1].split(",")]
        elif text:
            forms.append(patterns := _split(text))
            if text.endswith("/") or not re.search(r"[*?[]", text.rpartition("/")[2]):
                forms.append([*patterns, "**"])
    return forms


def _split(path: str) -> list[str]:
    return [name for name in path.split("/") if name not in ("", ".")]
