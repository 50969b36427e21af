"""The Streamable HTTP transport of `fleet serve`, with bearer-token authentication."""

import contextlib
import hashlib
import hmac
import socket
from collections.abc import Callable, Iterator, Sequence

import uvicorn
from mcp.server.streamable_http_manager import StreamableHTTPSessionManager
from mcp.server.transport_security import TransportSecuritySettings
from starlette.datastructures import Headers
from starlette.responses import PlainTextResponse
from starlette.types import ASGIApp, Receive, Scope, Send

from fleet.serving.mcp_server import mcp_server
from fleet.serving.service import AgentService
from fleet.types.errors import FleetError

PATH = "/mcp"
# Room for the longest task even if JSON escapes each of its characters twice.
MAX_BYTES = 2_000_000
LOOPBACK = ("127.0.0.1", "localhost", "::1")


class _Server(uvicorn.Server):
    """A uvicorn server that leaves signals to Fleet."""

    @contextlib.contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Install no handlers. A signal must cancel the runs, and uvicorn would wait for them to end."""
        yield


async def serve_http(
    service: AgentService,
    token: str,
    address: tuple[str, int],
    names: Sequence[str],
    announce: Callable[[str], None],
) -> None:
    """Serve until cancelled. `names` are the host names that callers may use, besides the loopback ones."""
    hosts = [_in_url(name) + port for name in (*LOOPBACK, address[0], *names) for port in ("", ":*")]
    sessions = StreamableHTTPSessionManager(
        mcp_server(service),
        stateless=True,
        security_settings=TransportSecuritySettings(allowed_hosts=hosts, allowed_origins=[]),
        max_request_body_size=MAX_BYTES,
    )
    app = _require_token(sessions.handle_request, token)
    config = uvicorn.Config(app, lifespan="off", ws="none", log_level="critical", server_header=False)
    with _listen(*address) as listener:
        async with sessions.run():
            announce(f"http://{_in_url(address[0])}:{listener.getsockname()[1]}{PATH}")
            await _Server(config).serve([listener])


def _require_token(app: ASGIApp, token: str) -> ASGIApp:
    async def guard(scope: Scope, receive: Receive, send: Send) -> None:
        scheme, _, given = Headers(scope=scope).get("authorization", "").partition(" ")
        answer = app
        if scheme.lower() != "bearer" or not hmac.compare_digest(_hashed(given.strip()), _hashed(token)):
            answer = PlainTextResponse("The token is missing or wrong.", 401, {"WWW-Authenticate": "Bearer"})
        elif scope["path"].rstrip("/") != PATH:
            answer = PlainTextResponse(f"The endpoint is {PATH}.", 404)
        await answer(scope, receive, send)

    return guard


def _hashed(token: str) -> bytes:
    """Hash a token, so that the time to compare two does not reveal its length."""
    return hashlib.sha256(token.encode()).digest()


def _listen(host: str, port: int) -> socket.socket:
    try:
        return socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise FleetError(
            f"Cannot listen on {host}:{port}: {error.strerror}. See --host and --port."
        ) from None


def _in_url(host: str) -> str:
    return f"[{host}]" if host.count(":") > 1 else host
