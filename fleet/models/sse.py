"""Reading server-sent events from bytes that may be split anywhere."""

import codecs
import re
from collections.abc import Iterator

_OTHER_FIELDS = ("event:", "id:", "retry:")
# A comment or another field that holds an event is a `data:` line with a damaged start.
_DAMAGED = re.compile(r"ata: ?\{")


def starts_a_stream(start: bytes) -> bool:
    """Whether a body that starts so is events. Servers label both events and plain JSON wrongly."""
    return start[:1] in b":deir"


class EventReader:
    """A strict reader. The standard skips a line that it does not know, which would lose part of a reply."""

    def __init__(self) -> None:
        self._decode = codecs.getincrementaldecoder("utf-8")().decode
        self._unfinished: list[str] = []
        self._data: list[str] = []
        self._after_return = False

    def feed(self, chunk: bytes) -> Iterator[str]:
        """The data of each event that this chunk completes. Raises `ValueError` if the stream is damaged."""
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
