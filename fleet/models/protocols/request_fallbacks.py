"""Request fallbacks: ways to send a request without a feature that its server rejects.

A fallback is a string that names the rejected feature. `HttpModel` keeps the set that its server needs.
"""

import re
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any

from fleet.types.messages import Json, Reply, Request

# Besides these, a fallback may be the name of any setting or provider-specific field to leave out.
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
    error_text: str, request: Request, settings: Mapping[str, Any], fallbacks: frozenset[str]
) -> str | None:
    """Choose the next fallback from the server's error message. Return None if none could help."""
    request, settings = apply_fallbacks(request, settings, fallbacks)
    for fallback, pattern in _candidates(request, settings):
        if fallback not in fallbacks and re.search(pattern, error_text):
            # If the server asks for reasoning, leaving it out cannot help.
            wanted = fallback == "reasoning_content" and re.search(_WANTS_REASONING, error_text)
            return None if wanted else fallback
    return None


def apply_fallbacks(
    request: Request, settings: Mapping[str, Any], fallbacks: frozenset[str]
) -> tuple[Request, Json]:
    """Return the request and the settings to send.

    It is safe to weaken or drop the schema, since the caller validates every reply against the full one.
    """
    # Many servers enforce the schema on every turn, and the model could then never call a tool.
    if request.schema and (request.tools or SCHEMA in fallbacks):
        request = replace(request, schema=None)
    if BOUNDS in fallbacks:
        tools = tuple(replace(tool, parameters=_unbounded(tool.parameters)) for tool in request.tools)
        request = replace(request, tools=tools, schema=_unbounded(request.schema))
    renamed = {"max_tokens": "max_completion_tokens"} if OLD_TOKEN_LIMIT in fallbacks else {}
    named = {renamed.get(name, name): value for name, value in settings.items()}
    kept = {name: value for name, value in named.items() if name not in fallbacks}
    if not kept.get(STREAM):
        kept.pop(STREAM_OPTIONS, None)
    return request, kept


def _candidates(request: Request, settings: Mapping[str, Any]) -> Iterator[tuple[str, str]]:
    """Yield each fallback that applies to this request, with a pattern for the errors that call for it."""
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
        # Matches any error: servers word this in too many ways, some only as "invalid argument".
        yield SCHEMA, ""


def _unbounded(schema: Any) -> Any:
    """Return the schema without its minimum and maximum constraints."""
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
