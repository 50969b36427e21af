"""Reading a streamed reply: server-sent events, and the base class of each protocol's assembler.

An assembler rebuilds the body that the same request would get without streaming. So one parser serves both
kinds of reply, and it never sees a stream that did not reach its end.
"""

import codecs
import json
import re
from abc import ABC, abstractmethod
from collections.abc import Iterator
from io import StringIO
from typing import Protocol

from fleet.models.errors import ErrorKind, RequestError, raise_for_error
from fleet.types.messages import Json

# The fields that arrive in pieces. Any other field arrives whole, and some servers repeat it.
PIECEWISE_FIELDS = frozenset(
    {"content", "refusal", "arguments", "text", "summary", "thinking", "partial_json"}
    | {"reasoning", "reasoning_content", "reasoning_text"}
)
_OTHER_FIELDS = ("event:", "id:", "retry:")
# If a comment or another field holds this, it is really a `data:` line whose start was damaged.
_DAMAGED = re.compile(r"ata: ?\{")
_parse = json.JSONDecoder().decode


class Reader(Protocol):
    """Splits a stream of bytes into events."""

    def feed(self, chunk: bytes) -> Iterator[str]:
        """Yield the JSON of each event that this chunk completes. Raises `ValueError` on damage."""


class EventReader:
    """A reader of server-sent events, whose bytes may be split anywhere.

    It is stricter than the standard, which skips an unknown line and so could lose part of a reply.
    """

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")().decode
        self._unfinished: list[str] = []
        self._data: list[str] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[str]:
        """Yield the data of each event that this chunk completes. Raises `ValueError` on damage."""
        text = self._decode(chunk)
        if self._after_return:
            text = text.removeprefix("\n")
        self._after_return = text.endswith("\r")
        *lines, rest = text.replace("\r\n", "\n").replace("\r", "\n").split("\n")
        if lines:
            lines[0], self._unfinished = "".join([*self._unfinished, lines[0]]), []
        self._unfinished.append(rest)
        for line in lines:
            if line.startswith("data:"):
                self._data.append(line[5:])
            elif not line:
                if data := "\n".join(self._data).strip():
                    yield data
                self._data = []
            elif not (line.startswith(_OTHER_FIELDS) or line[0] == ":") or _DAMAGED.search(line):
                raise ValueError("a line is not part of an event")


class DamagedStream(RequestError):
    """The stream holds bytes that are not events of this protocol."""


class Assembler(ABC):
    """Builds one reply from its stream.

    `began` is true once an event has come, and `done` once the server has said that no more will.
    `characters` counts what the model has written.
    """

    def __init__(self, reader: Reader | None = None) -> None:
        self.began = self.done = False
        self.characters = 0
        self._reader = reader or EventReader()
        self._latest = ("", StringIO())

    def starts(self, chunk: bytes) -> bool:
        """Whether a body that starts with `chunk` is a stream. Servers often send a wrong content type."""
        return chunk[:1] in b":deir"  # The first byte of a comment, or of data, event, id or retry.

    def feed(self, chunk: bytes) -> None:
        """Take the next bytes. Raises `RequestError` for damage, or for an error that the server reports."""
        try:
            for data in self._reader.feed(chunk):
                if data == "[DONE]":
                    self.done = True
                else:
                    raise_for_error(event := _parse(data))
                    self._add(event)
                    self.began = True
                if self.done:
                    return
        except (ValueError, LookupError, TypeError, AttributeError, RecursionError):
            self.began = True
            raise DamagedStream(
                ErrorKind.TRANSIENT, "the stream holds something that is not an event"
            ) from None

    def latest(self) -> tuple[str, str]:
        """Return the tool whose arguments are being written ("" for plain text), and that text so far."""
        return self._latest[0], self._latest[1].getvalue()

    def finish(self) -> str:
        """Return the whole reply as JSON. Raises `RequestError` if the stream ended early."""
        if not self.done:
            try:
                self.feed(b"\n\n")  # Some servers leave out the blank line after their last event.
            except DamagedStream:
                raise RequestError(ErrorKind.TRANSIENT, "the stream ended within an event") from None
        if (body := self._body()) is None:
            raise RequestError(ErrorKind.TRANSIENT, "the stream ended before the reply did")
        return json.dumps(body, default=StringIO.getvalue)

    @abstractmethod
    def _add(self, event: Json) -> None: ...

    @abstractmethod
    def _body(self) -> Json | None: ...

    def _merge(self, fields: Json, delta: Json, tool: str = "") -> None:
        """Merge a delta into `fields`, appending to the text fields that arrive in pieces."""
        for name, value in delta.items():
            known = fields.get(name)
            if isinstance(value, str) and name in PIECEWISE_FIELDS:
                if not isinstance(known, StringIO):
                    known = fields[name] = StringIO()
                if value:
                    self.characters += known.write(value)
                    self._latest = tool, known
            elif isinstance(value, dict) and isinstance(known, dict):
                self._merge(known, value, tool)
            elif value or known is None:
                fields[name] = value
