"""The checks on how a whole run ended. Only an eval case can use them."""

from fleet.checks.definition import CheckDefinition, KnownNames
from fleet.checks.subject import RunFacts, Subject
from fleet.parsing.parsers import BOOLEAN, Parser, choice, integer, name_of, names_of
from fleet.types.checks import CheckResult
from fleet.types.errors import Reason, Stop
from fleet.types.text import listed


class StatusCheck(CheckDefinition[str]):
    """The run ended so."""

    name = "status"
    parser = choice("status", ("done", "partial", "failed", "needs_input", "waiting"))
    cases_only = True

    async def evaluate(self, expected: str, subject: Subject) -> CheckResult:
        found = _facts(subject).status
        return CheckResult(f"status {expected}", found == expected, f"the run ended {found}")

    def expected_status(self, expected: str) -> str:
        return expected


class DispatchedCheck(CheckDefinition[tuple[str, ...]]):
    """The run used these agents."""

    name = "dispatched"
    cases_only = True

    def parser_for(self, known: KnownNames) -> Parser[tuple[str, ...]]:
        return names_of(name_of("agent", known.agents))

    async def evaluate(self, agents: tuple[str, ...], subject: Subject) -> CheckResult:
        found = _facts(subject).dispatched
        detail = f"agents dispatched: {listed(found)}"
        return CheckResult(f"dispatched {listed(agents)}", set(found) == set(agents), detail)


class ParkedCheck(CheckDefinition[int]):
    """The run parked this many parts."""

    name = "parked"
    parser = integer(0)
    cases_only = True

    async def evaluate(self, expected: int, subject: Subject) -> CheckResult:
        found = _facts(subject).parked
        return CheckResult(f"parked {expected}", found == expected, f"the run parked {found}")

    def expects_halt(self, expected: int, *, declined: bool) -> bool:
        return expected > 0


class GradedCheck(CheckDefinition[bool]):
    """The output passed its rubric."""

    name = "graded"
    parser = BOOLEAN
    default = True
    cases_only = True
    needs_verdict = True

    async def evaluate(self, expected: bool, subject: Subject) -> CheckResult:
        found = _facts(subject).graded
        details = {True: "it passed its rubric", False: "it failed its rubric", None: "nothing was graded"}
        return CheckResult(f"graded {str(expected).lower()}", found == expected, details[found])


def _facts(subject: Subject) -> RunFacts:
    if subject.facts is None:
        raise Stop(Reason.AGENT_ERROR, "status, dispatched, parked and graded work only in an eval case")
    return subject.facts
