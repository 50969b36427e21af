"""A thread: what a run is told of the earlier runs that it follows up on.

It is stored in the run's header, so the field names are a stored format.
"""

from dataclasses import dataclass, replace
from typing import Literal

# Where a run's accepted changes are. "elsewhere" is another workspace.
Changes = Literal["none", "applied", "not_applied", "branch", "undone", "elsewhere"]

LONGEST_PATH = 200


@dataclass(frozen=True, slots=True)
class EarlierPart:
    """One part of an earlier run. `result` is its output if it passed, and otherwise why it did not."""

    id: str
    agent: str | None
    task: str
    status: str
    result: str = ""
    files: tuple[str, ...] = ()
    files_left_out: int = 0

    def shortened(self, characters: int, files: int) -> "EarlierPart":
        """Return the part with its result cut to `characters`, and with at most so many `files`."""
        return replace(
            self,
            id=_cut(self.id, LONGEST_PATH),
            task=_cut(self.task, max(characters // 4, min(characters, 200))),
            result=_cut(self.result, characters),
            files=tuple(_cut(path, LONGEST_PATH) for path in self.files[:files]),
            files_left_out=self.files_left_out + len(self.files[files:]),
        )


@dataclass(frozen=True, slots=True)
class EarlierRun:
    """One run of a thread. `notes` holds what passed between its planner and the person."""

    run_id: str
    goal: str
    status: str
    changes: Changes = "none"
    branch: str | None = None
    notes: str = ""
    parts: tuple[EarlierPart, ...] = ()
    parts_left_out: int = 0

    def shortened(self, characters: int, items: int) -> "EarlierRun":
        """Return the run with each text cut to `characters`, and each list to `items`.

        Accepted parts are left out first, since the others are what a follow-up has yet to deal with.
        """
        ranked = sorted(range(len(self.parts)), key=lambda at: self.parts[at].status == "accepted")
        return replace(
            self,
            goal=_cut(self.goal, characters),
            notes=_cut(self.notes, characters),
            parts=tuple(self.parts[at].shortened(characters, items) for at in sorted(ranked[:items])),
            parts_left_out=self.parts_left_out + len(ranked[items:]),
        )


@dataclass(frozen=True, slots=True)
class Thread:
    """The earlier runs, oldest first. `follows` is the id of the one that was continued.

    `left_out` counts the runs that there was no room for. `branch` is the one that the follow-up commits to.
    """

    follows: str
    runs: tuple[EarlierRun, ...]
    left_out: int = 0
    branch: str | None = None

    def newest(self, most: int) -> "Thread":
        """Return at most so many runs: the latest, and the first, whose goal says what it is all about."""
        if len(self.runs) <= most:
            return self
        kept = (self.runs[0], *self.runs[1 - most :]) if most > 1 else self.runs[-1:]
        return replace(self, runs=kept, left_out=self.left_out + len(self.runs) - most)

    def shortened(self, characters: int, items: int) -> "Thread":
        """Return the thread with its texts and lists cut. The latest run keeps the most."""
        shorter = max(characters // 4, min(characters, 200))
        older = (run.shortened(shorter, items) for run in self.runs[:-1])
        return replace(self, runs=(*older, self.runs[-1].shortened(characters, items)))


def _cut(text: str, characters: int) -> str:
    return text if len(text) <= characters else f"{text[: characters - 1]}…"
