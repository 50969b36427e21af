"""The diagnostics of `fleet doctor` as text."""

from collections.abc import Sequence
from itertools import groupby

from fleet.runtime.doctor.diagnose import Diagnostic

HEADINGS = {"home": "Home", "project": "Project", "model": "Models", "agent": "Agents"}
MARKS = {"ready": "✔", "note": "!", "miss": "✖"}


def doctor_text(diagnostics: Sequence[Diagnostic]) -> str:
    """Return the diagnostics under a heading for each area, and last whether the home is ready."""
    sections = [
        "\n".join([HEADINGS[area], *map(_entry, found)])
        for area, found in groupby(diagnostics, key=lambda diagnostic: diagnostic.area)
    ]
    misses = [diagnostic.name for diagnostic in diagnostics if diagnostic.status == "miss"]
    separator = "; " if any("," in name for name in misses) else ", "
    return "\n\n".join([*sections, f"Not ready: {separator.join(misses)}." if misses else "Ready."])


def _entry(diagnostic: Diagnostic) -> str:
    lines = [line for detail in diagnostic.details for line in detail.splitlines()]
    label = f"  {MARKS[diagnostic.status]} {diagnostic.name}"
    return (": " if diagnostic.status == "ready" else "\n      ").join([label, *lines])
