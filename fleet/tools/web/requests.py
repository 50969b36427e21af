"""Making one HTTP request for a web tool, with a size limit and without following redirects."""

import socket
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any

from fleet.types.errors import ToolError

if TYPE_CHECKING:
    from yarl import URL

MAX_BYTES = 5_000_000


@dataclass(frozen=True, slots=True)
class Response:
    """An HTTP response. It has a body only if the status is below 300."""

    status: int
    body: bytes = b""
    content_type: str = ""
    charset: str | None = None
    redirect: str | None = None
    headers: Mapping[str, str] = field(default_factory=dict)  # Kept only for an error.


async def request(
    method: str,
    url: "URL | str",
    *,
    open_socket: Callable[[Any], socket.socket] | None = None,
    **options: Any,
) -> Response:
    """Make one request. No proxy, cookie or `.netrc` is used, and the tool's timeout bounds the whole."""
    import ssl

    import aiohttp
    import truststore

    certificates = truststore.SSLContext(ssl.PROTOCOL_TLS_CLIENT)  # The operating system's.
    # Addresses are tried in turn, not raced, so that a refusal from `open_socket` comes straight back.
    connector = aiohttp.TCPConnector(socket_factory=open_socket, happy_eyeballs_delay=None, ssl=certificates)
    session = aiohttp.ClientSession(
        connector=connector, headers={"User-Agent": "Fleet"}, timeout=aiohttp.ClientTimeout(sock_connect=15)
    )
    try:
        async with session, session.request(method, url, allow_redirects=False, **options) as answer:
            if answer.status >= 300:
                moved = answer.status in (301, 302, 303, 307, 308)
                redirect = answer.headers.get("Location") if moved else None
                return Response(answer.status, redirect=redirect, headers=answer.headers)
            body = bytearray()
            async for chunk in answer.content.iter_chunked(65536):  # Counted as unpacked, not as sent.
                body += chunk
                if len(body) > MAX_BYTES:
                    raise ToolError(f"{url} is too large: over {MAX_BYTES:,} bytes.")
            return Response(answer.status, bytes(body), answer.content_type, answer.charset)
    except aiohttp.ClientError as error:
        raise ToolError(f"Cannot fetch {url}: {str(error) or type(error).__name__}") from error
