"""A script that runs a command, and ends all that the command started.

It does so when the command exits or its own input closes. Fleet holds the other end of that input, so it
closes on a timeout, on cancellation and on Fleet's death, however sudden.
"""

import _thread
import contextlib
import ctypes
import os
import signal
import sys

_SET_CHILD_SUBREAPER = 36


def _supervise(argv: list[str]) -> int:
    if sys.platform == "linux":
        # Orphans become this process's children, even those that left the command's session.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    no_input = [(os.POSIX_SPAWN_OPEN, 0, os.devnull, os.O_RDONLY, 0)]
    command = os.posix_spawn(
        argv[0],
        argv,
        os.environ,
        file_actions=no_input,
        setpgroup=0,
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
    )
    _thread.start_new_thread(_end_when_told, (command,))
    while (ended := os.wait())[0] != command:
        pass
    _kill(-command)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for child in _children():
                _kill(child)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _end_when_told(command: int) -> None:
    os.read(0, 1)
    _kill(-command)
    _kill(command)


def _kill(target: int) -> None:
    with contextlib.suppress(ProcessLookupError, PermissionError):
        os.kill(target, signal.SIGKILL)


def _children() -> list[int]:
    children = []
    for name in filter(str.isdigit, os.listdir("/proc") if sys.platform == "linux" else ()):
        with contextlib.suppress(OSError, IndexError), open(f"/proc/{name}/stat", "rb") as status:
            if int(status.read().rpartition(b")")[2].split()[1]) == os.getpid():
                children.append(int(name))
    return children


if __name__ == "__main__":
    os._exit(_supervise(sys.argv[1:]))
