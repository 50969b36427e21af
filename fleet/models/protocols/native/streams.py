"""Assembling the streamed replies of OpenAI's Responses API, Anthropic and Google."""

import contextlib
import json
from io import StringIO
from typing import Any

from fleet.models.errors import raise_for_error
from fleet.models.json_text import as_dict, decode
from fleet.models.protocols.endpoint import refuse_chat_completions
from fleet.models.transport.streams import Assembler
from fleet.types.messages import Json


def arguments_of(text: str) -> Json | str:
    """Parse a tool call's arguments. Invalid ones are returned as text, and reported later."""
    with contextlib.suppress(ValueError):
        if isinstance(arguments := decode(text), dict):
            return arguments
    return text


class ResponsesAssembler(Assembler):
    """Builds an OpenAI Responses reply.

    The last event holds the whole reply, so the deltas are kept only to show progress and count characters.
    """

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
    """Builds an Anthropic message from its events."""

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
    """Builds a Gemini response. Each event is a response with the next parts; tool calls come whole."""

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
