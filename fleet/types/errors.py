"""The ways that work stops short. Each kind has one reader: the user, the model or the gate."""

from collections.abc import Iterable
from dataclasses import dataclass
from enum import StrEnum


class Reason(StrEnum):
    """Why a part was parked."""

    FAILED_GRADING = "failed_grading"
    DECLINED = "declined"
    NO_SPECIALIST = "no_specialist"
    UNPLANNED = "unplanned"
    BLOCKED = "blocked"
    BUDGET = "budget"
    LIMIT = "limit"
    DENIED = "denied"
    MERGE_CONFLICT = "merge_conflict"
    MODEL_ERROR = "model_error"
    GRADER_ERROR = "grader_error"
    AGENT_ERROR = "agent_error"
    REMOTE_ERROR = "remote_error"


@dataclass(frozen=True, slots=True)
class Problem:
    """Something wrong in a file that a person edits. `file` is relative to the home where it can be."""

    file: str
    line: int
    message: str
    warning: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {'warning: ' if self.warning else ''}{self.message}"


class FleetError(Exception):
    """For the user: wrong usage or set-up. The command prints it, with no traceback, and exits 2."""


class LoadError(FleetError):
    """Every problem found in the files that were read."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


class ToolError(Exception):
    """For the model: a tool call went wrong, and it may try something else."""


class InvalidReply(Exception):
    """For the model: its reply was not what was asked for, and it is asked again."""

    text = ""


class Stop(Exception):
    """For the gate: this attempt cannot go on."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


class ModelError(Stop):
    """A model call failed for good: it was refused, or its retries ran out."""

    def __init__(self, detail: str) -> None:
        super().__init__(Reason.MODEL_ERROR, detail)


class ModelUnavailable(ModelError):
    """The model is down or out of credit. Nothing is wrong with the request, so another model may take it."""
