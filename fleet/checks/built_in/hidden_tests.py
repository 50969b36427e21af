"""The `hidden_tests` check. The work of running the tests is in `fleet.checks.suite.hidden`."""

import re
from dataclasses import dataclass

from fleet.checks.definition import CheckDefinition
from fleet.checks.subject import Subject
from fleet.parsing.parsers import COMMAND_LINE, TEXT, TRIMMED, all_valid, list_of, record
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.checks import CheckResult


@dataclass(frozen=True, slots=True)
class HiddenTests:
    """A commit, the command that runs its tests, and some `tests` that fail without it."""

    commit: str
    command: str
    tests: tuple[str, ...] = ()

    def __str__(self) -> str:
        return self.command


def _commit(text: str, node: YamlNode) -> str:
    # A branch or a tag could move, and the recording would not go stale.
    if not re.fullmatch(r"[0-9a-fA-F]{7,64}", text):
        raise node.expected("a commit's hash")
    return text.lower()


COMMIT = TRIMMED.then(_commit)
_FIELDS = record(
    {
        "commit": COMMIT.about("The commit whose tests are laid over the agent's work."),
        "command": COMMAND_LINE.about("The command that runs the tests."),
        "tests": list_of(TEXT).about("Tests that the commit fixes. If it fails one, the case is errored."),
    },
    required=("commit", "command"),
)


class HiddenTestsCheck(CheckDefinition[HiddenTests]):
    """The change passes every test that this commit passes."""

    name = "hidden_tests"
    parser = all_valid(_FIELDS).then(lambda fields, _: HiddenTests(**fields))
    cases_only = True
    runs_command = True

    async def evaluate(self, value: HiddenTests, subject: Subject) -> CheckResult:
        from fleet.checks.suite.hidden import judge_work

        held, detail = await judge_work(value.commit, value.command, value.tests, subject.copy)
        return CheckResult(self.name, held, detail)
