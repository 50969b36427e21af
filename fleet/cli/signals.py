"""Handling a signal like Ctrl-C: the command's task is cancelled, so that it cleans up."""

import asyncio
import signal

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
