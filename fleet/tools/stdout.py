"""Keeping what users' code prints off stdout, which carries Fleet's results, and keys out of it."""

import contextlib
import os
import sys
import threading
import weakref
from collections.abc import Iterable, Iterator
from contextvars import ContextVar
from typing import Any, TextIO

from fleet.store.secrets import Secrets

_in_user_code = ContextVar("in_user_code", default=False)
# The keys of every run in this process. The streams are shared, so no print can be traced to one run.
hidden_keys: weakref.WeakSet[Secrets] = weakref.WeakSet()


class _Switch:
    """Stands in for a stream: Fleet's own writes reach the real one. Others go to stderr, redacted."""

    def __init__(self, real: TextIO, stderr: TextIO) -> None:
        self._real, self._stderr = real, stderr

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real if _is_ours() else self._stderr, name)

    def write(self, text: str) -> int:
        if _is_ours() or not isinstance(text, str):  # Libraries try bytes, to learn what a stream takes.
            return self._real.write(text)
        shown = text
        for keys in list(hidden_keys):
            shown = keys.redact(shown)
        self._stderr.write(shown)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))


def _is_ours() -> bool:
    # A thread that a tool starts inherits no context, so it is known by not being the main one.
    return threading.current_thread() is threading.main_thread() and not _in_user_code.get()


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
                self._undo.enter_context(contextlib.redirect_stdout(_Switch(real, sys.stderr)))
                self._undo.enter_context(contextlib.redirect_stderr(_Switch(sys.stderr, sys.stderr)))
            self._running += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._running -= 1
            if not self._running:
                self._undo.close()


stdout_redirect = _Diversion()


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """What the code inside prints, with its threads and child processes, goes to stderr."""
    token = _in_user_code.set(True)
    try:
        with stdout_redirect:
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
