"""A script that runs first in a sandbox, hands Fleet sockets of its network, and then executes the command.

Usage: bridge.py CHANNEL COMMAND...

A socket belongs to the network in which it was made, whichever process holds it. So Fleet can listen on the
sandbox's own loopback, and the sandbox needs no route out. CHANNEL is a socket's descriptor. Each byte from
it names an address family, and is answered with a new socket. A zero byte starts the command.
"""

import os
import signal
import socket
import sys

START = b"\0"


def _hand_out_sockets(channel: socket.socket) -> bool:
    """Answer requests. Return True when told to start the command, and False once Fleet has gone."""
    while (request := channel.recv(1)) not in (START, b""):
        try:
            with socket.socket(request[0]) as made:
                socket.send_fds(channel, [request], [made.fileno()])
        except OSError:  # As for IPv6 on a machine that has none.
            channel.send(request)
    return request == START


def _go_on_in_the_background(channel: socket.socket) -> None:
    """Leave a process that answers later requests. It is no child of the command, and holds no stream."""
    if child := os.fork():
        os.waitpid(child, 0)
        return
    try:
        if not os.fork():
            os.closerange(0, 3)
            signal.signal(signal.SIGTERM, signal.SIG_IGN)  # The command may end every Python that it sees.
            _hand_out_sockets(channel)
    finally:
        os._exit(0)


if __name__ == "__main__":
    with socket.socket(fileno=int(sys.argv[1])) as to_fleet:
        if not _hand_out_sockets(to_fleet):
            sys.exit(1)
        _go_on_in_the_background(to_fleet)
    # Python ignores these signals, and the command would inherit that.
    for ignored in signal.SIGPIPE, signal.SIGXFSZ:
        signal.signal(ignored, signal.SIG_DFL)
    os.execv(sys.argv[2], sys.argv[2:])
