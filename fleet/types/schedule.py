"""A schedule, as its file describes it, and the mark that it leaves on a run."""

from dataclasses import dataclass

from fleet.types.agent import Budget


@dataclass(frozen=True, slots=True)
class Schedule:
    """A goal that an agent is given at set times. Its `name` is `AGENT/FILE`, without the `.md`.

    `workspace` is as it was written. Without `apply` or a `branch`, a run leaves its changes as a patch.
    """

    name: str
    agent: str
    goal: str
    cron: str
    timezone: str = "UTC"
    workspace: str = "."
    branch: str | None = None
    budget: Budget = Budget()
    approve: tuple[str, ...] = ()
    apply: bool = False

    @property
    def timing(self) -> str:
        """All that decides when it is due."""
        return f"{self.cron} {self.timezone}"


@dataclass(frozen=True, slots=True)
class Trigger:
    """Why a schedule started a run. It is stored in the run's header.

    `due` is the time in UTC that the run is for, or None if a person fired it. `missed` counts the earlier
    due times that got no run of their own, and that this one stands in for.
    """

    name: str
    due: str | None = None
    missed: int = 0
