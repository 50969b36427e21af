"""The `run` check."""

from fleet.checks.definition import CheckDefinition
from fleet.checks.subject import Subject, scratch_copy
from fleet.parsing.parsers import COMMAND_LINE
from fleet.types.checks import CheckResult
from fleet.types.text import quoted, tail


class CommandCheck(CheckDefinition[str]):
    """This command exits 0 in the attempt's workspace."""

    name = "run"
    parser = COMMAND_LINE
    runs_command = True
    templated_in_anchor = True

    async def evaluate(self, command: str, subject: Subject) -> CheckResult:
        from fleet.checks.command import describe_exit, execute, succeeded

        async with scratch_copy(subject.copy, await subject.copy.changes()) as tree:
            done = await execute(command, tree)
        detail = f"it {describe_exit(done)}\n{tail(done.output)}".strip()
        return CheckResult(f"run {quoted(command)}", succeeded(done), detail)
