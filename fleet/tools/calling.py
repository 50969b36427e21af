"""Calling a function, sync or async, so that a time limit or Ctrl-C never waits for it."""

import asyncio
import contextlib
import contextvars
import inspect
import queue
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import Any

from fleet.tools.stdout import prints_to_stderr

# Most calls end this soon, and waiting for one in place costs less than a turn of the event loop.
BRIEF_SECONDS = 0.001

_Job = Future[tuple[Any, BaseException | None]]
_Inbox = queue.SimpleQueue[tuple[Callable[[], Any], _Job]]
# The inboxes of the threads that have nothing to do. Starting a thread costs more than most calls.
_idle: list[_Inbox] = []


async def call_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function. What it prints goes to stderr; what it raises, `SystemExit` too, is raised."""

    def start() -> Any:
        with prints_to_stderr():
            return function(*args, **kwargs)

    result = start() if inspect.iscoroutinefunction(function) else await _in_thread(start)
    if inspect.isawaitable(result):
        with prints_to_stderr():
            return await result
    return result


async def call_built_in(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a function of Fleet's own, which prints nothing."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    return await _in_thread(lambda: function(*args, **kwargs))


async def _in_thread(work: Callable[[], Any]) -> Any:
    # Not `asyncio.to_thread`: the interpreter joins that pool's threads before it exits.
    job, ended = _Job(), threading.Lock()
    ended.acquire()
    job.add_done_callback(lambda _: ended.release())
    _free_thread().put((work, job))
    if not ended.acquire(timeout=BRIEF_SECONDS):
        await asyncio.wrap_future(job)
    result, failure = job.result()
    if failure is not None:
        raise failure
    return result


def _free_thread() -> _Inbox:
    with contextlib.suppress(IndexError):
        return _idle.pop()
    inbox = _Inbox()
    threading.Thread(target=_serve, args=(inbox,), daemon=True).start()
    return inbox


def _serve(inbox: _Inbox) -> None:
    while True:
        work, job = inbox.get()
        end: tuple[Any, BaseException | None] | None = None
        if job.set_running_or_notify_cancel():
            try:
                end = contextvars.Context().run(work), None  # Fresh, as a new thread's would be.
            except BaseException as error:
                end = None, error
        _idle.append(inbox)
        if end:
            job.set_result(end)
