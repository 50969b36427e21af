"""The `python` check, in which a user's own function decides."""

import copy
import inspect
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from pathlib import Path

from fleet.checks.definition import CheckDefinition
from fleet.checks.subject import Subject, scratch_copy
from fleet.parsing.references import FUNCTION
from fleet.types.checks import CheckResult, FunctionRef
from fleet.types.errors import Reason, Stop
from fleet.types.text import short, tail
from fleet.types.work import Evidence


@dataclass(frozen=True, slots=True)
class CheckContext:
    """The optional second argument of a user's function. `workspace` holds the attempt's changes."""

    task: str
    evidence: Evidence
    workspace: Path


class PythonCheck(CheckDefinition[FunctionRef]):
    """A function of yours says so: checks.py:name."""

    name = "python"
    parser = FUNCTION
    reads_changes = True

    async def evaluate(self, function: FunctionRef, subject: Subject) -> CheckResult:
        name = f"{function.file.name}:{function.name}"
        label = f"python {name}"
        try:
            returned = await _call(function, subject)
        except AssertionError as error:
            return CheckResult(label, False, tail(str(error)) or "an assertion failed")
        except Stop:
            raise
        except (Exception, SystemExit) as error:
            detail = f"the check {name} raised {type(error).__name__}: {error}"
            raise Stop(Reason.AGENT_ERROR, detail) from error
        match returned:
            case bool(held):
                return CheckResult(label, held, "" if held else "the function returned False")
            case (bool(held), str(detail)):
                return CheckResult(label, held, tail(detail))
        advice = 'return True, False or (False, "what is wrong")'
        raise Stop(Reason.AGENT_ERROR, f"the check {name} returned {short(repr(returned))}; {advice}")

    def user_function(self, function: FunctionRef) -> FunctionRef:
        return function


async def _call(function: FunctionRef, subject: Subject) -> object:
    """Call the function with the output, and with a `CheckContext` if it takes a second argument."""
    from fleet.tools.calling import call_function
    from fleet.tools.loading import load_function

    decide = load_function(function.file, function.name)
    try:
        inspect.signature(decide).bind("output", "context")
    except TypeError:
        return await call_function(decide, subject.output)
    async with _workspace_folder(subject) as root:
        context = CheckContext(subject.task, copy.deepcopy(subject.evidence), root)
        return await call_function(decide, subject.output, context)


@asynccontextmanager
async def _workspace_folder(subject: Subject) -> AsyncIterator[Path]:
    """Yield a throwaway copy with the attempt's changes, or the workspace if the attempt has no copy."""
    from fleet.workspace import PrivateCopy

    if isinstance(subject.workspace, PrivateCopy):
        async with scratch_copy(subject.workspace, await subject.workspace.changes()) as tree:
            yield tree.root
    else:
        yield subject.workspace.root
