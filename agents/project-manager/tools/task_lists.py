"""Finding the tasks in a Markdown file."""

import contextlib
import re
from collections.abc import Iterator
from dataclasses import dataclass
from datetime import date

_TASK = re.compile(r"[\s>]*(?:[-*+]|\d+[.)])\s+\[([ xX/])\]\s+(\S.*)")
_DUE = re.compile(r"(?:\bdue\b|📅)[:(\s]*(\d[\w./-]*\w)", re.IGNORECASE)
_HIDDEN = re.compile(r"^[ \t]*(```|~~~)[^`\n]*\n.*?(?:^[ \t]*\1|\Z)|^[ \t]*<!--.*?(?:-->|\Z)", re.S | re.M)


@dataclass(frozen=True)
class Task:
    """`written` is its whole line, by which git's history knows it."""

    file: str
    line: int
    written: str
    text: str
    done: bool

    def __str__(self) -> str:
        return f"{self.text[:160]} ({self.file}:{self.line})"

    @property
    def due(self) -> date | None:
        found = _DUE.search(self.text)
        with contextlib.suppress(ValueError):
            return date.fromisoformat(found[1][:10] if found else "")
        return None

    @property
    def has_unclear_date(self) -> bool:
        return not self.due and bool(_DUE.search(self.text))


def tasks_in(file: str, text: str) -> Iterator[Task]:
    shown = _HIDDEN.sub(lambda hidden: "\n" * hidden[0].count("\n"), text)
    for number, line in enumerate(shown.split("\n"), 1):
        if found := _TASK.match(line):
            yield Task(file, number, line.strip(), found[2].strip(), done=found[1] in "xX")
