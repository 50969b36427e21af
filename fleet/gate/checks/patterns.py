"""Matching with a user's patterns. Run as a script, it answers one question within a time limit.

A match that backtracks without end blocks every thread and cannot be cancelled, so it gets a process.
"""

import json
import re
import signal
import sys
from typing import Any

CPU_SECONDS = 2


def first_matches(patterns: list[str], text: str) -> list[str | None]:
    return [found[0] if (found := re.search(pattern, text)) else None for pattern in patterns]


def violations(schema: dict[str, Any], value: Any) -> list[str]:
    from jsonschema.validators import validator_for
    from referencing import Registry

    # With a registry of its own, the validator has no way to fetch a remote $ref.
    validator = validator_for(schema)(schema, registry=Registry())
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]


def answer(question: str, arguments: list[Any]) -> dict[str, Any]:
    try:
        return {"value": (violations if question == "violations" else first_matches)(*arguments)}
    except Exception as error:  # A broken pattern or schema can raise nearly anything.
        return {"error": str(error)}


if __name__ == "__main__":
    asked = json.load(sys.stdin)
    # Processor time, so that a busy machine fails nobody. The signal ends the process.
    signal.setitimer(signal.ITIMER_VIRTUAL, CPU_SECONDS)
    json.dump(answer(*asked), sys.stdout)
