"""Translating a model's `settings` for Pydantic AI, which ignores any name that it does not know."""

import functools
import importlib

from fleet.models import reply_limit
from fleet.models.json_text import as_dict
from fleet.types.messages import Json

_CLASSES = {
    "openai": "OpenAIResponsesModelSettings",
    "anthropic": "AnthropicModelSettings",
    "google": "GoogleModelSettings",
    "bedrock": "BedrockModelSettings",
}
# Other names for Pydantic AI's common settings, as the providers' docs and Chat Completions spell them.
_ALIASES = {
    **dict.fromkeys(reply_limit.SETTINGS, "max_tokens"),
    "stop": "stop_sequences",
    "reasoning_effort": "thinking",
}


def split_settings(settings: Json, protocol: str) -> tuple[Json, Json]:
    """Return the settings that Pydantic AI knows, and the rest, which go into the body unchanged."""
    names = _names(protocol)
    known: Json = {}
    fields: Json = {}
    for name, value in settings.items():
        own = f"{protocol}_{name}"
        # `thinking: high` is the common setting, and `thinking: {type: …}` is the provider's own.
        spellings = (own, name) if isinstance(value, dict) else (name, own)
        if found := next((each for each in (*spellings, _ALIASES.get(name)) if each in names), None):
            known[found] = value
        else:
            fields[name] = value
    return known, fields


def with_stale_thinking_dropped(known: Json) -> Json:
    """Ask Anthropic to leave out the thinking blocks that it would otherwise reject."""
    binding = {"block_binding": {"prefix_mismatch_behavior": "drop_block"}}
    return known | {
        "anthropic_thinking": {"type": "adaptive", **as_dict(known.get("anthropic_thinking")), **binding}
    }


@functools.cache
def _names(protocol: str) -> frozenset[str]:
    module = importlib.import_module(f"pydantic_ai.models.{protocol}")
    return frozenset(getattr(module, _CLASSES[protocol]).__annotations__)
