"""A report must pass on each total and spike, and must not hide what is unknown."""

import re
from typing import Any

_FINDING = re.compile(r"^(?:Total: (at least )?(-?[\d.]+)|Spike on (\S+):|Not read: ([^:\n]+))", re.MULTILINE)


def omits_nothing(output: str, context: Any) -> tuple[bool, str]:
    reports = {source.name: source.text for source in context.evidence.sources}
    if not reports:
        return False, "call cost_report or fleet_run_costs, and answer from its result"
    said = re.sub(r"(?<=\d),(?=\d{3})", "", output).lower()
    found = {each.strip() for text in reports.values() for row in _FINDING.findall(text) for each in row}
    missing = [
        each
        for each in sorted(found - {""})
        if not re.search(rf"(?<![\d.]){re.escape(each.lower())}(?!\d)", said)
    ]
    return not missing, f"the answer leaves out: {', '.join(missing) or 'nothing'}"
