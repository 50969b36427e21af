"""Running a command in a network namespace of its own, from which only chosen loopback ports can be reached.

The namespace has no interface but its loopback. Its listening sockets are handed to a `Gateway` outside,
which relays each connection, so the machine's routes and firewall stay as they are.
"""

import contextlib
import os
import socket
import subprocess
import sys
import threading
from pathlib import Path


class Gateway:
    """Relays these ports for the commands that are started with `prefix`."""

    def __init__(self, folder: Path, ports: list[int]) -> None:
        path = str(folder / "gateway")
        self._door = socket.create_server(path, family=socket.AF_UNIX)
        # A port that is open out here and is not relayed. Each command first proves that it cannot reach it.
        self._canary = socket.create_server(("127.0.0.1", 0))
        named = ",".join(map(str, [self._canary.getsockname()[1], *ports]))
        self.prefix = ["unshare", "--map-root-user", "--net", sys.executable, "-P", __file__, path, named]
        _in_background(self._admit)

    def _admit(self) -> None:
        while True:
            with self._door.accept()[0] as command:
                for descriptor in socket.recv_fds(command, 1, 16)[1]:
                    _in_background(_relay, socket.socket(fileno=descriptor))


def _in_background(work, *arguments) -> None:
    threading.Thread(target=work, args=arguments, daemon=True).start()


def _relay(listener: socket.socket) -> None:
    while True:
        inner, _ = listener.accept()
        try:
            outer = socket.create_connection(listener.getsockname())
        except OSError:
            inner.close()
            continue
        _in_background(_copy, inner, outer)
        _in_background(_copy, outer, inner)


def _copy(source: socket.socket, target: socket.socket) -> None:
    with contextlib.suppress(OSError):
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        while data := source.recv(2**20):
            target.sendall(data)
    with contextlib.suppress(OSError):
        target.shutdown(socket.SHUT_RDWR)


def _enter(path: str, named: str, *command: str) -> None:
    subprocess.run(["ip", "link", "set", "lo", "up"], check=True)
    canary, *ports = map(int, named.split(","))
    with socket.socket() as probe:
        if not probe.connect_ex(("127.0.0.1", canary)) or [name for _, name in socket.if_nameindex()] != [
            "lo"
        ]:
            sys.exit("This namespace is not isolated.")
    listeners = [socket.create_server(("127.0.0.1", port)) for port in ports]
    with socket.socket(socket.AF_UNIX) as door:
        door.connect(path)
        socket.send_fds(door, [b"."], [each.fileno() for each in listeners])
    os.execv(command[0], command)


if __name__ == "__main__":
    _enter(*sys.argv[1:])
