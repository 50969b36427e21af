"""Assembling a streamed Chat Completions reply."""

from typing import Any

from fleet.models.errors import ErrorKind, RequestError
from fleet.models.json_text import as_dict
from fleet.models.protocols.endpoint import read_text
from fleet.models.transport.streams import PIECEWISE_FIELDS, Assembler
from fleet.types.messages import Json


class ChatAssembler(Assembler):
    """Builds a Chat Completions response from its chunks."""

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
        """Merge a piece of a tool call.

        Some servers give no index, or the same one to every call. A new name and id then start a new call.
        """
        index, name = delta.get("index"), as_dict(delta.get("function")).get("name")
        call = self._calls.get(index)
        renamed = call and delta.get("id") and delta["id"] != call.get("id")
        if call is None or (name and call["function"].get("name") and (renamed or index is None)):
            call = self._calls[index] = {"function": {}}
            self._list("tool_calls").append(call)
        self._merge(call, delta, str(name or call["function"].get("name") or ""))

    def _add_item(self, items: list[Any], item: Any) -> None:
        """Merge a list item. A reasoning block is many items of one type and index, ended by a signature."""
        last = as_dict(items[-1]) if items else {}
        if not isinstance(item, dict):
            items.append(item)
            return
        same = all(last.get(key) == item.get(key) for key in ("type", "index"))
        if not (same and last.keys() & PIECEWISE_FIELDS) or last.get("signature"):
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
            # `[DONE]` with no finish reason. Gateways end a broken stream this way and a few servers end
            # every stream this way, so the reply cannot be trusted to be whole.
            raise RequestError(ErrorKind.REJECTED, "the stream gave no finish_reason")
        return None
