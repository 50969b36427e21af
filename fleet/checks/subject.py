"""What checks look at, and the throwaway copies in which they run anything."""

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
    task: str
    output: str
    evidence: Evidence
    workspace: "Workspace"
    facts: RunFacts | None = None

    @property
    def copy(self) -> "PrivateCopy":
        from fleet.workspace import PrivateCopy

        if not isinstance(self.workspace, PrivateCopy):
            raise Stop(Reason.AGENT_ERROR, "a check that runs a command needs a private workspace")
        return self.workspace


@asynccontextmanager
async def scratch_copy(copy: "PrivateCopy", patch: Patch) -> AsyncIterator["PrivateCopy"]:
    """The copy's base with `patch`, so that what a check writes reaches no patch and no other check."""
    # One key an attempt: its checks run in turn, and a resume reuses whatever a crash left behind.
    twin = await copy.sibling(f"check-{hashlib.sha256(bytes(copy.root)).hexdigest()[:16]}", patch)
    try:
        yield twin
    finally:
        await twin.discard()
