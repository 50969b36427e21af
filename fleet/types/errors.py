"""Fleet's exceptions. Each is meant for one reader: the user, the model or the gate."""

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
    NOT_STARTED = "not_started"
    NOT_FINISHED = "not_finished"


@dataclass(frozen=True, slots=True)
class Problem:
    """An error or warning in a hand-written file. `file` is relative to the home where possible."""

    file: str
    line: int
    message: str
    warning: bool = False

    def __str__(self) -> str:
        return f"{self.file}:{self.line}: {'warning: ' if self.warning else ''}{self.message}"


class FleetError(Exception):
    """A mistake in usage or set-up. The command prints it with no traceback, and exits 2."""


class LoadError(FleetError):
    """Raised when files cannot be loaded. It lists every problem that was found in them."""

    def __init__(self, problems: Iterable[Problem]) -> None:
        self.problems = tuple(problems)
        super().__init__("\n".join(map(str, self.problems)))


class ToolError(Exception):
    """A failed tool call. The model is shown the message, and may try something else."""


class InvalidReply(Exception):
    """A reply that is not what was asked for. The model is shown the message, and asked again."""

    text = ""


class Stop(Exception):
    """Raised to end an attempt early, with the reason that the gate records."""

    def __init__(self, reason: Reason, detail: str) -> None:
        super().__init__(detail)
        self.reason = reason
        self.detail = detail


class ModelError(Stop):
    """A model call that failed permanently: it was refused, or its retries ran out."""

    def __init__(self, detail: str) -> None:
        super().__init__(Reason.MODEL_ERROR, detail)


class ModelUnavailable(ModelError):
    """A model that is down or out of credit. The request is valid, so a fallback model may take it."""
