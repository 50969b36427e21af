"""The models, MCP servers and tools that a trial uses in place of the real ones."""

import asyncio
from collections import Counter
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import NoReturn

from fleet.config.cases import Case
from fleet.config.script import Script
from fleet.evals.trials.recordings import StaleRecording
from fleet.loop.scope import ModelSource, Scope
from fleet.models import ContextOverflow
from fleet.runtime.assembly import invoke
from fleet.store import keys
from fleet.store.records import ToolOutcome
from fleet.tools.mcp import McpClients
from fleet.tools.toolbox import Invocation, Toolbox
from fleet.types.agent import Agent
from fleet.types.errors import ModelError, Reason
from fleet.types.home import HomeConfig
from fleet.types.mcp import McpServer
from fleet.types.messages import Model, ModelSpec, Reply, Request, ToolCall
from fleet.types.outcomes import Result
from fleet.types.work import Evidence, Source, Task
from fleet.workspace import Workspace

STUB_RESULT = "Done. (This is an eval case, so the call was noted and not made.)"


@dataclass(slots=True)
class TrialNotes:
    """What the fakes observed during a trial.

    `outage` is the first model error: a run may recover from one, but a trial that met one is errored.
    `unrecorded` describes a step that the recording lacks. `stubbed` lists the tool calls that were not made.
    """

    outage: str | None = None
    unrecorded: str | None = None
    stubbed: list[str] = field(default_factory=list)

    def require_recorded(self) -> None:
        if self.unrecorded:
            raise StaleRecording(f"the recording has no {self.unrecorded}")


@dataclass(frozen=True, slots=True)
class MonitoredModel:
    """Wraps a model, and writes its outages to the trial's notes."""

    model: Model
    notes: TrialNotes

    async def complete(self, request: Request) -> Reply:
        try:
            return await self.model.complete(request)
        except ContextOverflow:
            raise
        except ModelError as error:
            self.notes.outage = self.notes.outage or error.detail
            raise
        except asyncio.CancelledError:
            self.notes.outage = self.notes.outage or "The model had not replied when the time limit passed."
            raise


@dataclass(frozen=True, slots=True)
class LiveModels:
    """The real models, without fallbacks: a score or a recording must be of the model that it names."""

    models: ModelSource
    notes: TrialNotes

    def get(self, spec: ModelSpec) -> Model:
        return MonitoredModel(self.models.get(spec.without_fallbacks), self.notes)

    def window(self, spec: ModelSpec) -> int | None:
        return self.models.window(spec)


@dataclass(frozen=True, slots=True)
class ReplayModels:
    """The models of a replay. The journal answers every recorded step, so any call here is an error."""

    notes: TrialNotes

    def get(self, spec: ModelSpec) -> Model:
        return self

    def window(self, spec: ModelSpec) -> int | None:
        return None

    async def complete(self, request: Request) -> Reply:
        self.notes.unrecorded = "reply for a step that the case now takes"
        raise ModelError("This step was not recorded.")


class ReplayServers(McpClients):
    """The MCP clients of a replay, which start no server and call no remote agent."""

    def __init__(self, notes: TrialNotes) -> None:
        super().__init__({}, Path())
        self._notes = notes

    def _connection(self, server: McpServer) -> NoReturn:
        self._notes.unrecorded = f"answer from {server.name}"
        raise ModelError("This step was not recorded.")


@dataclass(frozen=True, slots=True)
class ScriptedModels:
    """Gives each agent its scripted replies in order. A spec names the agent: see `scripted_home`."""

    script: Script
    notes: TrialNotes
    speaker: str = ""
    taken: Counter[str] = field(default_factory=Counter)

    def get(self, spec: ModelSpec) -> Model:
        return MonitoredModel(replace(self, speaker=spec.name), self.notes)

    def window(self, spec: ModelSpec) -> int | None:
        return None

    async def complete(self, request: Request) -> Reply:
        turns, taken = self.script.get(self.speaker, ()), self.taken[self.speaker]
        if taken == len(turns):
            raise ModelError(f"The script has no turn {taken + 1} for {self.speaker}. Add one.")
        self.taken[self.speaker] += 1
        return turns[taken]


def scripted_home(home: HomeConfig) -> HomeConfig:
    """Return the home with each agent's model named after the agent.

    A script is never treated as a small model, so the graphs that are only for small models are removed.
    It also answers in place of a program.
    """
    looping = (replace(each, graph=None) if each.small_graph else each for each in home.agents.values())
    agents = {agent.name: _with_model(agent, ModelSpec("script", agent.name)) for agent in looping}
    return replace(home, agents=agents)


def _with_model(agent: Agent, model: ModelSpec) -> Agent:
    """Return an agent that has `model` in place of its own and of every one that its graph names."""
    return replace(agent, model=model, graph=agent.graph and agent.graph.with_model(model), program=None)


async def invoke_in_trial(
    agent: Agent, task: Task, scope: Scope, /, *, notes: TrialNotes, replaying: bool
) -> Result:
    """Invoke an agent as a run does. A replay starts no program, and one that breaks is an outage."""
    if agent.program and replaying and not (scope / keys.PROGRAM).step.done:
        notes.unrecorded = f"run of {agent.name}'s program"
        raise ModelError("This step was not recorded.")
    result = await invoke(agent, task, scope)
    if agent.program and result.halt and result.halt.reason is Reason.AGENT_ERROR:
        notes.outage = notes.outage or result.halt.detail
    return result


class CaseToolbox(Toolbox):
    """A toolbox that checks calls as a run does, but stubs the external and the unapproved ones."""

    def __init__(
        self,
        agent: Agent,
        home: HomeConfig,
        workspace: Workspace,
        *,
        case: Case,
        notes: TrialNotes,
        replaying: bool,
    ) -> None:
        super().__init__(agent, home, workspace)
        self._case, self._notes, self._replaying = case, notes, replaying

    def vet(self, call: ToolCall) -> Invocation:
        invocation = super().vet(call)
        return replace(invocation, reaches_outside=False) if self._is_stubbed(invocation) else invocation

    async def run(self, invocation: Invocation) -> ToolOutcome:
        name = invocation.name
        if self._is_stubbed(invocation):
            self._notes.stubbed.append(name)
            given = self._case.stubs.get(name)
            sources = () if given is None else (Source(name, given),)
            return ToolOutcome(
                STUB_RESULT if given is None else given, evidence=Evidence((name,), sources=sources)
            )
        # A write is run again even if it uses the network, since a recording holds no files.
        if self._replaying and invocation.reaches_outside and invocation.effect != "write":
            self._notes.unrecorded = f"result for a call to {name}"
            raise ModelError("This step was not recorded.")
        return await super().run(invocation)

    def _is_stubbed(self, invocation: Invocation) -> bool:
        unapproved = invocation.needs_approval and invocation.name not in self._case.approve
        return invocation.effect == "external" or unapproved or invocation.name in self._case.stubs
