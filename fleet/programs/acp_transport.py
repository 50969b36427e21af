"""ACP's messages over a program's stdin and stdout, with limits.

The SDK's own transport reads a line of any length and passes over one that is not a message. A flood would
then fill Fleet's memory, and a program that prints something else would only seem to hang.
"""

import asyncio
import contextlib
import json

from fleet.programs.launch import ProgramFailed, RunningProgram
from fleet.types.messages import Json

LONGEST_MESSAGE, MOST_BYTES, MOST_MESSAGES = 16 * 2**20, 256 * 2**20, 200_000


class BrokenProtocol(ProgramFailed):
    """A program did not keep to ACP."""

    def __init__(self, how: str) -> None:
        super().__init__(f"broke the protocol: {how}")


class LimitedTransport:
    """The SDK's `Transport` for one program. If it stops receiving early, `failure` says why."""

    def __init__(self, running: RunningProgram) -> None:
        self.failure: Exception | None = None
        self._running = running
        self._unanswered: list[object] = []
        self._bytes = self._messages = 0

    async def send(self, message: Json) -> None:
        if "method" in message and "id" in message:
            self._unanswered.append(message["id"])
        await self._running.send(json.dumps(message).encode() + b"\n")

    async def receive(self) -> Json | None:
        try:
            while line := await self._line():
                if line.strip():
                    return self._message(line)
        except ProgramFailed as error:
            self.failure = self.failure or error
        return None

    async def close(self) -> None:
        self._running.stdin.close()

    async def _line(self) -> bytes:
        # Buffered lines are read without waiting, which would keep everything else from running.
        await asyncio.sleep(0)
        line, stdout = bytearray(), self._running.stdout
        while not (line.endswith(b"\n") or stdout.at_eof()):
            try:
                line += await stdout.readuntil(b"\n")
            except asyncio.LimitOverrunError as overrun:
                line += await stdout.readexactly(overrun.consumed)
            except asyncio.IncompleteReadError:
                return b""  # It ended in the middle of a line, and its exit tells more than that line.
            if len(line) > LONGEST_MESSAGE:
                raise ProgramFailed(f"flooded stdout with a line of over {LONGEST_MESSAGE >> 20} MB")
        self._bytes, self._messages = self._bytes + len(line), self._messages + 1
        if self._bytes > MOST_BYTES or self._messages > MOST_MESSAGES:
            raise ProgramFailed(f"flooded stdout with over {MOST_MESSAGES:,} lines or {MOST_BYTES >> 20} MB")
        return bytes(line)

    def _message(self, line: bytes) -> Json:
        message = None
        with contextlib.suppress(ValueError, RecursionError):
            message = json.loads(line)
        text = line.decode(errors="replace").strip()
        if not isinstance(message, dict) or message.get("jsonrpc") != "2.0":
            raise BrokenProtocol(f"it printed a line that is not JSON-RPC: {text}")
        if isinstance(message.get("method"), str):
            return message
        is_answer = "result" in message or isinstance(message.get("error"), dict)
        asked = type(message.get("id")) is int and message["id"] in self._unanswered
        if "method" in message or not (is_answer and asked):
            raise BrokenProtocol(f"it sent a message that is neither a request nor an answer to one: {text}")
        self._unanswered.remove(message["id"])
        return message
