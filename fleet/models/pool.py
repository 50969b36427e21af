"""The pool that opens and closes the models of one run."""

import asyncio
from collections.abc import Callable, Mapping
from contextlib import AsyncExitStack
from dataclasses import replace
from importlib.util import find_spec

from fleet.installation import install_command
from fleet.models.address import address_of
from fleet.models.http_model import HttpModel
from fleet.models.ollama import OllamaWindow, is_ollama, window_of
from fleet.models.prices import cost, listed_window
from fleet.models.tokens import Tokens
from fleet.models.transport.retry import Retrier, RetryPolicy
from fleet.models.wrappers.fallback import FallbackModel
from fleet.models.wrappers.image_guard import ImageGuard
from fleet.models.wrappers.schema_tool_calls import SchemaToolCalls
from fleet.types.errors import FleetError
from fleet.types.messages import Model, ModelSpec

# The modules that each extra brings, besides pydantic_ai.
_SDKS = {
    "openai": ["openai"],
    "anthropic": ["anthropic"],
    "google": ["google.genai"],
    "bedrock": ["boto3"],
    "vertex": ["anthropic", "google.genai"],
}


class ModelPool:
    """Opens each model on first use, and limits the calls in flight to `concurrency` over all models.

    Keys, proxies and certificates are read from `env` alone. `notify` shows the user a line of text.
    """

    def __init__(
        self,
        env: Mapping[str, str],
        concurrency: int,
        notify: Callable[[str], None],
        retry_policy: RetryPolicy = RetryPolicy(),  # noqa: B008 (frozen)
    ) -> None:
        self._env = env
        self._concurrency = concurrency
        self._in_flight = asyncio.Semaphore(concurrency)
        self._notify = notify
        self._retry_policy = retry_policy
        self._opened: list[tuple[ModelSpec, Model]] = []  # A spec holds a dict, so it cannot be a key.
        self._ollama_windows: dict[tuple[str | None, str], OllamaWindow] = {}
        self._closing = AsyncExitStack()

    def preflight(self, spec: ModelSpec) -> None:
        """Raise `FleetError` for a missing key or extra, with no network call."""
        for fallback in spec.chain[1:]:
            self.preflight(fallback)
        if spec.provider == "local":
            from fleet.models import embedded

            embedded.preflight(spec)
            return
        protocol = address_of(spec, self._env).protocol
        extra = "vertex" if spec.provider == "vertex" else protocol
        if extra in _SDKS and not all(map(_installed, ["pydantic_ai", *_SDKS[extra]])):
            raise FleetError(f"model {spec} needs an extra: {install_command(extra)}")

    def get(self, spec: ModelSpec) -> Model:
        """Return the model for a spec. Equal specs share one model, with its connections and retry state."""
        for known, model in self._opened:
            if known is spec or known == spec:
                return model
        if spec.fallback:
            model = FallbackModel(spec.chain, self.get, self._notify)
        else:
            # llama.cpp's chat templates often drop tools, so an embedded model always calls them by schema.
            opened, by_schema = self._open(spec), spec.small or spec.provider == "local"
            model = ImageGuard(SchemaToolCalls(opened) if by_schema else opened, spec)
        self._opened.append((spec, model))
        return model

    def priced(self, spec: ModelSpec) -> bool:
        """Whether the model's price is known."""
        return cost(spec, Tokens()) is not None

    def window(self, spec: ModelSpec) -> int | None:
        """Return the model's context window in tokens, or None if it is not known."""
        if spec.provider == "local":
            from fleet.models import embedded

            return embedded.window(spec)
        if is_ollama(spec):
            opened = self._ollama_windows.get((spec.base_url, spec.name))
            return window_of(spec, opened.reported if opened else None)
        return spec.context or listed_window(spec)

    async def aclose(self) -> None:
        self._opened.clear()
        await self._closing.aclose()

    def _open(self, spec: ModelSpec) -> Model:
        if spec.provider == "local":
            from fleet.models.embedded import open_embedded

            local = open_embedded(spec, self._env, self._notify)
            self._closing.push_async_callback(local.aclose)
            return local
        self.preflight(spec)
        address = address_of(spec, self._env)
        retry_policy = replace(
            self._retry_policy,
            timeout=spec.timeout or self._retry_policy.timeout,
            retries=self._retry_policy.retries if spec.retries is None else spec.retries,
        )
        slots = asyncio.Semaphore(self._concurrency), self._in_flight
        retrier = Retrier(address, retry_policy, slots, self._notify)
        http_model = HttpModel(spec, address, self._env, retrier, self._notify)
        self._closing.push_async_callback(http_model.aclose)
        if http_model.ollama:
            self._ollama_windows[spec.base_url, spec.name] = http_model.ollama
        return http_model


def _installed(module: str) -> bool:
    try:
        return find_spec(module) is not None
    except ModuleNotFoundError:
        return False
