"""The base class of a check's definition."""

import inspect
from abc import ABC, abstractmethod
from collections.abc import Collection
from dataclasses import dataclass
from pathlib import Path
from typing import ClassVar, Generic, Literal, TypeVar

from fleet.checks.subject import Subject
from fleet.parsing.parsers import Parser
from fleet.types.checks import CheckResult, FunctionRef

V = TypeVar("V")


@dataclass(frozen=True, slots=True)
class KnownNames:
    """The tools and agents that the checks of one file may name."""

    tools: Collection[str]
    agents: Collection[str]


@dataclass(frozen=True, slots=True)
class AuditEntry:
    """What `fleet audit` lists for a check that runs something.

    A command runs in the sandbox. A function, which is defined in `file`, runs outside it.
    """

    kind: Literal["command", "function"]
    label: str
    file: Path | None = None


class CheckDefinition(ABC, Generic[V]):
    """Everything that Fleet knows about one kind of check. `V` is the type of its value in YAML.

    A subclass sets `name` and `parser`, implements `evaluate`, and overrides the traits that apply to it.
    The first line of its docstring is the description that editors show.

    Definitions are imported whenever a home is loaded, so import anything heavy inside `evaluate`.
    """

    # The check's key in YAML.
    name: ClassVar[str]
    # Reads the value, and gives its editor schema. Override `parser_for` if the value names tools or agents.
    parser: Parser[V]
    # The value when the name is written alone. None if a value is required.
    default: V | None = None

    # It looks at how a whole run ended, so it is allowed in eval cases only.
    cases_only: ClassVar[bool] = False
    # It runs a command, which is `str(value)`. So it needs a private copy and the sandbox, the audit lists
    # it, and it runs again before a merge if the workspace has changed.
    runs_command: ClassVar[bool] = False
    # That command is the project's test suite, or `auto`. It is tried before any attempt is paid for.
    runs_test_suite: ClassVar[bool] = False
    # It reads `subject.evidence.patch`, so a graph's node must collect that first. `runs_command` implies it.
    reads_changes: ClassVar[bool] = False
    # In the `anchor` of a graph's `skeptics`, its value is a command template, filled in for each finding.
    templated_in_anchor: ClassVar[bool] = False
    # An eval case that uses it must have the agent's output graded.
    needs_verdict: ClassVar[bool] = False

    @abstractmethod
    async def evaluate(self, value: V, subject: Subject, /) -> CheckResult:
        """Decide whether the check holds. Raise `Stop` if that cannot be decided."""

    def parser_for(self, known: KnownNames) -> Parser[V]:
        """Return the parser of the value, in a file that may name these tools and agents."""
        return self.parser

    @property
    def description(self) -> str:
        return (inspect.getdoc(self) or "").partition("\n")[0]

    def user_function(self, value: V, /) -> FunctionRef | None:
        """Return the user's Python function that the check calls, if it calls one."""
        return None

    def may_ask(self, value: V, /) -> bool:
        """Return whether the check can leave its decision to a person."""
        return False

    def expected_status(self, value: V, /) -> str | None:
        """Return the status with which the check expects an eval case's run to end, if it names one."""
        return None

    def expects_halt(self, value: V, /, *, declined: bool) -> bool:
        """Return whether an eval case with this check expects unfinished work, which otherwise fails it.

        `declined` says whether the agent parked the work itself.
        """
        return self.expected_status(value) not in (None, "done")

    def audit(self, value: V, /) -> AuditEntry | None:
        """Return what the audit says of the check, or None if it runs nothing."""
        if self.runs_command:
            return AuditEntry("command", f"{self.name}: {value}")
        if function := self.user_function(value):
            return AuditEntry("function", f"{self.name}: {function.name}", function.file)
        return None
