"""The interface that every protocol implements, and the parsing helpers that they share."""

import itertools
from collections.abc import Iterable, Iterator
from dataclasses import replace
from typing import Any, Protocol

from fleet.models.errors import ErrorKind, RequestError, http_error, raise_for_error
from fleet.models.json_text import decode, encode
from fleet.models.tokens import Tokens
from fleet.types.messages import Json, Reply, Request, ToolCall

# Sent in place of empty text, which several providers reject.
EMPTY_PLACEHOLDER = "(empty)"


class Endpoint(Protocol):
    """A model's API, in one protocol."""

    async def send(self, request: Request, settings: Json, fallbacks: frozenset[str]) -> tuple[Reply, Tokens]:
        """Send one request, with these request fallbacks applied. Raises `RequestError`."""


def read_body(text: str) -> Json:
    """Parse the JSON of a successful response. Raises if it holds an error, as a gateway's 200 may."""
    try:
        body = decode(text)
    except ValueError:
        body = None
    if not isinstance(body, dict):
        raise RequestError(
            ErrorKind.TRANSIENT, f"the reply is not a JSON object: {http_error(200, text, {})}"
        )
    raise_for_error(body)
    return body


def refuse_chat_completions(body: Json) -> None:
    """Raise if a provider's own API answers in the Chat Completions format.

    This happens when a user names a provider for a server that is only "OpenAI-compatible".
    """
    if "choices" in body:
        raise RequestError(
            ErrorKind.FATAL, "it answers in Chat Completions: keep its base_url and name no provider"
        )


def read_text(content: Any) -> str:
    """Return a message's content as text. It may have come as text or as a list of parts."""
    if isinstance(content, list):
        return "".join(read_text(part.get("text") if isinstance(part, dict) else part) for part in content)
    return content if isinstance(content, str) else "" if content is None else encode(content)


def read_call(call_id: Any, name: Any, arguments: Any, opaque: Json | None = None) -> ToolCall:
    """Build a tool call. Invalid arguments become `{}`, so that the history sent back still parses."""
    broken = None
    if isinstance(arguments, str):
        try:
            arguments = decode(arguments.strip() or "{}")
        except ValueError as error:
            arguments, broken = None, f"the arguments are not valid JSON: {error}"
    if not isinstance(arguments, dict | None):
        arguments, broken = None, "the arguments are not a JSON object"
    return ToolCall(str(call_id or "").strip(), str(name or "unnamed"), arguments or {}, broken, opaque)


def with_ids(calls: Iterable[ToolCall], request: Request) -> tuple[ToolCall, ...]:
    """Give our own id to each call whose id is blank, or repeats one in the same reply."""
    named: dict[str, ToolCall] = {}
    fresh = _fresh_ids(request)
    for call in calls:
        while not call.id or call.id in named:
            call = replace(call, id=next(fresh))
        named[call.id] = call
    return tuple(named.values())


def _fresh_ids(request: Request) -> Iterator[str]:
    """Yield unused call ids of nine letters and digits, the only form that Mistral accepts."""
    taken = {call.id for message in request.messages if isinstance(message, Reply) for call in message.calls}
    for number in itertools.count(len(taken) + 1):
        if (fresh := f"call{number:05}") not in taken:
            yield fresh
