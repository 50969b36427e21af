"""The input of a check, and the throwaway copies in which checks run commands and users' functions."""

import hashlib
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fleet.types.errors import Reason, Stop
from fleet.types.work import Evidence, Patch

if TYPE_CHECKING:
    from fleet.workspace import PrivateCopy, Workspace


@dataclass(frozen=True, slots=True)
class RunFacts:
    """How an eval case's run ended. `graded` is None when nothing was graded."""

    status: str
    dispatched: tuple[str, ...]
    parked: int
    graded: bool | None


@dataclass(frozen=True, slots=True)
class Subject:
    """The work that a check examines. `facts` is set only in an eval case.

    `evidence.patch` lists the changed files, and `evidence.diff` has their changed lines.
    """

    task: str
    output: str
    evidence: Evidence
    workspace: "Workspace"
    facts: RunFacts | None = None

    @property
    def copy(self) -> "PrivateCopy":
        """The attempt's private copy. Raises `Stop` if it has none."""
        from fleet.workspace import PrivateCopy

        if not isinstance(self.workspace, PrivateCopy):
            raise Stop(Reason.AGENT_ERROR, "a check that runs a command needs a private workspace")
        return self.workspace


@asynccontextmanager
async def scratch_copy(copy: "PrivateCopy", patch: Patch) -> AsyncIterator["PrivateCopy"]:
    """Yield a throwaway copy of `copy`'s base with `patch` applied.

    Whatever a check writes there reaches neither the attempt's patch nor another check.
    """
    # One key per attempt is enough, as its checks run in turn. A resume then reuses what a crash left behind.
    scratch = await copy.sibling(f"check-{hashlib.sha256(bytes(copy.root)).hexdigest()[:16]}", patch)
    try:
        yield scratch
    finally:
        await scratch.discard()
