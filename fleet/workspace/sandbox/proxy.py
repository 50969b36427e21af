"""The HTTP proxy through which a sandbox reaches its granted hosts, by the address rules of `web_fetch`.

A connection serves one request or tunnel, and so leads to one address that was checked. TLS is not opened.
"""

import asyncio
import contextlib
import re
import socket
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import Any

from yarl import URL

from fleet.types.addresses import Access, access, is_public, loopback_address

# Further connections wait their turn, so that a command cannot use up Fleet's descriptors.
MOST_CONNECTIONS = 128
MOST_NAMED = 50
_CONNECT_SECONDS = 15
_END_OF_HEAD = b"\r\n\r\n"
_REQUEST_LINE = re.compile(r"([A-Z-]+) ([!-~]+) (HTTP/1\.[01])")
_HOST = re.compile(r"[\w.:-]{1,253}", re.ASCII)
_HOP_BY_HOP = ("connection", "keep-alive", "proxy-connection", "proxy-authorization")


class _Failure(Exception):
    """A request that is not passed on. The client gets `status`, with the message as its reason and body."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@dataclass(frozen=True, slots=True)
class _Stream:
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter


class Proxy:
    """The proxy of one sandbox. `refused` names what was asked for and not granted, as `host:port`.

    `socket_inside` makes a socket in the sandbox's own network, through which a command reaches the servers
    that it started itself.
    """

    def __init__(
        self, hosts: tuple[str, ...], socket_inside: Callable[[int], Awaitable[socket.socket]]
    ) -> None:
        self._hosts, self._socket_inside = hosts, socket_inside
        self._refused: dict[str, None] = {}

    @property
    def refused(self) -> tuple[str, ...]:
        return tuple(self._refused)

    async def serve(self, listener: socket.socket, only: URL | None = None) -> None:
        """Serve until cancelled. With `only`, each connection is a tunnel to it, and no HTTP is read."""
        loop, room = asyncio.get_running_loop(), asyncio.Semaphore(MOST_CONNECTIONS)
        async with asyncio.TaskGroup() as connections:
            while await room.acquire():
                try:
                    accepted, _ = await loop.sock_accept(listener)
                except OSError:  # Descriptors have run out, until a connection ends.
                    room.release()
                    await asyncio.sleep(0.1)
                    continue
                task = connections.create_task(self._serve_one(accepted, only))
                task.add_done_callback(lambda _: room.release())

    async def _serve_one(self, accepted: socket.socket, only: URL | None) -> None:
        with contextlib.suppress(OSError, EOFError, asyncio.LimitOverrunError):
            async with contextlib.AsyncExitStack() as opened:
                client = await _stream(accepted, opened)
                try:
                    url, head = (only, None) if only else _read_request(await _head(client))
                    server = await _stream(await self._connect(url), opened)
                except _Failure as failure:
                    if not only:
                        await _answer_failure(client, failure)
                    return
                if head:
                    server.writer.write(head)
                elif not only:
                    client.writer.write(b"HTTP/1.1 200 Connection established" + _END_OF_HEAD)
                await _relay(client, server, is_request=head is not None)

    async def _connect(self, url: URL) -> socket.socket:
        """Return a connection to a granted host. Its name is resolved once, and only if it is granted."""
        allowed, loop = access(url, self._hosts), asyncio.get_running_loop()
        if allowed is Access.NONE:
            return await self._connect_inside(url)
        try:
            found = await loop.getaddrinfo(url.raw_host, url.port, type=socket.SOCK_STREAM)
        except (OSError, UnicodeError) as error:
            raise _Failure(502, f"Fleet's proxy cannot resolve {url.raw_host}") from error
        if allowed is Access.PUBLIC and not all(is_public(str(each[4][0])) for each in found):
            raise self._refusal(url, "it is a private address, and the policy does not name it in full")
        for family, *_, address in found:
            with contextlib.suppress(OSError):
                return await _connected(socket.socket(family), address)
        raise _Failure(502, f"Fleet's proxy cannot connect to {_name(url)}")

    async def _connect_inside(self, url: URL) -> socket.socket:
        """Return a connection to a server on the sandbox's own loopback, or else refuse."""
        if address := loopback_address(url):
            with contextlib.suppress(OSError):
                made = await self._socket_inside(socket.AF_INET6 if ":" in address else socket.AF_INET)
                return await _connected(made, (address, url.port))
        raise self._refusal(url, "it is not among the hosts that the policy allows")

    def _refusal(self, url: URL, why: str) -> _Failure:
        if len(self._refused) < MOST_NAMED:
            self._refused[_name(url)] = None
        return _Failure(403, f"Fleet refused {_name(url)}: {why}")


