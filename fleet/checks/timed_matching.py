"""Matching with a user's patterns. Run as a script, it answers one operation within a time limit.

A match that backtracks without end blocks every thread and cannot be cancelled. So one that is not done
in a moment gets a process.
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
    """Not an `Exception`, so that nothing takes it for a broken pattern."""


def first_matches(patterns: list[str], text: str) -> list[str | None]:
    return [found[0] if (found := re.search(pattern, text)) else None for pattern in patterns]


def perform(operation: str, arguments: list[Any]) -> dict[str, Any]:
    try:
        return {"value": (violations if operation == "violations" else first_matches)(*arguments)}
    except Exception as error:  # A broken pattern or schema can raise nearly anything.
        return {"error": str(error)}


def perform_if_quick(operation: str, arguments: list[Any]) -> dict[str, Any] | None:
    """None if it takes more than a moment. Only a signal can end a match, and only in the main thread."""
    if threading.current_thread() is not threading.main_thread():
        return None
    if operation == "violations":
        violations({}, None)  # Its imports must not be cut short.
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
    asked = json.load(sys.stdin)
    # Processor time, so that a busy machine fails nobody. The signal ends the process.
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    json.dump(perform(*asked), sys.stdout)
