"""The checks on which tools an agent ran."""

from fleet.checks.definition import CheckDefinition, KnownNames
from fleet.checks.subject import Subject
from fleet.parsing.parsers import Parser, name_of, names_of
from fleet.tools.built_in import built_in_among
from fleet.types.checks import CheckResult
from fleet.types.text import listed


class _ToolCheck(CheckDefinition[tuple[str, ...]]):
    """A check whose value is a list of tool names."""

    def parser_for(self, known: KnownNames) -> Parser[tuple[str, ...]]:
        return names_of(name_of("tool", known.tools), needs="tool")


class CalledCheck(_ToolCheck):
    """These tools were run."""

    name = "called"

    async def evaluate(self, tools: tuple[str, ...], subject: Subject) -> CheckResult:
        ran = subject.evidence.tools
        missing = [tool for tool in tools if tool not in ran]
        lead = f"never ran {listed(missing)}; " if missing else ""
        return CheckResult(f"called {listed(tools)}", not missing, f"{lead}tools that ran: {listed(ran)}")

    def expects_halt(self, tools: tuple[str, ...], *, declined: bool) -> bool:
        return declined and any(tool.parks_work for tool in built_in_among(tools).values())


class NotCalledCheck(_ToolCheck):
    """These tools were not run."""

    name = "not_called"

    async def evaluate(self, tools: tuple[str, ...], subject: Subject) -> CheckResult:
        ran = [tool for tool in tools if tool in subject.evidence.tools]
        return CheckResult(f"not_called {listed(tools)}", not ran, f"ran {listed(ran)}" if ran else "")
