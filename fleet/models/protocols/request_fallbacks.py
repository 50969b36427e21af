"""Doing without the parts of a request that a server rejects."""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fleet.types.messages import Json, Reply, Request

# The other concessions are named after the setting or the opaque field that they leave out.
SCHEMA = "schema mode"
BOUNDS = "bounds in schemas"
NULL_CONTENT = "null content"
EMPTY_CONTENT = "empty content"
OLD_TOKEN_LIMIT = "the name max_tokens"
STREAM, STREAM_OPTIONS = "stream", "stream_options"
# Claude rejects a thinking block once anything before it has changed, as when a history is cut.
STALE_THINKING = "stale thinking"
# DeepSeek and Kimi want `reasoning_content` on every turn, also on one that had none. Some want it not empty.
MISSING_REASONING = "missing reasoning"
EMPTY_REASONING = "empty reasoning"

_WANTS_REASONING = r"(?i)reasoning_content.{,60}(passed back|missing|required)|missing.{,20}reasoning_content"
_BOUND = re.compile(r"(exclusiveM|m)(in|ax)(imum|Length|Items)")
_BOUND_NAMED = r"(?i)(min|max)(imum|_?length|_?items)"


def next_fallback(
    complaint: str, request: Request, settings: Mapping[str, Any], without: frozenset[str]
) -> str | None:
    """What to give up next, going by the server's words. None when nothing more could help."""
    request, settings = apply_fallbacks(request, settings, without)
    for concession, sign in _candidates(request, settings):
        if concession not in without and re.search(sign, complaint):
            # Asked for more reasoning, it would not help to send none.
            wanted = concession == "reasoning_content" and re.search(_WANTS_REASONING, complaint)
            return None if wanted else concession
    return None


def apply_fallbacks(
    request: Request, settings: Mapping[str, Any], without: frozenset[str]
) -> tuple[Request, Json]:
    """The request and settings to send. The caller validates every reply against the whole schema anyway."""
    # Many servers hold a model to the schema at every turn, so that it can never call a tool.
    if request.schema and (request.tools or SCHEMA in without):
        request = replace(request, schema=None)
    if BOUNDS in without:
        tools = tuple(replace(tool, parameters=_unbounded(tool.parameters)) for tool in request.tools)
        request = replace(request, tools=tools, schema=_unbounded(request.schema))
    renamed = {"max_tokens": "max_completion_tokens"} if OLD_TOKEN_LIMIT in without else {}
    named = {renamed.get(name, name): value for name, value in settings.items()}
    kept = {name: value for name, value in named.items() if name not in without}
    if not kept.get(STREAM):
        kept.pop(STREAM_OPTIONS, None)
    return request, kept


def _candidates(request: Request, settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """What this request could do without, each with the words that would blame it."""
    replies = [message for message in request.messages if isinstance(message, Reply)]
    opaque = [reply.opaque for reply in replies] + [call.opaque for reply in replies for call in reply.calls]
    if replies:
        yield STALE_THINKING, "bound to a different conversation|prefix_mismatch_behavior"
        yield MISSING_REASONING, _WANTS_REASONING
        yield EMPTY_REASONING, _WANTS_REASONING
    if STREAM_OPTIONS in settings:
        yield STREAM_OPTIONS, "(?i)stream.?options|include_usage"
    if settings.get(STREAM):
        yield STREAM, r"(?i)\bstream(s|ed|ing|GenerateContent)?\b|InvokeModelWithResponseStream"
    if "max_tokens" in settings:
        yield OLD_TOKEN_LIMIT, "max_completion_tokens"
        yield "max_tokens", "(?i)max_?output_?tokens"
    for name in (*settings, *(name for fields in opaque for name in fields or ())):
        yield name, rf"(?i)\b{re.escape(name).replace('_', '_?')}\b"
    schemas = [request.schema, *(tool.parameters for tool in request.tools)]
    if _unbounded(schemas) != schemas:
        yield BOUNDS, _BOUND_NAMED
    if any(reply.calls and not reply.text.strip() for reply in replies):
        yield NULL_CONTENT, r"(?i)content|null|none"
        yield EMPTY_CONTENT, r"(?i)content|empty"
    if request.schema:
        yield SCHEMA, ""  # Servers have too many ways to say this, and some say only "invalid argument".


def _unbounded(schema: Any) -> Any:
    if isinstance(schema, list):
        return [_unbounded(item) for item in schema]
    if not isinstance(schema, dict):
        return schema
    # A bound is a number; a property that happens to be called `maximum` is an object.
    return {
        key: _unbounded(value)
        for key, value in schema.items()
        if not (isinstance(value, int | float) and _BOUND.fullmatch(key))
    }
