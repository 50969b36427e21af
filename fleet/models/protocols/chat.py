"""The Chat Completions protocol. Requests use only its common features, and replies are read leniently."""

import asyncio
import operator
from collections.abc import Iterable, Iterator
from typing import TYPE_CHECKING, Any, Literal
from urllib.parse import urlsplit
from weakref import WeakKeyDictionary

from fleet.models.address import Address
from fleet.models.errors import ErrorKind, RequestError
from fleet.models.json_text import as_dict, encode
from fleet.models.protocols.chat_stream import ChatAssembler
from fleet.models.protocols.endpoint import EMPTY_PLACEHOLDER, read_body, read_call, read_text, with_ids
from fleet.models.protocols.request_fallbacks import (
    EMPTY_CONTENT,
    EMPTY_REASONING,
    MISSING_REASONING,
    NULL_CONTENT,
    STALE_THINKING,
)
from fleet.models.tokens import Tokens
from fleet.types.images import Image
from fleet.types.messages import Json, Message, Prompt, Reply, Request, ToolCall, images_in

if TYPE_CHECKING:
    from fleet.models.transport.http_client import HttpClient

_TURN_FIELDS = frozenset(
    {"role", "content", "tool_calls", "function_call", "refusal", "annotations", "index"}
)
_CALL_FIELDS = frozenset({"id", "type", "function", "index"})
_SERVER_FAILED = ("error", "abort", "insufficient_system_resource")
_FINISHES: dict[str, Literal["length", "malformed", "refused"]] = {
    "length": "length",
    "max_tokens": "length",
    "model_length": "length",
    "content_filter": "refused",
    "refusal": "refused",
    "safety": "refused",
    "malformed_function_call": "malformed",
    "schema_enforcement_failed": "malformed",
}


class MessageCache:
    """The serialized messages of one conversation, so that each turn serializes only its new ones."""

    def __init__(self) -> None:
        self._messages: tuple[Message, ...] = ()
        self._fallbacks: frozenset[str] = frozenset()
        self._written: list[str] = []

    def write(self, messages: tuple[Message, ...], fallbacks: frozenset[str]) -> list[str]:
        """Return the JSON of each message. The cache is rebuilt if the history or the fallbacks changed."""
        known = len(self._messages)
        grew = known <= len(messages) and all(map(operator.is_, self._messages, messages))
        if not grew or fallbacks != self._fallbacks:
            known, self._written = 0, []
        self._written = [*self._written, *map(encode, _write_messages(messages[known:], fallbacks))]
        self._messages, self._fallbacks = messages, fallbacks
        return self._written


class ChatEndpoint:
    """An `Endpoint` for any server that speaks Chat Completions."""

    def __init__(self, name: str, address: Address, client: "HttpClient") -> None:
        base = urlsplit(address.url)
        path = base.path.rstrip("/").removesuffix("/chat/completions")
        self._url = base._replace(path=f"{path}/chat/completions").geturl()
        self._name = name
        self._client = client
        # An asyncio task has one conversation at a time, so the cache is kept by task and ends with it.
        self._caches: WeakKeyDictionary[Any, MessageCache] = WeakKeyDictionary()
        self._headers = {"content-type": "application/json", **address.headers}
        if address.key:
            self._headers["authorization"] = f"Bearer {address.key}"

    async def send(self, request: Request, settings: Json, fallbacks: frozenset[str]) -> tuple[Reply, Tokens]:
        cache = self._caches.setdefault(asyncio.current_task(), MessageCache())
        body = write_request(request, {**settings, "model": self._name}, fallbacks, cache)
        text = await self._client.post(self._url, self._headers, body.encode(), ChatAssembler())
        return read_reply(read_body(text), request)


def write_request(request: Request, settings: Json, fallbacks: frozenset[str], cache: MessageCache) -> str:
    """Return a request's body. A message is the same at every turn, so the server's prompt cache hits."""
    body: Json = {"stream": False, **settings}
    body.pop("messages", None)
    if request.tools:
        body["tools"] = [
            {
                "type": "function",
                "function": {
                    "name": tool.name,
                    "description": tool.description,
                    "parameters": tool.parameters,
                },
            }
            for tool in request.tools
        ]
    if request.schema:
        json_schema = {"name": "reply", "schema": request.schema}
        body["response_format"] = {"type": "json_schema", "json_schema": json_schema}
    system = [encode({"role": "system", "content": request.system})] if request.system.strip() else []
    messages = ",".join(system + cache.write(request.messages, fallbacks))
    return f'{encode(body).removesuffix("}")},"messages":[{messages}]}}'


