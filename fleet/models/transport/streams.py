"""Assembling each protocol's stream into the body that the same request would get without streaming.

So one reader serves both kinds of reply, and it never sees a stream that did not reach its end.
"""

import contextlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator
from io import StringIO
from typing import Any, Protocol

from fleet.models.errors import ErrorKind, RequestError
from fleet.models.json_text import decode
from fleet.models.protocols.endpoint import as_dict, raise_for_error, read_text, refuse_chat_completions
from fleet.models.sse import EventReader, starts_a_stream
from fleet.types.messages import Json

# The fields that arrive in pieces. Any other field arrives whole, and some servers repeat it.
_PIECEWISE = frozenset(
    {"content", "refusal", "arguments", "text", "summary", "thinking", "partial_json"}
    | {"reasoning", "reasoning_content", "reasoning_text"}
)
_parse = json.JSONDecoder().decode


class Reader(Protocol):
    def feed(self, chunk: bytes) -> Iterator[str]:
        """The JSON of each event that this chunk completes. Raises `ValueError` if the stream is damaged."""


def arguments_of(text: str) -> Json | str:
    """A call's arguments. Broken ones stay text, and are reported later."""
    with contextlib.suppress(ValueError):
        if isinstance(arguments := decode(text), dict):
            return arguments
    return text


class DamagedStream(RequestError):
    """The bytes are not events of this protocol."""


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
        """Whether a body that starts so is a stream, and not a whole reply."""
        return starts_a_stream(chunk)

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
        """The tool whose arguments are being written, or "" for text, and all of that text so far."""
        return self._latest[0], self._latest[1].getvalue()

    def finish(self) -> str:
        """The whole reply as JSON. Raises `RequestError` if the stream stopped short."""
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
        for name, value in delta.items():
            known = fields.get(name)
            if isinstance(value, str) and name in _PIECEWISE:
                if not isinstance(known, StringIO):
                    known = fields[name] = StringIO()
                if value:
                    self.characters += known.write(value)
                    self._latest = tool, known
            elif isinstance(value, dict) and isinstance(known, dict):
                self._merge(known, value, tool)
            elif value or known is None:
                fields[name] = value


class ChatAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {"role": "assistant"}
        self._calls: dict[Any, Json] = {}  # The latest call at each index.
        self._finish: Any = None
        self._usage: Any = None

    def _add(self, event: Json) -> None:
        choice = (event.get("choices") or [{}])[0]
        # Moonshot puts the usage in the choice, and Groq in a field of its own.
        usage = event.get("usage") or choice.get("usage") or as_dict(event.get("x_groq")).get("usage")
        self._usage = usage or self._usage
        self._finish = choice.get("finish_reason") or self._finish
        for name, value in (choice.get("delta") or choice.get("message") or {}).items():
            if name == "tool_calls":
                for call in [value] if isinstance(value, dict) else value or ():
                    self._add_call(call)
            elif not isinstance(value, list):
                self._merge(self._message, {name: value})
            elif name == "content":
                self._merge(self._message, {name: read_text(value)})
            else:
                for item in value:
                    self._add_item(self._list(name), item)

    def _add_call(self, delta: Json) -> None:
        """Some servers give no index, or the same one to every call. A new name and id then start a call."""
        index, name = delta.get("index"), as_dict(delta.get("function")).get("name")
        call = self._calls.get(index)
        renamed = call and delta.get("id") and delta["id"] != call.get("id")
        if call is None or (name and call["function"].get("name") and (renamed or index is None)):
            call = self._calls[index] = {"function": {}}
            self._list("tool_calls").append(call)
        self._merge(call, delta, str(name or call["function"].get("name") or ""))

    def _add_item(self, items: list[Any], item: Any) -> None:
        """A block of reasoning comes as many items of one type and index. Its signature ends it."""
        last = as_dict(items[-1]) if items else {}
        if not isinstance(item, dict):
            items.append(item)
            return
        same = all(last.get(key) == item.get(key) for key in ("type", "index"))
        if not (same and last.keys() & _PIECEWISE) or last.get("signature"):
            items.append(last := {})
        self._merge(last, item)

    def _list(self, name: str) -> list[Any]:
        items: list[Any] = self._message.get(name) or []
        self._message[name] = items
        return items

    def _body(self) -> Json | None:
        if self._finish:
            choice = {"message": self._message, "finish_reason": self._finish}
            return {"choices": [choice], "usage": self._usage}
        if self.done and self.began:
            # A gateway ends a broken stream so, and a few servers end every stream so. Neither is trusted.
            raise RequestError(ErrorKind.REJECTED, "the stream gave no finish_reason")
        return None


