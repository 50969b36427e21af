"""Killing all the processes that a stdio server started. The SDK does so only if the server itself hangs."""

import contextlib
import os
import tempfile
from collections.abc import Iterator

# A watcher in the server's process group waits for a pipe to close, and the server takes the shell's place.
_WATCHED = """
exec 3<"$1"; shift; unset PWD OLDPWD SHLVL
( (read -r line <&3; kill -s KILL 0) </dev/null >/dev/null 2>&1 & )
exec "$@" 3<&-
"""


@contextlib.contextmanager
def lifeline() -> Iterator[list[str]]:
    """Yield a command prefix. The command's process group is killed when the block ends, or Fleet dies.

    The command must be started in a session of its own.
    """
    with tempfile.TemporaryDirectory() as folder:
        os.mkfifo(pipe := os.path.join(folder, "lifeline"))
        with open(pipe, "r+b", buffering=0):
            yield ["/bin/sh", "-c", _WATCHED, "sh", pipe]
