"""The checks on what the runtime recorded: files changed, tools run, and how a run ended."""

from collections.abc import Sequence

from fleet.checks.subject import RunFacts, Subject
from fleet.types.checks import CheckResult
from fleet.types.errors import Reason, Stop
from fleet.types.text import listed
from fleet.workspace import matches


def changed(globs: Sequence[str], subject: Subject) -> CheckResult:
    paths = [change.path for change in subject.evidence.patch]
    missing = [glob for glob in globs if not any(matches(path, [glob]) for path in paths)]
    lead = f"no changed file matches {listed(missing)}; " if missing else ""
    return CheckResult(f"changed {listed(globs)}", not missing, f"{lead}files changed: {listed(paths)}")


def unchanged(globs: Sequence[str], subject: Subject) -> CheckResult:
    touched = [change.path for change in subject.evidence.patch if matches(change.path, globs)]
    detail = f"changed, and must be left alone: {listed(touched)}" if touched else ""
    return CheckResult(f"unchanged {listed(globs)}", not touched, detail)


def called(tools: Sequence[str], subject: Subject) -> CheckResult:
    ran = subject.evidence.tools
    missing = [tool for tool in tools if tool not in ran]
    lead = f"never ran {listed(missing)}; " if missing else ""
    return CheckResult(f"called {listed(tools)}", not missing, f"{lead}tools that ran: {listed(ran)}")


def not_called(tools: Sequence[str], subject: Subject) -> CheckResult:
    ran = [tool for tool in tools if tool in subject.evidence.tools]
    return CheckResult(f"not_called {listed(tools)}", not ran, f"ran {listed(ran)}" if ran else "")


def status(expected: str, subject: Subject) -> CheckResult:
    found = _facts(subject).status
    return CheckResult(f"status {expected}", found == expected, f"the run ended {found}")


def dispatched(agents: Sequence[str], subject: Subject) -> CheckResult:
    found = _facts(subject).dispatched
    return CheckResult(
        f"dispatched {listed(agents)}", set(found) == set(agents), f"agents dispatched: {listed(found)}"
    )


def parked(expected: int, subject: Subject) -> CheckResult:
    found = _facts(subject).parked
    return CheckResult(f"parked {expected}", found == expected, f"the run parked {found}")


def graded(expected: bool, subject: Subject) -> CheckResult:
    found = _facts(subject).graded
    detail = {True: "it passed its rubric", False: "it failed its rubric", None: "nothing was graded"}[found]
    return CheckResult(f"graded {str(expected).lower()}", found == expected, detail)


def _facts(subject: Subject) -> RunFacts:
    if subject.facts is None:
        raise Stop(Reason.AGENT_ERROR, "status, dispatched, parked and graded work only in an eval case")
    return subject.facts
