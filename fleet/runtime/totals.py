"""Totals of cost and of parts over several runs, by agent and by day."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from fleet.runtime.report import read_report
from fleet.runtime.run_report import BY_PERSON, ReportedPart
from fleet.store.runs import RunFolder
from fleet.types.errors import FleetError
from fleet.types.messages import Usage

# Where the parts that no agent was found for are counted. No agent's name has brackets.
NO_AGENT = "(no agent)"


@dataclass(slots=True)
class Total:
    """What some runs did and cost. If `usage.usd` is unknown, the cost is at least `known_usd`."""

    runs: int = 0
    accepted: int = 0
    accepted_by_person: int = 0
    parked: int = 0
    usage: Usage = Usage()
    known_usd: float = 0.0

    def add_run(self, parts: Iterable[ReportedPart], usages: Iterable[Usage]) -> None:
        statuses = [part.standing for part in parts]
        self.runs += 1
        self.accepted += statuses.count("accepted")
        self.accepted_by_person += statuses.count(BY_PERSON)
        self.parked += statuses.count("parked")
        for usage in usages:
            self.usage += usage
            self.known_usd += usage.usd or 0.0


@dataclass(slots=True)
class Totals:
    """The totals of some runs. `damaged` names those that cannot be read, whose cost is unknown."""

    all: Total = field(default_factory=Total)
    by_agent: dict[str, Total] = field(default_factory=dict)
    by_day: dict[str, Total] = field(default_factory=dict)
    damaged: list[str] = field(default_factory=list)


def started(folder: RunFolder) -> datetime:
    """Return when a run began, in local time. If its header is damaged, go by when that was written."""
    try:
        return datetime.fromisoformat(folder.header().started_at).astimezone()
    except (FleetError, ValueError):
        return datetime.fromtimestamp((folder.path / "run.json").stat().st_mtime).astimezone()


def totals_of(folders: Iterable[RunFolder]) -> Totals:
    """Add up runs. Each counts on the day that it began."""
    totals = Totals()
    by_agent, by_day = defaultdict[str, Total](Total), defaultdict[str, Total](Total)
    for folder in folders:
        try:
            report = read_report(folder)
            parts, usage, spent = report.parts, report.usage_by_agent, list(report.usage_by_agent.values())
        except FleetError:
            totals.damaged.append(folder.id)
            parts, usage, spent = (), {}, [Usage(usd=None)]
        totals.all.add_run(parts, spent)
        by_day[started(folder).date().isoformat()].add_run(parts, spent)
        for agent in {*usage, *(part.agent or NO_AGENT for part in parts)}:
            own = (part for part in parts if (part.agent or NO_AGENT) == agent)
            by_agent[agent].add_run(own, [usage.get(agent, Usage())])
    totals.by_agent, totals.by_day = dict(sorted(by_agent.items())), dict(sorted(by_day.items()))
    return totals
