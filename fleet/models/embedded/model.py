"""The embedded model as a `Model`: one server, one request at a time."""

import asyncio
import contextlib
import dataclasses
import time
from collections import Counter
from collections.abc import Callable, Mapping

from fleet.contracts.messages import Planning, Prompt, Reply, Request, Working
from fleet.models.caller import current_caller
from fleet.models.embedded import plain, small
from fleet.models.embedded.client import Client, Server
from fleet.models.embedded.prefixes import PrefixCache
from fleet.models.embedded.process import Host
from fleet.models.embedded.profile import Profile


class RunningModel:
    """A model on a llama.cpp server that is running."""

    def __init__(self, server: Server, is_small: bool, cache: PrefixCache | None = None) -> None:
        self._server = server
        self._cache = cache
        self._answer = small.answer if is_small else plain.answer
        self._tries: Counter[int] = Counter()
        # Requests that took turns would push each other's prompts out of the server's cache.
        self._turn = asyncio.Lock()

    async def complete(self, request: Request) -> Reply:
        queued = time.monotonic()
        async with self._turn, self._cache.using(request.system) if self._cache else contextlib.nullcontext():
            current_caller().waited += time.monotonic() - queued
            client = Client(self._server, self._seed(request))
            return dataclasses.replace(await self._answer(client, request), usage=client.spent)

    def _seed(self, request: Request) -> int:
        """0 for a first try. Each retry, trial and re-ask gets its own, or it would say the same again."""
        match request.job:
            case Working(task=task):
                work, is_retry = repr((task.text, task.inputs)), bool(task.feedback)
            case Planning(goal=goal, complaint=complaint):
                work, is_retry = goal, complaint is not None
            case _:
                work, is_retry = repr(request.messages[:1]), False
        key = hash((request.system, work))
        self._tries[key] += len(request.messages) == 1
        re_asks = sum(isinstance(message, Prompt) for message in request.messages[1:])
        return 10 * max(int(is_retry), self._tries[key] - 1) + re_asks


class EmbeddedModel:
    """Fetches the model and starts its server at the first call."""

    def __init__(self, profile: Profile, env: Mapping[str, str], notify: Callable[[str], None]) -> None:
        self._profile = profile
        self._host = Host(profile, env, notify)
        self._starting: asyncio.Task[RunningModel] | None = None
        self._server: Server | None = None

    async def complete(self, request: Request) -> Reply:
        # One start serves every caller: a cancelled caller does not end it, and a failed one is not repeated.
        self._starting = self._starting or asyncio.create_task(self._start())
        asked = time.monotonic()
        running = await asyncio.shield(self._starting)
        current_caller().waited += time.monotonic() - asked
        return await running.complete(request)

    async def aclose(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        await self._host.stop()
        if self._server:
            await self._server.aclose()

    async def _start(self) -> RunningModel:
        self._server = Server(await self._host.start(), self._host.key)
        cache = PrefixCache(self._host.prompt_cache, self._host.weights, self._server.slot_action)
        return RunningModel(self._server, self._profile.is_small(await self._server.parameters()), cache)
