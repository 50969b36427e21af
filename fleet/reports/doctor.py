"""What `fleet doctor` found, as lines."""

from collections.abc import Sequence
from itertools import groupby

from fleet.runtime.doctor.diagnose import Diagnostic

HEADINGS = {"home": "Home", "project": "Project", "model": "Models", "agent": "Agents"}
MARKS = {"ready": "✔", "note": "!", "miss": "✖"}


def doctor_text(findings: Sequence[Diagnostic]) -> str:
    sections = [
        "\n".join([HEADINGS[area], *map(_entry, found)])
        for area, found in groupby(findings, key=lambda finding: finding.area)
    ]
    misses = [finding.name for finding in findings if finding.status == "miss"]
    separator = "; " if any("," in name for name in misses) else ", "
    return "\n\n".join([*sections, f"Not ready: {separator.join(misses)}." if misses else "Ready."])


def _entry(finding: Diagnostic) -> str:
    lines = [line for detail in finding.details for line in detail.splitlines()]
    label = f"  {MARKS[finding.status]} {finding.name}"
    return (": " if finding.status == "ready" else "\n      ").join([label, *lines])
