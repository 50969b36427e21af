"""Telling text from binary, and reading text in the encodings that people save it in."""

import codecs
import contextlib
import re
import stat
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.types.errors import ToolError

MAX_BYTES = 10_000_000
# A file that is asked for by name is read a page at a time, so it may be larger.
MAX_READ_BYTES = 100_000_000

# The mark of UTF-32-LE starts with that of UTF-16-LE, so it is tried first.
_BYTE_ORDER_MARKS = {
    codecs.BOM_UTF32_LE: "utf-32-le",
    codecs.BOM_UTF32_BE: "utf-32-be",
    codecs.BOM_UTF8: "utf-8",
    codecs.BOM_UTF16_LE: "utf-16-le",
    codecs.BOM_UTF16_BE: "utf-16-be",
}
# With rarer encodings among the candidates, a file with few accents is too often taken for one of them.
_CANDIDATES = (
    *("cp1252", "cp1250", "cp1251", "gb18030", "big5hkscs", "cp932", "euc_jis_2004", "cp949"),
    *("utf-16-le", "utf-16-be"),
)
# A run of bytes beyond ASCII, or one that Windows-1252 lacks. Scattered accents are too few to guess from.
_ENOUGH_TO_GUESS = re.compile(rb"[\x80-\xff]{4}|(?:[\x80-\xff][@-~]){3}|[\x00-\x08\x81\x8d\x8f\x90\x9d]")


@dataclass(frozen=True, slots=True)
class DecodedText:
    """A file's text, with what is needed to save it in the same format.

    `mark` is its byte order mark, and `newline` is what each `\\n` is saved as.
    """

    text: str
    encoding: str
    mark: bytes = b""
    newline: str = "\n"

    @property
    def guessed(self) -> bool:
        return not self.mark and self.encoding != "utf-8"


def decode(data: bytes) -> DecodedText | None:
    """Decode bytes, or return None if they are binary. The result encodes back to the same bytes."""
    mark = next((mark for mark in _BYTE_ORDER_MARKS if data.startswith(mark)), b"")
    body = data[len(mark) :]
    if stated := _try_decode(body, _BYTE_ORDER_MARKS.get(mark, "utf-8"), mark):
        return stated
    return _try_decode(body, guess) if not mark and (guess := _guess_encoding(body)) else None


def _try_decode(body: bytes, encoding: str, mark: bytes = b"") -> DecodedText | None:
    with contextlib.suppress(UnicodeError):
        if "\0" not in (text := body.decode(encoding)) and text.encode(encoding) == body:
            return DecodedText(text, encoding, mark)
    return None


def _guess_encoding(data: bytes) -> str | None:
    if not _ENOUGH_TO_GUESS.search(data):
        return "cp1252"
    import chardet

    # Source code is nearly all ASCII, which would outweigh the few lines that tell encodings apart.
    sample = data if b"\0" in data else b"\n".join(line for line in data.split(b"\n") if not line.isascii())
    name = chardet.detect(sample, include_encodings=_CANDIDATES, prefer_superset=True)["encoding"]
    return name and codecs.lookup(name).name


def guess_note(encodings: Mapping[str, str]) -> str:
    """Return the note that tells a model which files had their encoding guessed."""
    guesses = ", ".join(f"{name} as {encoding}" for name, encoding in encodings.items())
    return f"[Not UTF-8, so the encoding is a guess and letters may be wrong. Read {guesses}.]"


def read_text(path: Path, name: str, limit: int = MAX_BYTES) -> DecodedText:
    """Read a text file. Raise a `ToolError` about `name` if it is binary, too large or not a file."""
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
    if "\r" in decoded.text and "\n" not in decoded.text:
        return replace(decoded, text=decoded.text.replace("\r", "\n"), newline="\r")
    return decoded
