"""Network by host: the ports that Fleet opens inside a sandbox, which has no other way out."""

import asyncio
import contextlib
import itertools
import os
import socket
from pathlib import Path

from fleet.types.addresses import loopback_address, named_url
from fleet.workspace.sandbox import bridge
from fleet.workspace.sandbox.policy import BRIDGE_PYTHON
from fleet.workspace.sandbox.proxy import Proxy

_FIRST_PROXY_PORT = 3128
_ANSWER_SECONDS = 30


class HostNetwork:
    """The network of one command: a proxy for `hosts`, and each granted loopback port under its own number.

    Those ports are there because many clients never use a proxy for loopback. Start the command behind
    `prefix`, with the descriptor `channel` and with `variables`, and then call `open`.
    """

    def __init__(self, hosts: tuple[str, ...]) -> None:
        self._ours, self._theirs = socket.socketpair()
        self._ours.setblocking(False)
        self._asking = asyncio.Lock()
        self._serving: list[asyncio.Task[None]] = []
        self._listeners: list[socket.socket] = []
        self._forwarded = {
            (address, url.explicit_port): url
            for url in filter(None, map(named_url, hosts))
            if url.explicit_port and (address := loopback_address(url))
        }
        taken = {port for _, port in self._forwarded}
        self._port = next(port for port in itertools.count(_FIRST_PROXY_PORT) if port not in taken)
        self.proxy = Proxy(hosts, self._socket_inside)

    @property
    def channel(self) -> int:
        return self._theirs.fileno()

    @property
    def prefix(self) -> list[str]:
        source = Path(bridge.__file__).read_text("utf-8")
        return [str(BRIDGE_PYTHON), "-I", "-S", "-c", source, str(self.channel)]

    @property
    def variables(self) -> dict[str, str]:
        proxy = f"http://127.0.0.1:{self._port}"
        names = {"http_proxy": proxy, "https_proxy": proxy, "no_proxy": ""}
        return {**names, **{name.upper(): value for name, value in names.items()}, "NODE_USE_ENV_PROXY": "1"}

    async def open(self) -> None:
        """Listen inside the sandbox, and let the command start. A sandbox that failed says why itself."""
        self._theirs.close()
        with contextlib.suppress(OSError):
            self._serving.append(asyncio.create_task(self.proxy.serve(await self._listen(self._port))))
            for (address, port), url in self._forwarded.items():
                # A port below 1024 cannot be had. It is still reached through the proxy.
                with contextlib.suppress(OSError):
                    listener = await self._listen(port, address)
                    self._serving.append(asyncio.create_task(self.proxy.serve(listener, url)))
            self._ours.send(bridge.START)
            return
        self._ours.close()

    async def aclose(self) -> None:
        for task in self._serving:
            task.cancel()
        await asyncio.gather(*self._serving, return_exceptions=True)
        for each in self._ours, self._theirs, *self._listeners:
            each.close()

    async def _listen(self, port: int, address: str = "127.0.0.1") -> socket.socket:
        listener = await self._socket_inside(socket.AF_INET6 if ":" in address else socket.AF_INET)
        self._listeners.append(listener)
        listener.bind((address, port))
        listener.listen(socket.SOMAXCONN)
        return listener

    async def _socket_inside(self, family: int) -> socket.socket:
        """Return a new socket of the sandbox's network. Raises `OSError` if none comes."""
        loop, answered = asyncio.get_running_loop(), asyncio.Event()
        async with self._asking, asyncio.timeout(_ANSWER_SECONDS):
            self._ours.send(bytes([family]))
            loop.add_reader(self._ours, answered.set)
            try:
                await answered.wait()
            finally:
                loop.remove_reader(self._ours)
            _, descriptors, _, _ = socket.recv_fds(self._ours, 1, 1)
        if not descriptors:
            raise ConnectionError("the sandbox gave no socket")
        for extra in descriptors[1:]:
            os.close(extra)
        os.set_inheritable(descriptors[0], False)
        made = socket.socket(fileno=descriptors[0])
        made.setblocking(False)
        return made
