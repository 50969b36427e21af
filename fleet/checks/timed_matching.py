"""Matching text against a user's regular expressions or JSON Schema, within a time limit.

A match that backtracks without end blocks every thread and cannot be cancelled. So a match is first tried
briefly in this process. If that is not enough, the caller runs this file as a script, which reads one request
from its input and is killed when its time is up.
"""

import json
import re
import signal
import sys
import threading
from pathlib import Path
from typing import Any, NoReturn

if __name__ == "__main__":  # As a script it may have no site packages, and so no other way to find Fleet.
    sys.path.append(str(Path(__file__).parents[2]))

from fleet.types.schemas import violations

SCRIPT = __file__
CPU_SECONDS = 2
QUICK_SECONDS = 0.05


class _Slow(BaseException):
    """Interrupts a slow match. It is not an `Exception`, so that it is not mistaken for a broken pattern."""


def first_matches(patterns: list[str], text: str) -> list[str | None]:
    return [found[0] if (found := re.search(pattern, text)) else None for pattern in patterns]


def perform(operation: str, arguments: list[Any]) -> dict[str, Any]:
    """Run `violations` or `first_matches`, and return `{"value": ...}` or `{"error": ...}`."""
    try:
        return {"value": (violations if operation == "violations" else first_matches)(*arguments)}
    except Exception as error:  # A broken pattern or schema can raise nearly anything.
        return {"error": str(error)}


def perform_if_quick(operation: str, arguments: list[Any]) -> dict[str, Any] | None:
    """As `perform`, but return None if it takes over `QUICK_SECONDS` or cannot be timed here.

    Only a signal can interrupt a match, and signals reach only the main thread.
    """
    if threading.current_thread() is not threading.main_thread():
        return None
    if operation == "violations":
        violations({}, None)  # Do its imports now, so that the timer cannot interrupt them.
    earlier = signal.signal(signal.SIGVTALRM, _give_up)
    try:
        try:
            signal.setitimer(signal.ITIMER_VIRTUAL, QUICK_SECONDS)
            return perform(operation, arguments)
        finally:
            signal.setitimer(signal.ITIMER_VIRTUAL, 0)
    except _Slow:
        return None
    finally:
        signal.signal(signal.SIGVTALRM, earlier)


def _give_up(*_: object) -> NoReturn:
    raise _Slow


if __name__ == "__main__":
    request = json.load(sys.stdin)
    # The limit is on processor time, so that a busy machine fails no check. The signal ends the process.
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    json.dump(perform(*request), sys.stdout)
