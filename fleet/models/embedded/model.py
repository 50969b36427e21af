"""The embedded model as a `Model`: one server, one request at a time."""

import asyncio
import contextlib
import dataclasses
import time
from collections import Counter
from collections.abc import Callable, Mapping

from fleet.models.call_context import current_call
from fleet.models.embedded.client import CompletionClient, LlamaServer
from fleet.models.embedded.process import ServerProcess
from fleet.models.embedded.prompt_cache import PromptCache
from fleet.models.embedded.settings import EmbeddedSettings
from fleet.types.messages import Prompt, Reply, Request

REPLY_TOKENS = 2048


class RunningModel:
    """A `Model` on a running llama.cpp server. It is sent no tools: see `SchemaToolCalls`."""

    def __init__(self, server: LlamaServer, cache: PromptCache | None = None) -> None:
        self._server = server
        self._cache = cache
        self._tries: Counter[int] = Counter()
        # One request at a time: interleaved ones would evict each other's prompts from the server's cache.
        self._lock = asyncio.Lock()

    async def complete(self, request: Request) -> Reply:
        queued = time.monotonic()
        async with self._lock, self._cache.using(request.system) if self._cache else contextlib.nullcontext():
            current_call().waited += time.monotonic() - queued
            chat = _chat(request)
            client = CompletionClient(self._server, self._seed(chat))
            if request.choices:
                reply = await client.weigh(chat, request.choices)
            else:
                reply = await client.write(chat, REPLY_TOKENS, schema=request.schema)
            return dataclasses.replace(reply, usage=client.spent)

    def _seed(self, chat: list[str]) -> int:
        """Return 0 for a new request. A repeated one gets a new seed, or it would get the same reply."""
        key = hash(tuple(chat))
        self._tries[key] += 1
        return self._tries[key] - 1


def _chat(request: Request) -> list[str]:
    """Return the system prompt, then the user's and the model's turns in alternation."""
    return [request.system, *(each.text for each in request.messages if isinstance(each, Prompt | Reply))]


class EmbeddedModel:
    """A `Model` that fetches its weights and starts its server at the first call."""

    def __init__(
        self, settings: EmbeddedSettings, env: Mapping[str, str], notify: Callable[[str], None]
    ) -> None:
        self._process = ServerProcess(settings, env, notify)
        self._starting: asyncio.Task[RunningModel] | None = None
        self._server: LlamaServer | None = None

    async def complete(self, request: Request) -> Reply:
        # All callers share one start-up. Cancelling a caller does not stop it, and a failed one is not
        # repeated.
        self._starting = self._starting or asyncio.create_task(self._start())
        asked = time.monotonic()
        running = await asyncio.shield(self._starting)
        current_call().waited += time.monotonic() - asked
        return await running.complete(request)

    async def aclose(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        await self._process.stop()
        if self._server:
            await self._server.aclose()

    async def _start(self) -> RunningModel:
        self._server = LlamaServer(await self._process.start(), self._process.key)
        cache = PromptCache(self._process.prompt_cache, self._process.weights, self._server.slot_action)
        return RunningModel(self._server, cache)
