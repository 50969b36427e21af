"""A status must not keep quiet about work that is overdue, stale or parked."""

import re
from typing import Any


def omits_nothing(output: str, context: Any) -> tuple[bool, str]:
    status = "\n".join(source.text for source in context.evidence.sources)
    troubles = set(re.findall(r"^(Overdue|Stale|Parked)\b", status, re.MULTILINE))
    missing = sorted(word.lower() for word in troubles if word.lower() not in output.lower())
    return not missing, f"say which work is {' and '.join(missing)}" if missing else "nothing is left out"
