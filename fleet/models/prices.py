"""Prices and windows, from the model's mapping or the table that ships inside genai-prices."""

import functools
from typing import TYPE_CHECKING

from fleet.models.reply_limit import first_limit
from fleet.models.tokens import Tokens
from fleet.types.messages import ModelSpec, Usage
from fleet.types.providers import PROVIDERS

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

LONG_REPLY_TOKENS = 16_000
_IN_THE_TABLE_AS = {"bedrock": "aws", "vertex": "google"}


def worst_case_usage(spec: ModelSpec, prompt_tokens: int) -> Usage:
    """What a call takes if nothing is cached and the reply is as long as the settings allow."""
    reply_tokens = first_limit(spec) or LONG_REPLY_TOKENS
    return Usage(1, prompt_tokens, reply_tokens, cost(spec, Tokens(prompt_tokens, reply_tokens)), True)


def cost(spec: ModelSpec, tokens: Tokens) -> float | None:
    """In US dollars. None when the price is not known."""
    if spec.price:
        return (tokens.input * spec.price.input + tokens.output * spec.price.output) / 1e6
    if not (provider := _own_provider(spec)):
        return None
    if PROVIDERS[provider].free:
        # Ollama passes models tagged `cloud` on to a paid service.
        return None if provider == "ollama" and spec.name.endswith("cloud") else 0.0
    listed = _listed(provider, spec.name)
    # The table lists some models with no prices at all. Only a name can say that one is free.
    if listed is None or not (listed.total_price or spec.name.endswith(":free")):
        return None
    return float(_calculate(provider, spec.name, tokens).total_price)


def listed_window(spec: ModelSpec) -> int | None:
    provider = _own_provider(spec)
    listed = _listed(provider, spec.name) if provider and not PROVIDERS[provider].free else None
    return listed.model.context_window if listed else None


def _own_provider(spec: ModelSpec) -> str | None:
    """None at a custom address, where the table says nothing of what is served or charged."""
    provider = PROVIDERS.get(spec.provider or "")
    if provider and (not spec.base_url or spec.base_url.rstrip("/") == provider.base_url):
        return spec.provider
    return None


@functools.cache
def _listed(provider: str, name: str) -> "PriceCalculation | None":
    try:
        return _calculate(provider, name, Tokens(1000, 1000))
    except LookupError:
        return None


def _calculate(provider: str, name: str, tokens: Tokens) -> "PriceCalculation":
    import genai_prices

    usage = genai_prices.Usage(
        input_tokens=tokens.input,
        output_tokens=tokens.output,
        cache_read_tokens=tokens.cache_read,
        cache_write_tokens=tokens.cache_write,
    )
    return genai_prices.calc_price(usage, name, provider_id=_IN_THE_TABLE_AS.get(provider, provider))
