"""A connection to one MCP server, over stdio or Streamable HTTP."""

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

STDERR_TAIL_LINES = 5
STDERR_TAIL_BYTES = 65536
# The SDK would print tracebacks that quote a server's output, unredacted. Its errors are also raised.
_NULL_HANDLER = logging.NullHandler()


def _client(transport: Any) -> Client:
    """Make an SDK client. Its result check fails on ECMA-262 patterns, so `McpClients.call` does that job."""
    return Client(transport, validate_tool_results=False)


class McpConnection:
    """One connection to one MCP server. A background task owns it, so that any part can use it."""

    def __init__(self, server: McpServer, env: Mapping[str, str], workspace: Path) -> None:
        logging.getLogger("mcp").addHandler(_NULL_HANDLER)
        self._server, self._env, self._workspace = server, env, workspace
        self._client: Client | None = None
        self._error_status: int | None = None
        self._failure = "it was stopped"
        self._stderr_tail = ""
        self._start_finished = asyncio.Event()
        # Cancelling this scope, unlike the task, lets the SDK finish ending the server's process.
        self._cancel_scope = anyio.CancelScope(deadline=anyio.current_time() + server.start_timeout)
        self._task = asyncio.create_task(self._keep_open())

    @property
    def ended(self) -> bool:
        return self._cancel_scope.cancel_called or self._task.done()

    async def use(self, work: Callable[[Client], Awaitable[T]], timeout: float | None) -> T:
        """Run `work` with the client, or raise `McpError`. A process that hangs or disconnects is ended."""
        await self._start_finished.wait()
        if self._client is None:
            verb = "started" if self._server.command else "reached"
            raise McpError(f"{self._server} cannot be {verb}: {self._failure}.{self._stderr_tail}")
        try:
            async with asyncio.timeout(timeout):
                return await work(self._client)
        except TimeoutError:
            if self._server.command:
                await self.close()
            raise McpError(f"{self._server} gave no answer in {timeout:g} s.") from None
        except ConnectionClosedError:
            await self.close()
            raise McpError(f"{self._server} broke off before it answered.{self._stderr_tail}") from None
        except Exception as error:  # The SDK raises many exception types for a bad response.
            raise McpError(f"{self._server} failed: {self._cause(error)}.") from None

    async def close(self) -> None:
        self._cancel_scope.cancel()
        await asyncio.wait([self._task])

    async def _keep_open(self) -> None:
        try:
            with self._cancel_scope:
                async with self._over_stdio() if self._server.command else self._over_http() as client:
                    self._cancel_scope.deadline, self._client = math.inf, client
                    self._start_finished.set()
                    await anyio.sleep_forever()
            if anyio.current_time() >= self._cancel_scope.deadline:
                self._failure = f"no answer in {self._server.start_timeout:g} s (its start_timeout)"
        except Exception as error:
            self._failure = self._cause(error)
        finally:
            self._client = None
            self._start_finished.set()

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
                start = max(0, os.fstat(log.fileno()).st_size - STDERR_TAIL_BYTES)
                said = os.pread(log.fileno(), STDERR_TAIL_BYTES, start).decode(errors="replace")
                # Whole lines only, since half a secret would escape redaction.
                if lines := said.strip().splitlines()[bool(start) :][-STDERR_TAIL_LINES:]:
                    self._stderr_tail = "\n".join([" It said:", *lines])

    @contextlib.asynccontextmanager
    async def _over_http(self) -> AsyncIterator[Client]:
        async def note(response: httpx2.Response) -> None:
            if response.request.method == "POST":
                self._error_status = response.status_code if response.status_code >= 400 else None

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
        """Describe an error, adding the HTTP status of a refused request, which the SDK leaves out."""
        while isinstance(error, BaseExceptionGroup):
            error = error.exceptions[0]
        if self._error_status == HTTPStatus.UNAUTHORIZED:
            variable = self._server.token_env
            advice = f"check {variable}" if variable else 'give it a "token_env"'
            return f"it refused the token (HTTP 401); {advice}"
        cause = str(error).rstrip(".") or type(error).__name__
        return f"{cause} (HTTP {self._error_status})" if self._error_status else cause
