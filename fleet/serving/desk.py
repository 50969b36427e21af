"""Taking a task for a served agent: each is a run of its own, gated and journaled like any other."""

import asyncio
import contextlib
import weakref
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.contracts.agent import Agent
from fleet.contracts.errors import FleetError
from fleet.contracts.home import Home
from fleet.contracts.mcp import Answer
from fleet.contracts.messages import Json
from fleet.contracts.outcomes import Part
from fleet.folders.names import unknown
from fleet.models import Models
from fleet.runtime import sitting
from fleet.runtime.preflight import agent_named, preflight
from fleet.runtime.report import read_report
from fleet.serving.answer import answer_for
from fleet.store.approvals import digest
from fleet.store.disk import write_whole
from fleet.store.events import Event
from fleet.store.runs import Order, RunFolder
from fleet.store.secrets import Secrets


@dataclass(frozen=True, slots=True)
class Terms:
    """`order` has all that every run shares. `load` reads the home, as each run must see it afresh."""

    load: Callable[[], Home]
    order: Order
    concurrency: int
    watch: Callable[[str, Event], None]


class Desk:
    def __init__(self, names: Sequence[str], terms: Terms) -> None:
        self.home = terms.load()
        self.agents = {agent.name: agent for agent in (agent_named(self.home, name) for name in names)}
        self._terms = terms
        self._places = asyncio.Semaphore(terms.concurrency)
        self._turns: weakref.WeakValueDictionary[Path, asyncio.Lock] = weakref.WeakValueDictionary()

    async def preflight(self) -> None:
        """Refuse at the start what would fail every call."""
        async with contextlib.aclosing(
            Models(self.home.env, self.home.concurrency, lambda _: None)
        ) as models:
            for agent in self.agents.values():
                preflight(self.home, self._order(self.home, agent, "A task."), models)

    async def take(self, name: str, task: str, key: str | None) -> Answer:
        """A call that repeats an earlier one's `key` and task goes on with that one's run."""
        if name not in self.agents:
            return Answer("failed", detail=unknown("agent", name, self.agents))
        ticket = self.home.state / "served" / digest(name, task, key) if key else None
        turn = self._turns.setdefault(ticket, asyncio.Lock()) if ticket else contextlib.nullcontext()
        try:
            async with turn, self._places:
                return answer_for(await self._run(name, task.strip(), ticket))
        except FleetError as error:
            return Answer("failed", detail=Secrets.of(self.home).redact(str(error)))

    async def _run(self, name: str, task: str, ticket: Path | None) -> Json:
        home, run_id = self._terms.load(), ""

        def watch(event: Event) -> None:
            nonlocal run_id
            if event.kind == "started":
                run_id = event.data["run_id"]
                if ticket:
                    write_whole(ticket, run_id.encode())
            self._terms.watch(run_id, event)

        audience = sitting.Audience(watch)
        if (folder := _run_on(ticket, home)) is None:
            return await sitting.start(home, self._order(home, agent_named(home, name), task), audience)
        if (report := read_report(folder))["status"] == "done":
            return report
        return await sitting.resume(home, folder, folder.header().order, None, audience)

    def _order(self, home: Home, agent: Agent, task: str) -> Order:
        plans = agent.name == home.root and agent.is_orchestrator
        return replace(self._terms.order, goal=task, parts=() if plans else (Part("a", agent.name, task),))


def _run_on(ticket: Path | None, home: Home) -> RunFolder | None:
    """The run that a ticket names, unless it has been pruned."""
    if ticket is None or not ticket.is_file():
        return None
    folder = RunFolder(home.state / "runs" / ticket.read_text())
    return folder if folder.journal.is_file() else None
