"""Calling a sync or async function so that a timeout or Ctrl-C never has to wait for it to end."""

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

# Most calls end within this time, and blocking for it is cheaper than a turn of the event loop.
BLOCKING_WAIT_SECONDS = 0.001

_Job = Future[tuple[Any, BaseException | None]]
_Inbox = queue.SimpleQueue[tuple[Callable[[], Any], _Job]]
# The queues of idle worker threads. Starting a thread costs more than most calls.
_idle: list[_Inbox] = []


async def call_function(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call a user's function, with its prints sent to stderr. Its exceptions pass on, even `SystemExit`."""

    def start() -> Any:
        with prints_to_stderr():
            return function(*args, **kwargs)

    result = start() if inspect.iscoroutinefunction(function) else await _in_thread(start)
    if inspect.isawaitable(result):
        with prints_to_stderr():
            return await result
    return result


async def call_built_in(function: Callable[..., Any], /, *args: Any, **kwargs: Any) -> Any:
    """Call one of Fleet's own functions. They print nothing, so stdout is not redirected."""
    if inspect.iscoroutinefunction(function):
        return await function(*args, **kwargs)
    return await _in_thread(lambda: function(*args, **kwargs))


async def _in_thread(work: Callable[[], Any]) -> Any:
    """Run a function on a daemon thread, reusing an idle one if there is one."""
    # Not `asyncio.to_thread`: the interpreter joins that pool's threads before it exits.
    job, ended = _Job(), threading.Lock()
    ended.acquire()
    job.add_done_callback(lambda _: ended.release())
    _idle_worker().put((work, job))
    if not ended.acquire(timeout=BLOCKING_WAIT_SECONDS):
        await asyncio.wrap_future(job)
    result, failure = job.result()
    if failure is not None:
        raise failure
    return result


def _idle_worker() -> _Inbox:
    with contextlib.suppress(IndexError):
        return _idle.pop()
    inbox = _Inbox()
    threading.Thread(target=_worker_loop, args=(inbox,), daemon=True).start()
    return inbox


def _worker_loop(inbox: _Inbox) -> None:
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
