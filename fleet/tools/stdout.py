"""Redirecting what users' code prints to stderr, with secrets redacted. Stdout is for Fleet's results."""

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
# The secrets of every run in this process. The streams are shared, so no print can be traced to one run.
hidden_keys: weakref.WeakSet[Secrets] = weakref.WeakSet()


class _StreamProxy:
    """A stream proxy. Fleet's own writes go to the real stream, and others go to stderr, redacted."""

    def __init__(self, real: TextIO, stderr: TextIO) -> None:
        self._real, self._stderr = real, stderr

    def __getattr__(self, name: str) -> Any:
        return getattr(self._real if _in_fleet_code() else self._stderr, name)

    def write(self, text: str) -> int:
        if _in_fleet_code() or not isinstance(
            text, str
        ):  # Libraries try bytes, to learn what a stream takes.
            return self._real.write(text)
        shown = text
        for keys in list(hidden_keys):
            shown = keys.redact(shown)
        self._stderr.write(shown)
        return len(text)

    def writelines(self, lines: Iterable[str]) -> None:
        self.write("".join(lines))


def _in_fleet_code() -> bool:
    # A thread that a tool starts inherits no context, so any thread but the main one counts as user code.
    return threading.current_thread() is threading.main_thread() and not _in_user_code.get()


class _SharedRedirect:
    """A reference-counted redirection, active while any user code runs. Calls can overlap, or never end."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._running = 0
        self._undo = contextlib.ExitStack()

    def __enter__(self) -> None:
        with self._lock:
            if not self._running:
                real = self._undo.enter_context(_redirect_descriptor(sys.stdout))
                self._undo.enter_context(contextlib.redirect_stdout(_StreamProxy(real, sys.stderr)))
                self._undo.enter_context(contextlib.redirect_stderr(_StreamProxy(sys.stderr, sys.stderr)))
            self._running += 1

    def __exit__(self, *_: object) -> None:
        with self._lock:
            self._running -= 1
            if not self._running:
                self._undo.close()


stdout_redirect = _SharedRedirect()


@contextlib.contextmanager
def prints_to_stderr() -> Iterator[None]:
    """Send what the enclosed code prints, with its threads and child processes, to stderr."""
    token = _in_user_code.set(True)
    try:
        with stdout_redirect:
            yield
    finally:
        _in_user_code.reset(token)


@contextlib.contextmanager
def _redirect_descriptor(stdout: TextIO) -> Iterator[TextIO]:
    """Point descriptor 1, which child processes inherit, at stderr. Yield a stream to the original stdout."""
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
