"""Keeping what users' code prints off stdout, which carries Fleet's results."""

import contextlib
import os
import sys
import threading
from collections.abc import Iterator
from contextvars import ContextVar
from typing import Any, TextIO

_in_user_code = ContextVar("in_user_code", default=False)


class _Switch:
    """Stands in for `sys.stdout`: Fleet's own writes reach the real one, and all others go to stderr."""

    def __init__(self, real: TextIO) -> None:
        self._real = real

    def __getattr__(self, name: str) -> Any:
        # A thread that a tool starts inherits no context, so it is known by not being the main one.
        ours = threading.current_thread() is threading.main_thread() and not _in_user_code.get()
        return getattr(self._real if ours else sys.stderr, name)


class _Diversion:
    """Lasts while any user code runs. Calls overlap, and one that timed out may never end."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._running:
                real = self._undo.enter_context(_descriptor_moved(sys.stdout))
                self._undo.enter_context(contextlib.redirect_stdout(_Switch(real)))
            self._running += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._running -= 1
            if not self._running:
                self._undo.close()


diversion = _Diversion()


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """What the code inside prints, with its threads and child processes, goes to stderr."""
    token = _in_user_code.set(True)
    try:
        with diversion:
            yield
    finally:
        _in_user_code.reset(token)


@contextlib.contextmanager
def _descriptor_moved(stdout: TextIO) -> Iterator[TextIO]:
    """Point descriptor 1, which children inherit, at stderr. Gives a stream to where it led before."""
    if stdout is None or stdout is not sys.__stdout__:
        yield stdout
        return
    stdout.flush()
    with open(os.dup(1), "w", buffering=1, encoding=stdout.encoding, errors=stdout.errors) as real:
        os.dup2(2, 1)
        try:
            yield real
        finally:
            stdout.flush()
            os.dup2(real.fileno(), 1)
