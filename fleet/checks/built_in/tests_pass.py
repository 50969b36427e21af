"""The `tests_pass` check. The work of running and comparing the suites is in `fleet.checks.suite`."""

from dataclasses import dataclass
from typing import Literal

from fleet.checks.definition import CheckDefinition
from fleet.checks.subject import Subject
from fleet.parsing.names import fold
from fleet.parsing.parsers import BOOLEAN, COMMAND_LINE, Parser, as_boolean, choice, record
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.checks import TESTS_PASS, CheckResult


@dataclass(frozen=True, slots=True)
class SuiteOptions:
    """The long form of `tests_pass`. The short form is the command alone."""

    command: str = "auto"
    on_doubt: Literal["refuse", "ask"] = "refuse"
    prove: bool = False
    must_fix: bool = False

    def __str__(self) -> str:
        return self.command


def _test_command(command: str, node: YamlNode) -> str:
    # Run as a command, `true` would always pass.
    if as_boolean(command) is False:
        raise node.expected('"auto" or a command (remove the check to switch it off)')
    return "auto" if as_boolean(command) or fold(command) == "auto" else command


_COMMAND = COMMAND_LINE.then(_test_command)
_OPTIONS = record(
    {
        "command": _COMMAND.about("auto, or the command that runs the tests."),
        "on_doubt": choice("answer", ("ask", "refuse")).about(
            "What becomes of a change that the tests alone cannot accept, as one that edits old tests."
        ),
        "prove": BOOLEAN.about("A test must fail without the change's source files, and pass with them."),
        "must_fix": BOOLEAN.about("Ask nobody about a change that leaves tests failing and fixes none."),
    }
)


def _read(node: YamlNode) -> str | SuiteOptions:
    return SuiteOptions(**_OPTIONS.read(node)) if isinstance(node.value, dict) else _COMMAND.read(node)


class TestsPassCheck(CheckDefinition[str | SuiteOptions]):
    """The project's tests pass: auto, the command, or a mapping."""

    name = TESTS_PASS
    parser = Parser(_read, {"anyOf": [_COMMAND.schema, _OPTIONS.schema]})
    default = "auto"
    runs_command = True
    runs_test_suite = True

    async def evaluate(self, value: str | SuiteOptions, subject: Subject) -> CheckResult:
        from fleet.checks.suite.decision import judge_change

        options = SuiteOptions(value) if isinstance(value, str) else value
        ask, prove, must_fix = self.may_ask(value), options.prove, options.must_fix
        return await judge_change(options.command, subject.copy, ask=ask, prove=prove, must_fix=must_fix)

    def may_ask(self, value: str | SuiteOptions) -> bool:
        return isinstance(value, SuiteOptions) and value.on_doubt == "ask"
