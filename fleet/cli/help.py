"""The list of commands in `fleet --help`, grouped by what a person has come to do."""

from collections.abc import Mapping

import click

SECTIONS = {
    "Set up": ("init", "new", "import", "doctor", "completion"),
    "Run": ("run", "resume", "approve", "deny", "parked"),
    "Look back": ("runs", "show"),
    "Inspect": ("list", "check", "audit", "plan"),
    "Measure": ("scorecard", "calibrate"),
    "Serve": ("serve", "worker"),
}


def write_sections(commands: Mapping[str, click.Command], formatter: click.HelpFormatter) -> None:
    """Each command with the first sentence of its help, uncut."""
    placed = {name for names in SECTIONS.values() for name in names}
    width = max(map(len, commands))
    for title, names in {**SECTIONS, "More": [name for name in commands if name not in placed]}.items():
        rows = [
            (name.ljust(width), commands[name].get_short_help_str(200)) for name in names if name in commands
        ]
        if rows:
            with formatter.section(title):
                formatter.write_dl(rows)
