"""Model prices and context windows, from the model's settings or the table that ships in genai-prices."""

import functools
from typing import TYPE_CHECKING

from fleet.models.reply_limit import first_limit
from fleet.models.tokens import Tokens
from fleet.types.messages import ModelSpec, Usage
from fleet.types.providers import PROVIDERS

if TYPE_CHECKING:
    from genai_prices.types import PriceCalculation

LONG_REPLY_TOKENS = 16_000
_TABLE_PROVIDER_IDS = {"bedrock": "aws", "vertex": "google"}


def worst_case_usage(spec: ModelSpec, prompt_tokens: int) -> Usage:
    """Return the usage of a call in which nothing is cached and the reply is as long as it may be."""
    reply_tokens = first_limit(spec) or LONG_REPLY_TOKENS
    return Usage(1, prompt_tokens, reply_tokens, cost(spec, Tokens(prompt_tokens, reply_tokens)), True)


def cost(spec: ModelSpec, tokens: Tokens) -> float | None:
    """Return the cost of these tokens in US dollars, or None if the price is not known."""
    if spec.price:
        return (tokens.input * spec.price.input + tokens.output * spec.price.output) / 1e6
    if not (provider := _listed_provider(spec)):
        return None
    if PROVIDERS[provider].free:
        # Ollama passes models tagged `cloud` on to a paid service.
        return None if provider == "ollama" and spec.name.endswith("cloud") else 0.0
    listed = _listed(provider, spec.name)
    # The table lists some models with no price. Such a model is free only if its name says so.
    if listed is None or not (listed.total_price or spec.name.endswith(":free")):
        return None
    return float(_calculate(provider, spec.name, tokens).total_price)


def listed_window(spec: ModelSpec) -> int | None:
    """Return the model's context window according to the table, if it is listed."""
    provider = _listed_provider(spec)
    listed = _listed(provider, spec.name) if provider and not PROVIDERS[provider].free else None
    return listed.model.context_window if listed else None


def _listed_provider(spec: ModelSpec) -> str | None:
    """Return the provider to look up. None for a custom `base_url`, to which the table does not apply."""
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
    return genai_prices.calc_price(usage, name, provider_id=_TABLE_PROVIDER_IDS.get(provider, provider))
