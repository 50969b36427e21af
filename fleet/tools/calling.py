"""Calling a function, sync or async, so that a time limit or Ctrl-C never waits for it."""

import asyncio
import contextlib
import inspect
import threading
from collections.abc import Callable
from typing import Any

from fleet.tools.stdout import prints_to_stderr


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
    loop = asyncio.get_running_loop()
    finished = asyncio.Event()
    result: Any = None
    failure: BaseException | None = None

    def run() -> None:
        nonlocal result, failure
        try:
            result = work()
        except BaseException as error:
            failure = error
        with contextlib.suppress(RuntimeError):  # The run has ended and closed its loop.
            loop.call_soon_threadsafe(finished.set)

    threading.Thread(target=run, daemon=True).start()
    await finished.wait()
    if failure is not None:
        raise failure
    return result