def _name(url: URL) -> str:
    return f"{url.host_subcomponent}:{url.port}"


async def _connected(made: socket.socket, address: Any) -> socket.socket:
    try:
        made.setblocking(False)
        async with asyncio.timeout(_CONNECT_SECONDS):
            await asyncio.get_running_loop().sock_connect(made, address)
    except BaseException:
        made.close()
        raise
    return made


async def _stream(connection: socket.socket, opened: contextlib.AsyncExitStack) -> _Stream:
    reader, writer = await asyncio.open_connection(sock=connection)
    # With no buffer, all that was drained has been sent, and closing at once loses nothing.
    writer.transport.set_write_buffer_limits(0)
    opened.callback(writer.transport.abort)
    return _Stream(reader, writer)


async def _head(stream: _Stream) -> list[str]:
    """Read the lines of a request's or a response's head."""
    head = await stream.reader.readuntil(_END_OF_HEAD)
    return head.removesuffix(_END_OF_HEAD).decode("latin-1").split("\r\n")


def _read_request(lines: list[str]) -> tuple[URL, bytes | None]:
    """Return where a request goes, and the head to send there. A tunnel has none."""
    if found := _REQUEST_LINE.fullmatch(lines[0]):
        method, target, version = found.groups()
        with contextlib.suppress(ValueError):
            url = URL(f"http://{target}" if method == "CONNECT" else target)
            if url.scheme == "http" and _HOST.fullmatch(url.raw_host or "") and url.port:
                if method == "CONNECT":
                    return url, None
                path = "/" + re.sub(r"^\w+://[^/?#]*/?", "", target)
                # The Host header is the checked one, since a shared server routes by it.
                first = [f"{method} {path} {version}", f"Host: {url.host_port_subcomponent}"]
                return url, _closing([*first, *_without(lines[1:], ("host",))])
    raise _Failure(400, "Fleet's proxy takes CONNECT, or a request for a full http:// address")


def _without(headers: list[str], names: tuple[str, ...]) -> list[str]:
    return [line for line in headers if line.partition(":")[0].strip().lower() not in names]


def _closing(lines: list[str]) -> bytes:
    """Return a head that ends its connection after this exchange, or upgrades it, as for a WebSocket."""
    upgrades = any(re.match(r"connection:.*upgrade", line, re.IGNORECASE) for line in lines)
    kept = [*_without(lines, _HOP_BY_HOP), f"Connection: {'Upgrade, ' * upgrades}close"]
    return "\r\n".join(kept).encode("latin-1") + _END_OF_HEAD


async def _answer_failure(client: _Stream, failure: _Failure) -> None:
    body = f"{failure}.\n"
    head = [
        f"HTTP/1.1 {failure.status} {failure}",
        "Content-Type: text/plain",
        f"Content-Length: {len(body)}",
    ]
    client.writer.write(_closing(head) + body.encode())
    client.writer.write_eof()
    # Closing with a request's body unread would reset the connection, and lose the answer.
    async with asyncio.timeout(_CONNECT_SECONDS):
        while await client.reader.read(2**16):
            pass


async def _relay(client: _Stream, server: _Stream, *, is_request: bool) -> None:
    """Pass bytes both ways until the server has finished."""

    async def upload() -> None:
        with contextlib.suppress(OSError):
            await _copy(client, server)
        with contextlib.suppress(OSError):
            server.writer.write_eof()

    uploading = asyncio.create_task(upload())
    try:
        if is_request:
            await _pass_response_head(server, client)
        await _copy(server, client)
    finally:
        uploading.cancel()


async def _pass_response_head(server: _Stream, client: _Stream) -> None:
    """Pass on a response's head, marked so that the client sends no second request on this connection."""
    while interim := re.match(r"\S+ (1\d\d)", (lines := await _head(server))[0]):
        client.writer.write("\r\n".join(lines).encode("latin-1") + _END_OF_HEAD)
        await client.writer.drain()
        if interim[1] == "101":
            return
    client.writer.write(_closing(lines))


async def _copy(source: _Stream, target: _Stream) -> None:
    await target.writer.drain()
    while piece := await source.reader.read(2**16):
        target.writer.write(piece)
        await target.writer.drain()
