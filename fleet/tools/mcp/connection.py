"""One connection to one MCP server, held by a task of its own so that any part can use it."""

import asyncio
import contextlib
import logging
import math
import os
import tempfile
from collections.abc import AsyncIterator, Awaitable, Callable, Mapping
from http import HTTPStatus
from pathlib import Path
from typing import Any, TypeVar

import anyio
import httpx2
from mcp import Client, StdioServerParameters, stdio_client
from mcp.client.streamable_http import streamable_http_client
from mcp.shared.exceptions import ConnectionClosedError

from fleet.tools.mcp.lifeline import lifeline
from fleet.tools.mcp.prerequisites import McpError, read_token
from fleet.types.mcp import McpServer

T = TypeVar("T")

LAST_LINES = 5
LAST_BYTES = 65536
# The SDK would print tracebacks that quote a server's words, unredacted. What matters is raised as well.
_SILENCE = logging.NullHandler()


def _client(transport: Any) -> Client:
    """`Servers.call` checks results, since the SDK's own check fails on ECMA-262 patterns."""
    return Client(transport, validate_tool_results=False)


class McpConnection:
    def __init__(self, server: McpServer, env: Mapping[str, str], workspace: Path) -> None:
        logging.getLogger("mcp").addHandler(_SILENCE)
        self._server, self._env, self._workspace = server, env, workspace
        self._client: Client | None = None
        self._refusal: int | None = None
        self._fault = "it was stopped"
        self._last_words = ""
        self._settled = asyncio.Event()
        # Cancelling this scope, unlike the task, lets the SDK finish ending the server's process.
        self._life = anyio.CancelScope(deadline=anyio.current_time() + server.start_timeout)
        self._holder = asyncio.create_task(self._hold())

    @property
    def ended(self) -> bool:
        return self._life.cancel_called or self._holder.done()

    async def use(self, work: Callable[[Client], Awaitable[T]], timeout: float | None) -> T:
        """Raises `McpError`. A process that outlasts the timeout, or breaks off, is ended."""
        await self._settled.wait()
        if self._client is None:
            verb = "started" if self._server.command else "reached"
            raise McpError(f"{self._server} cannot be {verb}: {self._fault}.{self._last_words}")
        try:
            async with asyncio.timeout(timeout):
                return await work(self._client)
        except TimeoutError:
            if self._server.command:
                await self.close()
            raise McpError(f"{self._server} gave no answer in {timeout:g} s.") from None
        except ConnectionClosedError:
            await self.close()
            raise McpError(f"{self._server} broke off before it answered.{self._last_words}") from None
        except Exception as error:  # The SDK raises many kinds for what a server can send.
            raise McpError(f"{self._server} failed: {self._cause(error)}.") from None

    async def close(self) -> None:
        self._life.cancel()
        await asyncio.wait([self._holder])

    async def _hold(self) -> None:
        try:
            with self._life:
                async with self._over_stdio() if self._server.command else self._over_http() as client:
                    self._life.deadline, self._client = math.inf, client
                    self._settled.set()
                    await anyio.sleep_forever()
            if anyio.current_time() >= self._life.deadline:
                self._fault = f"no answer in {self._server.start_timeout:g} s (its start_timeout)"
        except Exception as error:
            self._fault = self._cause(error)
        finally:
            self._client = None
            self._settled.set()

    @contextlib.asynccontextmanager
    async def _over_stdio(self) -> AsyncIterator[Client]:
        command = [w.replace("{workspace}", str(self._workspace)) for w in self._server.command]
        env = {name: self._env[name] for name in self._server.env}
        with tempfile.TemporaryFile("w") as log, lifeline() as (shell, *words):
            process = StdioServerParameters(
                command=shell, args=[*words, *command], env=env, cwd=self._server.folder
            )
            try:
                async with _client(stdio_client(process, log)) as client:
                    yield client
            finally:
                start = max(0, os.fstat(log.fileno()).st_size - LAST_BYTES)
                said = os.pread(log.fileno(), LAST_BYTES, start).decode(errors="replace")
                # Whole lines only, since the half of a key would escape redaction.
                if lines := said.strip().splitlines()[bool(start) :][-LAST_LINES:]:
                    self._last_words = "\n".join([" It said:", *lines])

    @contextlib.asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Client]:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._refusal = response.status_code if response.status_code >= 400 else None

        variable = self._server.token_env
        http = httpx2.AsyncClient(
            headers={"Authorization": f"Bearer {read_token(variable, self._env)}"} if variable else {},
            timeout=httpx2.Timeout(None, connect=self._server.start_timeout),
            event_hooks={"response": [note]},
            trust_env=False,
        )
        async with http, _client(streamable_http_client(self._server.url or "", http_client=http)) as client:
            yield client

    def _cause(self, error: BaseException) -> str:
        """The SDK's error for a refused request leaves out the status, which says the most."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._refusal == HTTPStatus.UNAUTHORIZED:
            variable = self._server.token_env
            advice = f"check {variable}" if variable else 'give it a "token_env"'
            return f"it refused the token (HTTP 401); {advice}"
        cause = str(error).rstrip(".") or type(error).__name__
        return f"{cause} (HTTP {self._refusal})" if self._refusal else cause
