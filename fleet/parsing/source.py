"""Reading a hand-written file in any common encoding, and recording the problems found in it."""

import codecs
import stat
from dataclasses import dataclass, field
from pathlib import Path

from fleet.types.errors import Problem

MAX_BYTES = 4_000_000

# UTF-32 comes first, since its little-endian mark starts with that of UTF-16.
_BYTE_ORDER_MARKS = (
    ((codecs.BOM_UTF32_LE, codecs.BOM_UTF32_BE), "utf-32"),
    ((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE), "utf-16"),
)


class Invalid(Exception):
    """Raised for a value that cannot be used. Its problem is already recorded, so the caller can go on."""


@dataclass(frozen=True, slots=True)
class SourceFile:
    """A file or folder under `home`, with the list that its problems are recorded on.

    Paths written in it are relative to `base`. `opened` collects the files that were read through it, and
    through each source that `at` made from it.
    """

    path: Path
    home: Path
    base: Path
    problems: list[Problem]
    opened: set[Path] = field(default_factory=set)

    def at(self, path: Path) -> "SourceFile":
        """Return the source for another file, whose problems go on the same list."""
        return SourceFile(path, self.home, self.base, self.problems, self.opened)

    @property
    def label(self) -> str:
        """The path as messages show it: relative to the home where possible."""
        inside = self.path.is_relative_to(self.home)
        return (self.path.relative_to(self.home) if inside else self.path).as_posix()

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if not problem.warning)

    def error(self, line: int, message: str) -> Invalid:
        """Record an error. Raise the result to give up on the value."""
        self.problems.append(Problem(self.label, line, message))
        return Invalid(message)

    def warn(self, line: int, message: str) -> None:
        self.problems.append(Problem(self.label, line, message, warning=True))

    def entries(self) -> list[Path]:
        """Return the folder's entries, without names that start with `.` or `_`."""
        try:
            return sorted(path for path in self.path.iterdir() if not path.name.startswith((".", "_")))
        except OSError as error:
            self.error(1, f"cannot read this folder: {error.strerror}")
            return []

    def read_bytes(self) -> bytes:
        self.opened.add(self.path)
        try:
            status = self.path.stat()
            if not stat.S_ISREG(status.st_mode):
                raise self.error(1, "this must be a plain file")
            if status.st_size > MAX_BYTES:
                raise self.error(1, f"the file is larger than the limit of {MAX_BYTES:,} bytes; split it")
            return self.path.read_bytes()
        except OSError as error:
            raise self.error(1, f"cannot read this file: {error.strerror}") from error

    def read_text(self) -> str:
        """Return the text, with every kind of line end changed to a newline."""
        content = self.read_bytes()
        try:
            text = content.decode(encoding_of(content))
        except UnicodeDecodeError as error:
            line = content.count(b"\n", 0, error.start) + 1
            raise self.error(line, "this is not UTF-8 or UTF-16 text; save the file as UTF-8") from error
        text = text.lstrip("\ufeff").replace("\r\n", "\n").replace("\r", "\n")
        if "\0" in text:
            line = text.count("\n", 0, text.index("\0")) + 1
            raise self.error(line, "this holds binary data or mixed encodings; save the file as UTF-8")
        return text


def encoding_of(content: bytes) -> str:
    """Detect UTF-8, UTF-16 or UTF-32 from the first bytes."""
    for marks, encoding in _BYTE_ORDER_MARKS:
        if content.startswith(marks):
            return encoding
    if content[:2].count(0) == 1:
        return "utf-16-le" if content[0] else "utf-16-be"
    return "utf-8"