def _write_messages(messages: Iterable[Message], fallbacks: frozenset[str]) -> Iterator[Json]:
    for message in messages:
        if isinstance(message, Prompt):
            yield _write_prompt(message.text if message.text.strip() else EMPTY_PLACEHOLDER, message.images)
        elif isinstance(message, Reply):
            yield _write_turn(message, fallbacks)
        else:
            for result in message.results:
                content = result.content if result.content.strip() else EMPTY_PLACEHOLDER
                yield {"role": "tool", "tool_call_id": result.call_id, "content": content}
            if images := images_in(message):  # A tool's message can hold only text.
                yield _write_prompt(f"From the tools: {', '.join(each.name for each in images)}", images)


def _write_prompt(text: str, images: tuple[Image, ...]) -> Json:
    parts = [
        {"type": "image_url", "image_url": {"url": f"data:{each.media_type};base64,{each.data}"}}
        for each in images
    ]
    return {"role": "user", "content": [{"type": "text", "text": text}, *parts] if parts else text}


def _write_turn(reply: Reply, fallbacks: frozenset[str]) -> Json:
    turn: Json = {"role": "assistant", "content": reply.text}
    if not reply.text.strip():
        if not reply.calls or EMPTY_CONTENT in fallbacks:
            turn["content"] = EMPTY_PLACEHOLDER
        else:
            turn["content"] = "" if NULL_CONTENT in fallbacks else None
    if reply.calls:
        turn["tool_calls"] = [_write_call(call, fallbacks) for call in reply.calls]
    if reply.opaque and STALE_THINKING not in fallbacks:
        turn |= _other_fields(reply.opaque, fallbacks)
    if MISSING_REASONING in fallbacks and not turn.get("reasoning_content"):
        turn["reasoning_content"] = " " if EMPTY_REASONING in fallbacks else ""
    return turn


def _write_call(call: ToolCall, fallbacks: frozenset[str]) -> Json:
    function = {"name": call.name, "arguments": encode(call.arguments)}
    written = {"id": call.id, "type": "function", "function": function}
    return written | _other_fields(call.opaque, fallbacks) if call.opaque else written


def read_reply(body: Json, request: Request) -> tuple[Reply, Tokens]:
    """Parse a response body into a reply and its token counts."""
    choices = body.get("choices")
    choice = as_dict(choices[0]) if isinstance(choices, list) and choices else {}
    reason = str(choice.get("finish_reason")).lower()
    finish: Literal["stop", "length", "malformed", "refused"] = _FINISHES.get(reason) or "stop"
    turn = as_dict(choice.get("message"))
    if reason in _SERVER_FAILED or (not turn and finish == "stop"):
        raise RequestError(ErrorKind.TRANSIENT, f"the reply holds no finished message: {encode(body)}")
    tokens = _read_usage(as_dict(body.get("usage")))
    if refusal := turn.get("refusal"):
        return Reply(str(refusal), finish="refused"), tokens
    listed = turn.get("tool_calls") or []
    calls = with_ids(map(_read_call, listed if isinstance(listed, list) else [listed]), request)
    opaque = _other_fields(turn, _TURN_FIELDS) or None
    return Reply(read_text(turn.get("content")), calls, finish, opaque=opaque), tokens


def _read_call(listed: Any) -> ToolCall:
    call = as_dict(listed)
    function = as_dict(call.get("function"))
    opaque = _other_fields(call, _CALL_FIELDS) or None
    return read_call(call.get("id"), function.get("name"), function.get("arguments"), opaque)


def _read_usage(usage: Json) -> Tokens:
    sent, received, total = (_count(usage, f"{side}_tokens") for side in ("prompt", "completion", "total"))
    details = as_dict(usage.get("prompt_tokens_details"))
    cached = _count(details, "cached_tokens") or _count(usage, "prompt_cache_hit_tokens")
    if sent:
        received = max(received, total - sent)  # Some servers count reasoning only in the total.
    elif received:
        sent = max(0, total - received)
    if cached > sent:
        sent += cached  # This server counts only what it had not cached.
    return Tokens(sent, received, cached, min(_count(details, "cache_write_tokens"), sent - cached))


def _count(fields: Json, name: str) -> int:
    value = fields.get(name)
    return int(value) if isinstance(value, int | float) and 0 < value < 1e12 else 0


def _other_fields(fields: Json, known: frozenset[str]) -> Json:
    return {name: value for name, value in fields.items() if name not in known and value is not None}
