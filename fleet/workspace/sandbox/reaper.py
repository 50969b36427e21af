"""A script that runs a command, and ends all that the command started.

Usage: reaper.py LIFELINE HOME COMMAND...

LIFELINE is the descriptor of a pipe from Fleet. A byte on it ends the command, as on a timeout. If it closes
without one, Fleet has died, however suddenly, and the command's temporary HOME is deleted as well. HOME is
empty for a command that has none.
"""

import _thread
import contextlib
import ctypes
import os
import signal
import sys

_SET_CHILD_SUBREAPER = 36


def supervised(argv: list[str], lifeline: int, home: str = "") -> list[str]:
    """Return the command line that runs `argv` under this script."""
    return [sys.executable, "-I", "-S", __file__, str(lifeline), home, *argv]


def _supervise(lifeline: int, home: str, argv: list[str]) -> int:
    if sys.platform == "linux":
        # Orphans become this process's children, even those that left the command's session.
        ctypes.CDLL(None).prctl(_SET_CHILD_SUBREAPER, 1, 0, 0, 0)
    os.set_inheritable(lifeline, False)
    command = os.posix_spawn(
        argv[0],
        argv,
        os.environ,
        setpgroup=0,
        setsigdef=[signal.SIGPIPE, signal.SIGXFSZ],
    )
    heard: list[bytes] = []
    _thread.start_new_thread(_end_when_told, (command, lifeline, heard))
    while (ended := os.wait())[0] != command:
        pass
    _kill(-command)
    with contextlib.suppress(ChildProcessError):
        while True:
            os.waitpid(-1, os.WNOHANG)
            for child in _children():
                _kill(child)
    if home and heard == [b""]:
        import shutil

        shutil.rmtree(home, ignore_errors=True)
    code = os.waitstatus_to_exitcode(ended[1])
    return code if code >= 0 else 128 - code


def _end_when_told(command: int, lifeline: int, heard: list[bytes]) -> None:
    heard.append(os.read(lifeline, 1))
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
    os._exit(_supervise(int(sys.argv[1]), sys.argv[2], sys.argv[3:]))
