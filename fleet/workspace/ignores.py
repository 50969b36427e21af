"""Applying `.gitignore` files, in a repository or a plain folder, with or without git installed."""

import fnmatch
import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from fleet.workspace.globs import fits

CACHES = frozenset(
    {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache", ".hypothesis", ".tox", ".nox"}
    | {".coverage", ".eslintcache", ".DS_Store"}
)


@dataclass(frozen=True, slots=True)
class _Line:
    patterns: tuple[str, ...]
    ignores: bool
    folders_only: bool


class IgnoreFile:
    """The rules of one ignore file.

    For a file inside the workspace, `folder` is where it lies. For one outside, `above` has the names of the
    folders that lead from it down to the workspace.
    """

    def __init__(self, path: Path, *, folder: str = "", above: Sequence[str] = ()) -> None:
        self._depth = folder.count("/") + 1 if folder else 0
        self._above = list(above)
        self._lines = [line for text in reversed(_read(path)) if (line := _parse(text))]
        # Nearly every path is settled by its last name, in one search.
        last_names = "|".join(fnmatch.translate(line.patterns[-1]) for line in self._lines)
        self._may_match = re.compile(last_names or "(?!)").match

    def ignores(self, path: str, is_folder: bool) -> bool | None:
        """Return whether the path is ignored, or None if no line matches it."""
        if not self._may_match(path.rpartition("/")[2]):
            return None
        names = self._above + path.split("/")[self._depth :]
        for line in self._lines:
            if (is_folder or not line.folders_only) and fits(names, line.patterns):
                return line.ignores
        return None


def ignored(path: str, is_folder: bool, rules: Sequence[IgnoreFile]) -> bool:
    """Return whether a path is ignored. `rules` runs from the outermost file to the nearest, which wins."""
    for file in reversed(rules):
        if (answer := file.ignores(path, is_folder)) is not None:
            return answer
    return False


def _read(path: Path) -> list[str]:
    try:
        text = os.fsdecode(path.read_bytes()) if path.is_file() else ""
    except OSError:
        return []
    return text.removeprefix("\ufeff").splitlines()


def _parse(text: str) -> _Line | None:
    text = re.sub(r"(?<!\\) +$", "", text)
    body = text.removeprefix("!").removesuffix("/")
    if text.startswith("#") or not body.strip("/"):
        return None
    glob = re.sub(r"\\(.)", lambda escape: re.sub(r"[*?[]", r"[\g<0>]", escape[1]), body.replace("[^", "[!"))
    patterns = glob.removeprefix("/").split("/") if "/" in glob else ["**", glob]
    return _Line(tuple(patterns), not text.startswith("!"), text.endswith("/"))
