"""Checks: what code can decide about an attempt, before the grader is asked.

Each kind of check is one `CheckDefinition` in `built_in/`. Other packages ask the definition about a check,
and keep no list of check names.
"""

from collections.abc import Iterable
from typing import Any

from fleet.checks.built_in import DEFINITIONS
from fleet.checks.built_in.function import CheckContext
from fleet.checks.definition import CheckDefinition
from fleet.checks.subject import RunFacts, Subject
from fleet.types.checks import Check, CheckResult, FunctionRef

__all__ = [
    "CheckContext",
    "RunFacts",
    "Subject",
    "command_checks",
    "definition_of",
    "expected_statuses",
    "may_ask",
    "run_checks",
    "suite_commands",
    "user_functions",
]


def definition_of(check: Check) -> CheckDefinition[Any]:
    return DEFINITIONS[check.kind]


async def run_checks(checks: Iterable[Check], subject: Subject) -> tuple[CheckResult, ...]:
    """Run the checks in order, and return a result for each. One that cannot be decided raises `Stop`."""
    return tuple([await definition_of(check).evaluate(check.value, subject) for check in checks])


def command_checks(checks: Iterable[Check]) -> list[Check]:
    """Return the checks that run a command."""
    return [check for check in checks if definition_of(check).runs_command]


def suite_commands(checks: Iterable[Check]) -> list[str]:
    """Return each distinct command with which the checks run the project's tests. One may be `auto`."""
    return list(dict.fromkeys(str(check.value) for check in checks if definition_of(check).runs_test_suite))


def user_functions(checks: Iterable[Check]) -> list[FunctionRef]:
    """Return the user's Python functions that the checks call."""
    return [found for check in checks if (found := definition_of(check).user_function(check.value))]


def may_ask(checks: Iterable[Check]) -> bool:
    """Return whether any of the checks can leave its decision to a person."""
    return any(definition_of(check).may_ask(check.value) for check in checks)


def expected_statuses(checks: Iterable[Check]) -> set[str]:
    """Return the statuses with which the checks expect an eval case's run to end."""
    return {found for check in checks if (found := definition_of(check).expected_status(check.value))}
