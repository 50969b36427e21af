"""The embedded model as a `Model`: one server, one request at a time."""

import asyncio
import dataclasses
from collections.abc import Callable, Mapping

from fleet.contracts.messages import Reply, Request, Usage
from fleet.models.embedded import plain
from fleet.models.embedded.client import Client
from fleet.models.embedded.process import Host
from fleet.models.embedded.profile import Profile


class EmbeddedModel:
    def __init__(self, profile: Profile, env: Mapping[str, str], notify: Callable[[str], None]) -> None:
        self._profile = profile
        self._host = Host(profile, env, notify)
        self._starting: asyncio.Task[Client] | None = None
        self._client: Client | None = None
        self._small = False
        # Requests that took turns would push each other's prompts out of the server's cache.
        self._turn = asyncio.Lock()

    async def complete(self, request: Request) -> Reply:
        # One start serves every caller: a cancelled caller does not end it, and a failed one is not repeated.
        self._starting = self._starting or asyncio.create_task(self._start())
        client = await asyncio.shield(self._starting)
        async with self._turn:
            client.spent = Usage(calls=1)
            reply = await plain.answer(client, request)
            return dataclasses.replace(reply, usage=client.spent)

    async def aclose(self) -> None:
        if self._starting:
            self._starting.cancel()
            await asyncio.gather(self._starting, return_exceptions=True)
        await self._host.stop()
        if self._client:
            await self._client.aclose()

    async def _start(self) -> Client:
        self._client = Client(await self._host.start(), self._host.key)
        self._small = self._profile.is_small(await self._client.parameters())
        return self._client
