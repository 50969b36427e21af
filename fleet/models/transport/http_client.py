"""The HTTP client for a model server. It uses the user's proxy and certificates."""

import asyncio
import contextlib
import ssl
from collections.abc import AsyncIterator, Mapping
from contextvars import ContextVar
from typing import Any
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]
from weakref import WeakSet

import aiohttp
from yarl import URL

from fleet.models.address import is_loopback
from fleet.models.errors import ErrorKind, RequestError, http_error
from fleet.models.transport.streams import Assembler
from fleet.models.transport.watchdog import current_watchdog

LARGEST_REPLY = 8_000_000
# A stream wraps every few characters in an event of some hundred bytes.
_LARGEST_STREAM = 25 * LARGEST_REPLY
_CONNECT_SECONDS = 10
_CLOSING_SECONDS = 0.5
_BLANKS_AND_BOM = b" \t\r\n\xef\xbb\xbf"

# Whether this task's latest request went out on a connection that had been used before.
_REUSED: ContextVar[bool] = ContextVar("reused")


class _Connector(aiohttp.TCPConnector):
    """A connector that sets `_REUSED`. aiohttp's tracing could tell too, but costs CPU on every call."""

    def __init__(self, certificates: ssl.SSLContext | None) -> None:
        super().__init__(limit=0, ssl=certificates or True)
        self._used: WeakSet[object] = WeakSet()

    async def connect(self, *arguments: Any, **named: Any) -> aiohttp.connector.Connection:
        connection = await super().connect(*arguments, **named)
        _REUSED.set(connection.protocol in self._used)
        self._used.add(connection.protocol)
        return connection


class HttpClient:
    """A connection pool to one model server. Every failure is raised as a `RequestError`.

    The proxy settings are read once, here. aiohttp's `trust_env` would read them on every call, and would
    also send logins from `.netrc`.
    """

    def __init__(self, url: str, env: Mapping[str, str]) -> None:
        self._proxy = proxy_for(url, env)
        if self._proxy and not self._proxy.startswith(("http://", "https://")):
            raise RequestError(
                ErrorKind.FATAL, "only HTTP proxies are supported; name one in HTTPS_PROXY, or set NO_PROXY"
            )
        self._certificates = _certificates(env) if url.lower().startswith("https") else None
        self._session = self._new_session()

    async def post(
        self, url: str | URL, headers: Mapping[str, str], body: bytes, stream: Assembler | None = None
    ) -> str:
        """Return the response body, or raise `RequestError`. `stream` assembles a body sent as events."""
        return await self._request("POST", url, headers, body, stream)

    async def get(self, url: str, headers: Mapping[str, str]) -> str:
        return await self._request("GET", url, headers, None, None)

    async def _request(
        self,
        method: str,
        url: str | URL,
        headers: Mapping[str, str],
        body: bytes | None,
        stream: Assembler | None,
    ) -> str:
        try:
            async with self._response(method, url, data=body, headers=headers) as response:
                text = await _read(response, stream if response.status < 300 else None)
        except aiohttp.ClientConnectorCertificateError as error:
            advice = "If you trust its issuer, name that certificate in SSL_CERT_FILE"
            raise RequestError(ErrorKind.FATAL, f"{error.certificate_error}. {advice}") from None
        except ValueError as error:
            raise RequestError(
                ErrorKind.FATAL, f"the base_url or the proxy's address is not usable: {error}"
            ) from None
        except (aiohttp.ClientError, OSError) as error:
            raise RequestError(
                ErrorKind.TRANSIENT, f"the connection failed: {str(error) or type(error).__name__}"
            ) from None
        if response.status >= 300:
            raise http_error(response.status, text, response.headers)
        return text

    @contextlib.asynccontextmanager
    async def _response(
        self, method: str, url: str | URL, **options: Any
    ) -> AsyncIterator[aiohttp.ClientResponse]:
        """Send a request, and once more on a new connection if a reused one closes with no answer.

        A server may close an idle connection at any time, and llama.cpp does so after every stream.
        """
        # Following a redirect could leak the key.
        options |= {"proxy": self._proxy, "allow_redirects": False}
        _REUSED.set(False)
        async with contextlib.AsyncExitStack() as stack:
            try:
                response = await self._session.request(method, url, **options)
            except aiohttp.ClientConnectionError:
                if not _REUSED.get():
                    raise
                # The pool's other connections may be closed too.
                session = await stack.enter_async_context(self._new_session())
                response = await session.request(method, url, **options)
            async with response:
                yield response

    def _new_session(self) -> aiohttp.ClientSession:
        return aiohttp.ClientSession(
            connector=_Connector(self._certificates),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def aclose(self) -> None:
        await self._session.close()


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    """Return the proxy that `env` names for this URL, if any. Loopback addresses never use one."""

    def setting(name: str) -> str:
        return env.get(f"{name}_proxy") or env.get(f"{name.upper()}_PROXY") or ""

    parts = urlsplit(url)
    proxy = setting(parts.scheme) or setting("all")
    if not proxy or is_loopback(url):
        return None
    if proxy_bypass_environment(parts.netloc.rpartition("@")[2], {"no": setting("no")}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _certificates(env: Mapping[str, str]) -> ssl.SSLContext:
    """Return the CA certificates that the user names, or else the system's. Python has none on macOS."""
    file = env.get("SSL_CERT_FILE") or env.get("REQUESTS_CA_BUNDLE") or env.get("CURL_CA_BUNDLE") or None
    folder = env.get("SSL_CERT_DIR") or None
    if not (file or folder):
        import truststore

        return truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    try:
        return ssl.create_default_context(cafile=file, capath=folder)
    except OSError as error:
        raise RequestError(
            ErrorKind.FATAL, f"cannot read the certificates in {file or folder}: {error}"
        ) from None


async def _read(response: aiohttp.ClientResponse, stream: Assembler | None) -> str:
    """Read a response body within the size limits, assembling it if it turns out to be a stream."""
    body, size, is_stream = bytearray(), 0, False
    if watchdog := current_watchdog():
        watchdog.stream = stream
    try:
        while chunk := await response.content.readany():
            size += len(chunk)
            if not (body or is_stream):
                chunk = chunk.lstrip(_BLANKS_AND_BOM)
                is_stream = bool(stream and chunk and stream.starts(chunk))
            if stream and is_stream:
                stream.feed(chunk)
            else:
                body += chunk
            if (
                stream.characters if stream and is_stream else size
            ) > LARGEST_REPLY or size > _LARGEST_STREAM:
                raise RequestError(
                    ErrorKind.FATAL, f"the reply is larger than the limit of {LARGEST_REPLY // 10**6} MB"
                )
            if response.content.at_eof():
                break
            if watchdog:
                watchdog.heard()
            if stream and stream.done:
                await _wait_for_end(response)
                break
    except aiohttp.ClientError:
        if watchdog and response.status < 300:
            watchdog.abandoned = True
        raise
    return stream.finish() if stream and is_stream else body.decode("utf-8", "replace")


async def _wait_for_end(response: aiohttp.ClientResponse) -> None:
    """Wait briefly for the response to end, so that its connection can be reused. Some never end."""
    with contextlib.suppress(TimeoutError, aiohttp.ClientError):
        async with asyncio.timeout(_CLOSING_SECONDS):
            await response.content.wait_eof()
