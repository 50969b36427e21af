"""Handling a signal like Ctrl-C: the command's task is cancelled, so that it cleans up."""

import asyncio
import contextlib
import signal
from collections.abc import Iterator
from types import FrameType

INTERRUPTED = 130


def cancel_on(number: signal.Signals) -> None:
    """Have this signal cancel the task that is running."""
    task = asyncio.current_task()
    assert task is not None
    asyncio.get_running_loop().add_signal_handler(number, task.cancel)


def cancel_on_term_or_hangup() -> None:
    """Have SIGTERM and SIGHUP cancel the running task, unless they are ignored, as under `nohup`."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            cancel_on(number)


@contextlib.contextmanager
def interrupt_on_term_or_hangup() -> Iterator[None]:
    """Have SIGTERM and SIGHUP act as Ctrl-C does, in a command that is not one task from start to end."""

    def interrupt(_: int, frame: FrameType | None) -> None:
        # While an event loop runs, its own handler cancels its task.
        handler = signal.getsignal(signal.SIGINT)
        (handler if callable(handler) else signal.default_int_handler)(signal.SIGINT, frame)

    with contextlib.ExitStack() as stack:
        for number in (signal.SIGTERM, signal.SIGHUP):
            if signal.getsignal(number) != signal.SIG_IGN:
                stack.callback(signal.signal, number, signal.signal(number, interrupt))
        yield
