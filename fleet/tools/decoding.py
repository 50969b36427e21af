"""Telling text from binary, and reading text in the encodings that people save it in."""

import codecs
import contextlib
import re
import stat
from dataclasses import dataclass
from pathlib import Path

from fleet.contracts.errors import ToolError

MAX_BYTES = 10_000_000
# A file that is asked for by name is read a page at a time, so it may be larger.
MAX_READ_BYTES = 100_000_000

# The mark of UTF-32-LE starts with that of UTF-16-LE, so it is tried first.
_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
_CONTROL = re.compile(r"[\x00-\x08\x0e-\x19\x1c-\x1f]")


@dataclass(frozen=True, slots=True)
class Decoded:
    """Text, with what it takes to save it as it came."""

    text: str
    encoding: str
    mark: bytes = b""


def decode(data: bytes) -> Decoded | None:
    """None for binary data. Encoding the text again, after the mark, gives the same bytes."""
    mark = next((mark for mark in _MARKS if data.startswith(mark)), b"")
    for encoding in [_MARKS[mark]] if mark else _guesses(data):
        with contextlib.suppress(UnicodeDecodeError):
            text = data[len(mark) :].decode(encoding)
            # Nearly any bytes decode in a guessed encoding, so there it must also look like text.
            if "\0" not in text and (mark or encoding == "utf-8" or not _CONTROL.search(text)):
                return Decoded(text, encoding, mark)
    return None


def _guesses(data: bytes) -> list[str]:
    if b"\0" not in data:
        return ["utf-8", "cp1252", "latin-1"]
    high_bytes = {"utf-16-le": data[1:2000:2], "utf-16-be": data[0:2000:2]}
    return [encoding for encoding, high in high_bytes.items() if high.count(0) * 2 > len(high)]


def read_text(path: Path, name: str, limit: int = MAX_BYTES) -> Decoded:
    """A text file, or a `ToolError` that says what `name` is instead."""
    try:
        status = path.stat()
        if stat.S_ISDIR(status.st_mode):
            raise ToolError(f'"{name}" is a folder. Give the path of a file.')
        if not stat.S_ISREG(status.st_mode):  # Opening a pipe would wait for ever.
            raise ToolError(f'"{name}" is a pipe, socket or device, not a regular file.')
        if status.st_size > limit:
            raise ToolError(f'"{name}" is too large: {status.st_size:,} bytes, over {limit:,}.')
        decoded = decode(path.read_bytes())
    except OSError as error:
        raise ToolError(f'Cannot read "{name}": {error.strerror}.') from error
    if decoded is None:
        raise ToolError(f'"{name}" is a binary file of {status.st_size:,} bytes, not text.')
    return decoded
