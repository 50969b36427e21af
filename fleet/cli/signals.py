"""Ending a command's work on a signal as on Ctrl-C: its task is cancelled, and so cleans up."""

import asyncio
import signal

INTERRUPTED = 130


def cancel_on(number: signal.Signals) -> None:
    """Have this signal cancel the task that is running."""
    task = asyncio.current_task()
    assert task is not None
    asyncio.get_running_loop().add_signal_handler(number, task.cancel)


def cancel_on_term_or_hangup() -> None:
    """A signal that is ignored, as under `nohup`, stays so."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(number) != signal.SIG_IGN:
            cancel_on(number)
