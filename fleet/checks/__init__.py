"""The checks: what code can decide about an attempt, before any grader is asked."""

import inspect
from collections.abc import Awaitable, Callable, Iterable, Mapping
from typing import Any

from fleet.checks import command, facts, function, output, quotations, record, suite
from fleet.checks.function import CheckContext
from fleet.checks.subject import RunFacts, Subject
from fleet.types.checks import Check, CheckResult

__all__ = ["CheckContext", "RunFacts", "Subject", "run_checks"]

_KINDS: Mapping[str, Callable[[Any, Subject], CheckResult | Awaitable[CheckResult]]] = {
    "contains": output.contains,
    "not_contains": output.not_contains,
    "equals": output.equals,
    "matches": output.matches,
    "not_matches": output.not_matches,
    "max_words": output.max_words,
    "json_schema": output.json_schema,
    "run": command.run,
    "tests_pass": suite.tests_pass,
    "changed": record.changed,
    "unchanged": record.unchanged,
    "quotes_in_sources": quotations.quotes_in_sources,
    "facts_in_sources": facts.facts_in_sources,
    "called": record.called,
    "not_called": record.not_called,
    "python": function.python,
    "status": record.status,
    "dispatched": record.dispatched,
    "parked": record.parked,
    "graded": record.graded,
}


async def run_checks(checks: Iterable[Check], subject: Subject) -> tuple[CheckResult, ...]:
    """One result a check, in order. A check that cannot be decided is a `Stop`, not a miss."""
    results = []
    for check in checks:
        result = _KINDS[check.kind](check.value, subject)
        results.append(await result if inspect.isawaitable(result) else result)
    return tuple(results)
