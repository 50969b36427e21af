"""The one vocabulary of checks, for rubrics, graphs and eval cases."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any

# These look at how a whole run ended, so only an eval case can use them.
RUN_CHECKS = frozenset({"status", "dispatched", "parked", "graded"})
# These run a command, so they need a private copy, and run again when the workspace has moved on.
COMMAND_CHECKS = frozenset({"run", "tests_pass"})


@dataclass(frozen=True, slots=True)
class Function:
    """A user's function, written `checks.py:name`."""

    file: Path
    name: str


@dataclass(frozen=True, slots=True)
class Check:
    """One check, with its value in the single form that the loader gives each kind.

    | kind                                                    | value                               |
    |---------------------------------------------------------|-------------------------------------|
    | contains, not_contains, matches, not_matches            | tuple of str, each of which counts  |
    | changed, unchanged, called, not_called, dispatched      | tuple of str                        |
    | equals, run, tests_pass (`auto` or a command), status   | str                                 |
    | max_words, parked                                       | int                                 |
    | json_schema                                             | dict                                |
    | quotes_in_sources, facts_in_sources, graded             | bool                                |
    | python                                                  | Function                            |
    """

    kind: str
    value: Any


@dataclass(frozen=True, slots=True)
class CheckResult:
    """`label` is short, such as `contains "bug"`. `detail` says what was found."""

    label: str
    held: bool
    detail: str = ""
