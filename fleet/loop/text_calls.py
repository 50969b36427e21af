"""Detecting a tool call that a model wrote as plain text. It is neither run nor taken as an answer."""

import re
from collections.abc import Collection
from typing import Any

from fleet.models import decode
from fleet.types.errors import InvalidReply

_CODE = re.compile(r"```.*?```|`[^`\n]*`", re.DOTALL)
# The markers of the common chat templates: Hermes and Qwen, Llama, Mistral, Granite, and Claude's XML.
_MARKER = re.compile(r"<\|?tool_calls?\|?>|<function=|<\|python_tag\|>|\[TOOL_CALLS\]|<invoke name=")
_CLOSING = re.compile(r"(```|</\w+>)\s*\Z")
_JSON_START = re.compile(r"^ ?[\[{]", re.MULTILINE)
_MAX_JSON_STARTS = 8


class CallAsText(InvalidReply):
    """The error for a tool call written as text. Usually the server cannot parse this model's calls."""

    advice = "Check that the server parses this model's tool calls: `fleet doctor --live` tests that."


def refuse_call_as_text(text: str, tools: Collection[str]) -> None:
    """Raise `CallAsText` if the text calls one of these tools, after a marker or as the JSON that ends it."""
    if name := _marked_call(text, tools) or _json_call(text, tools):
        raise CallAsText(
            f"The reply wrote a call to {name} as text, so nothing was run. "
            "Make a real tool call, or end with your answer in words."
        )


def _marked_call(text: str, tools: Collection[str]) -> str | None:
    """Return the tool named after a chat template's call marker. A marker quoted as code is ignored."""
    prose = _CODE.sub("", text)
    marker = _MARKER.search(prose)
    words = re.findall(r"[\w-]+", prose[marker.end() :][:200])[:4] if marker else []
    return next((word for word in words if word in tools), None)


def _json_call(text: str, tools: Collection[str]) -> str | None:
    text = _CLOSING.sub("", text).strip()
    if not text.endswith(("}", "]")):
        return None
    starts = [found.start() for found in _JSON_START.finditer(text)]
    for start in [*starts[:1], *starts[1:][-_MAX_JSON_STARTS:]]:
        try:
            value = decode(text[start:])
        except ValueError:
            continue
        return _called(value[0] if isinstance(value, list) and value else value, tools)
    return None


def _called(value: Any, tools: Collection[str]) -> str | None:
    if not isinstance(value, dict):
        return None
    call = value["function"] if isinstance(value.get("function"), dict) else value
    name = call.get("name") or call.get("tool") or call.get("function")
    has_arguments = not call.keys().isdisjoint(("arguments", "parameters", "args", "input"))
    return name if has_arguments and isinstance(name, str) and name in tools else None
