"""The server on which the starting command accepts workers. It uses pinned TLS and one-time tokens."""

import asyncio
import contextlib
import datetime
import secrets
import socket
import ssl
import tempfile
from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass

from aiohttp import web
from cryptography import x509
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from yarl import URL

from fleet.distributed.channel import LARGEST_MESSAGE, PING_SECONDS, JobChannel
from fleet.distributed.queue import Ticket
from fleet.types.errors import FleetError
from fleet.types.messages import Json


@dataclass(frozen=True, slots=True)
class WorkerConnection:
    """The connection of a worker that has taken a job. Setting `over` closes it."""

    worker: str
    channel: JobChannel
    over: asyncio.Event


class WorkerListener:
    """Accepts a worker's connection for each ticket.

    A worker may first read the requirements, without using up its token.
    """

    def __init__(self, url: str, pin: str, requirements: Json) -> None:
        self._url, self._pin, self._requirements = url, pin, requirements
        self._expected: dict[str, asyncio.Future[WorkerConnection]] = {}

    @contextlib.contextmanager
    def expecting(self, agent: str) -> Iterator[tuple[Ticket, "asyncio.Future[WorkerConnection]"]]:
        token = secrets.token_hex(32)
        call = self._expected[token] = asyncio.get_running_loop().create_future()
        try:
            yield Ticket(agent, self._url, self._pin, token), call
        finally:
            self._expected.pop(token, None)
            if call.done():
                call.result().over.set()

    async def answer(self, request: web.BaseRequest) -> web.StreamResponse:
        token = request.headers.get("Authorization", "").removeprefix("Bearer ")
        if token not in self._expected:
            return web.Response(status=401, text="The token is wrong or spent.")
        if request.path == "/terms":
            return web.json_response(self._requirements)
        websocket = web.WebSocketResponse(
            heartbeat=PING_SECONDS, max_msg_size=LARGEST_MESSAGE, compress=False, timeout=1
        )
        await websocket.prepare(request)
        if expected := self._expected.pop(token, None):
            expected.set_result(
                call := WorkerConnection(
                    request.query.get("worker", ""), JobChannel(websocket), asyncio.Event()
                )
            )
            await call.over.wait()
        return websocket


@contextlib.asynccontextmanager
async def open_listener(
    listen: str | None, temporal: str, requirements: Json
) -> AsyncIterator[WorkerListener]:
    """By default on any free port of the address by which this machine reaches Temporal."""
    try:
        place = URL(f"https://{listen or ''}")
        host = place.host or _facing(URL(f"https://{temporal.rpartition('//')[2]}"))
        if host in ("0.0.0.0", "::"):
            raise ValueError("workers are told this address, and cannot call it")
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        sock = socket.create_server((host, place.explicit_port or 0), family=family)
    except (OSError, ValueError) as error:
        raise FleetError(
            f"Cannot listen for workers on {listen or 'this machine'}: {error}. "
            "Give --listen HOST or HOST:PORT, with a name or address of this machine."
        ) from None
    context, pin = _certificate()
    listener = WorkerListener(
        str(URL.build(scheme="https", host=host, port=sock.getsockname()[1])), pin, requirements
    )
    runner = web.ServerRunner(web.Server(listener.answer, access_log=None), shutdown_timeout=1)
    await runner.setup()
    try:
        await web.SockSite(runner, sock, ssl_context=context, backlog=1024).start()
        yield listener
    finally:
        await runner.cleanup()


def _facing(server: URL) -> str:
    found = socket.getaddrinfo(server.host, server.port, type=socket.SOCK_DGRAM)
    family, kind, _, _, address = min(found, key=lambda each: each[0])
    # Connecting a datagram socket sends nothing. It only chooses the route.
    with socket.socket(family, kind) as probe:
        probe.connect(address)
        return str(probe.getsockname()[0])


def _certificate() -> tuple[ssl.SSLContext, str]:
    """Workers know it by its hash alone, so its name and dates mean nothing."""
    key, now = ec.generate_private_key(ec.SECP256R1()), datetime.datetime.now(datetime.UTC)
    name = x509.Name([x509.NameAttribute(x509.NameOID.COMMON_NAME, "fleet")])
    certificate = x509.CertificateBuilder(
        name, name, key.public_key(), x509.random_serial_number(), now, now + datetime.timedelta(days=365)
    ).sign(key, hashes.SHA256())
    pem, password = serialization.Encoding.PEM, secrets.token_hex().encode()
    locked = serialization.BestAvailableEncryption(password)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile() as file:
        file.write(key.private_bytes(pem, serialization.PrivateFormat.PKCS8, locked))
        file.write(certificate.public_bytes(pem))
        file.flush()
        context.load_cert_chain(file.name, password=password)
    return context, certificate.fingerprint(hashes.SHA256()).hex()
