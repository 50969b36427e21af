"""Taking a task for a served agent: each is a run of its own, gated and journaled like any other."""

import asyncio
import contextlib
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.models import ModelPool
from fleet.parsing.names import unknown
from fleet.runtime import execution
from fleet.runtime.assembly import RunCallbacks
from fleet.runtime.launch import parts_for
from fleet.runtime.preflight import agent_named, preflight
from fleet.runtime.report import read_report
from fleet.runtime.run_report import RunReport
from fleet.serving.answer import answer_for
from fleet.store.approvals import digest
from fleet.store.disk import write_atomically
from fleet.store.events import Event
from fleet.store.runs import RunFolder
from fleet.store.secrets import Secrets
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.mcp import Answer
from fleet.types.run_request import RunRequest

_STAGES = {"started": "starting", "planning": "planning", "attempt": "working", "judging": "checking"}


@dataclass(frozen=True, slots=True)
class ServeConfig:
    """`order` has all that every run shares. `load` reads the home, as each run must see it afresh."""

    load: Callable[[], HomeConfig]
    order: RunRequest
    concurrency: int
    watch: Callable[[str, Event], None]


@dataclass(slots=True)
class RunProgress:
    """How far a served run is. It names stages only, since work that has not passed stays in this home."""

    run_id: str = ""
    stage: str = "waiting for its turn"

    def __str__(self) -> str:
        return f"Run {self.run_id}: {self.stage}" if self.run_id else self.stage

    def note(self, event: Event) -> None:
        if event.kind == "started":
            self.run_id = event.data["run_id"]
        if stage := _STAGES.get(event.kind):
            self.stage = f"{stage} (part {event.part})" if event.part else stage


Job = tuple[asyncio.Task[Answer], RunProgress]


class AgentService:
    def __init__(self, names: Sequence[str], terms: ServeConfig) -> None:
        self.home = terms.load()
        self.agents = {agent.name: agent for agent in (agent_named(self.home, name) for name in names)}
        self._terms = terms
        self._places = asyncio.Semaphore(terms.concurrency)
        self._keyed: dict[Path, Job] = {}

    async def preflight(self) -> None:
        """Refuse at the start what would fail every call."""
        async with contextlib.aclosing(
            ModelPool(self.home.env, self.home.concurrency, lambda _: None)
        ) as models:
            for agent in self.agents.values():
                preflight(self.home, self._order(self.home, agent, "A task."), models)

    def take(self, name: str, task: str, key: str | None) -> Job:
        """Start a run. A call that repeats an earlier one's `key` and task gets that one's run."""
        ticket = self.home.state / "served" / digest(name, task, key) if key else None
        if ticket in self._keyed:
            return self._keyed[ticket]
        progress = RunProgress()
        run = asyncio.create_task(self._answer(name, task, ticket, progress))
        if ticket:
            self._keyed[ticket] = run, progress
            run.add_done_callback(lambda _: self._keyed.pop(ticket))
        return run, progress

    async def aclose(self) -> None:
        """Interrupt the runs that outlived their callers. The same key resumes each later."""
        runs = [run for run, _ in self._keyed.values()]
        for run in runs:
            run.cancel()
        await asyncio.gather(*runs, return_exceptions=True)

    async def _answer(self, name: str, task: str, ticket: Path | None, progress: RunProgress) -> Answer:
        if name not in self.agents:
            return Answer("failed", detail=unknown("agent", name, self.agents))
        try:
            async with self._places:
                return answer_for(await self._run(name, task.strip(), ticket, progress))
        except FleetError as error:
            return Answer("failed", detail=Secrets.of(self.home).redact(str(error)))

    async def _run(self, name: str, task: str, ticket: Path | None, progress: RunProgress) -> RunReport:
        home = self._terms.load()

        def watch(event: Event) -> None:
            progress.note(event)
            if ticket and event.kind == "started":
                write_atomically(ticket, progress.run_id.encode())
            self._terms.watch(progress.run_id, event)

        audience = RunCallbacks(watch)
        if (folder := _run_on(ticket, home)) is None:
            return await execution.start(home, self._order(home, agent_named(home, name), task), audience)
        if (report := read_report(folder)).status == "done":
            return report
        return await execution.resume(home, folder, folder.header().order, None, audience)

    def _order(self, home: HomeConfig, agent: Agent, task: str) -> RunRequest:
        return replace(self._terms.order, goal=task, parts=parts_for(home, agent.name, task))


def _run_on(ticket: Path | None, home: HomeConfig) -> RunFolder | None:
    """The run that a ticket names, unless it has been pruned."""
    if ticket is None or not ticket.is_file():
        return None
    folder = RunFolder(home.state / "runs" / ticket.read_text())
    return folder if folder.journal.is_file() else None