class ResponsesAssembler(Assembler):
    """OpenAI's last event holds the whole reply, so the pieces are kept only to be shown and counted."""

    def __init__(self) -> None:
        super().__init__()
        self._tool = ""
        self._pieces: dict[Any, Json] = {}
        self._items: list[Json] = []
        self._response: Json | None = None

    def _add(self, event: Json) -> None:
        refuse_chat_completions(event)
        kind = event.get("type", "")
        if kind.endswith(".delta"):
            item = self._pieces.setdefault(event.get("output_index"), {})
            self._merge(item, {"text": event.get("delta")}, self._tool)
        elif kind == "response.output_item.added":
            self._tool = str(event["item"].get("name") or "")
        elif kind == "response.output_item.done":
            self._items.append(event["item"])
        elif kind in ("response.completed", "response.incomplete", "response.failed"):
            # Some gateways leave the output out of the last event.
            self._response = event["response"] | {"output": event["response"].get("output") or self._items}
            self.done = True
        elif kind == "error":
            raise_for_error({"error": event})

    def _body(self) -> Json | None:
        return self._response


class AnthropicAssembler(Assembler):
    def __init__(self) -> None:
        super().__init__()
        self._message: Json = {}
        self._blocks: dict[int, Json] = {}

    def _add(self, event: Json) -> None:
        match event.get("type"):
            case "message_start":
                self._message = event["message"]
            case "content_block_start":
                self._merge(self._blocks.setdefault(event["index"], {}), event["content_block"])
            case "content_block_delta":
                block = self._blocks[event["index"]]
                self._merge(block, event["delta"] | {"type": None}, str(block.get("name") or ""))
            case "message_delta":
                self._merge(self._message, event["delta"] | {"usage": event.get("usage")})
            case "message_stop":
                self.done = True

    def _body(self) -> Json | None:
        if not (self.done and self._message.get("stop_reason")):
            return None
        for block in self._blocks.values():
            if arguments := block.pop("partial_json", StringIO()).getvalue():
                block["input"] = arguments_of(arguments)
        return self._message | {"content": list(self._blocks.values())}


class GoogleAssembler(Assembler):
    """Each event is a reply of its own, which holds the next parts. A tool call arrives whole."""

    def __init__(self) -> None:
        super().__init__()
        self._response: Json = {}
        self._candidate: Json = {}
        self._parts: list[Json] = []

    def _add(self, event: Json) -> None:
        candidate = (event.pop("candidates", None) or [{}])[0]
        for part in as_dict(candidate.pop("content", None)).get("parts") or ():
            last = self._parts[-1] if self._parts else {}
            goes_on = "text" in part and "text" in last and part.get("thought") == last.get("thought")
            if not goes_on or "thoughtSignature" in last:
                self._parts.append(last := {})
            self._merge(last, part)
            if call := part.get("functionCall"):
                self._merge({}, {"arguments": json.dumps(call.get("args"))}, str(call.get("name")))
        self._response |= event
        self._candidate |= candidate

    def _body(self) -> Json | None:
        if self._candidate.get("finishReason"):
            content = {"role": "model", "parts": self._parts}
            return self._response | {"candidates": [self._candidate | {"content": content}]}
        return self._response if as_dict(self._response.get("promptFeedback")).get("blockReason") else None
