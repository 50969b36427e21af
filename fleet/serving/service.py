"""The service behind `fleet serve`. Each call becomes a run, gated and journaled like any other."""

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
    """A server's settings. `request` is the template for each run, and `load` reloads the home for it."""

    load: Callable[[], HomeConfig]
    request: RunRequest
    concurrency: int
    watch: Callable[[str, Event], None]


@dataclass(slots=True)
class RunProgress:
    """The progress of a served run. It names only stages, since work that has not passed is never sent."""

    run_id: str = ""
    stage: str = "waiting for its turn"

    def __str__(self) -> str:
        return f"Run {self.run_id}: {self.stage}" if self.run_id else self.stage

    def update(self, event: Event) -> None:
        if event.kind == "started":
            self.run_id = event.data["run_id"]
        if stage := _STAGES.get(event.kind):
            self.stage = f"{stage} (part {event.part})" if event.part else stage


Job = tuple[asyncio.Task[Answer], RunProgress]


class AgentService:
    """The agents that a server offers, and their runs in progress."""

    def __init__(self, names: Sequence[str], config: ServeConfig) -> None:
        self.home = config.load()
        self.agents = {agent.name: agent for agent in (agent_named(self.home, name) for name in names)}
        self._config = config
        self._slots = asyncio.Semaphore(config.concurrency)
        self._jobs_by_key: dict[Path, Job] = {}

    async def preflight(self) -> None:
        """Raise at start-up for any problem that would fail every call."""
        async with contextlib.aclosing(
            ModelPool(self.home.env, self.home.concurrency, lambda _: None)
        ) as models:
            for agent in self.agents.values():
                preflight(self.home, self._request(self.home, agent, "A task."), models)

    def submit(self, name: str, task: str, key: str | None) -> Job:
        """Start a run. A call with the same `key` and task as an earlier one joins or resumes that run."""
        key_file = self.home.state / "served" / digest(name, task, key) if key else None
        if key_file in self._jobs_by_key:
            return self._jobs_by_key[key_file]
        progress = RunProgress()
        run = asyncio.create_task(self._answer(name, task, key_file, progress))
        if key_file:
            self._jobs_by_key[key_file] = run, progress
            run.add_done_callback(lambda _: self._jobs_by_key.pop(key_file))
        return run, progress

    async def aclose(self) -> None:
        """Interrupt the runs that outlived their callers. The same key resumes each later."""
        runs = [run for run, _ in self._jobs_by_key.values()]
        for run in runs:
            run.cancel()
        await asyncio.gather(*runs, return_exceptions=True)

    async def _answer(self, name: str, task: str, key_file: Path | None, progress: RunProgress) -> Answer:
        if name not in self.agents:
            return Answer("failed", detail=unknown("agent", name, self.agents))
        try:
            async with self._slots:
                return answer_for(await self._run(name, task.strip(), key_file, progress))
        except FleetError as error:
            return Answer("failed", detail=Secrets.of(self.home).redact(str(error)))

    async def _run(self, name: str, task: str, key_file: Path | None, progress: RunProgress) -> RunReport:
        home = self._config.load()

        def watch(event: Event) -> None:
            progress.update(event)
            if key_file and event.kind == "started":
                write_atomically(key_file, progress.run_id.encode())
            self._config.watch(progress.run_id, event)

        callbacks = RunCallbacks(watch)
        if (folder := _earlier_run(key_file, home)) is None:
            return await execution.start(home, self._request(home, agent_named(home, name), task), callbacks)
        if (report := read_report(folder)).status == "done":
            return report
        return await execution.resume(home, folder, folder.header().order, None, callbacks)

    def _request(self, home: HomeConfig, agent: Agent, task: str) -> RunRequest:
        return replace(self._config.request, goal=task, parts=parts_for(home, agent.name, task))


def _earlier_run(key_file: Path | None, home: HomeConfig) -> RunFolder | None:
    """Return the run whose id is in the key's file, unless it has been pruned."""
    if key_file is None or not key_file.is_file():
        return None
    folder = RunFolder(home.state / "runs" / key_file.read_text())
    return folder if folder.journal.is_file() else None
