"""The built-in checks. Every `CheckDefinition` in one of `_MODULES` is registered under its name."""

import inspect
from collections.abc import Mapping
from typing import Any

from fleet.checks.built_in import (
    command,
    files,
    function,
    hidden_tests,
    output,
    run_outcome,
    sources,
    tests_pass,
    tool_use,
)
from fleet.checks.definition import CheckDefinition

# Editors offer the checks in this order.
_MODULES = (output, command, tests_pass, files, sources, tool_use, function, run_outcome, hidden_tests)

DEFINITIONS: Mapping[str, CheckDefinition[Any]] = {
    member.name: member()
    for module in _MODULES
    for member in vars(module).values()
    if inspect.isclass(member) and issubclass(member, CheckDefinition) and hasattr(member, "name")
}
