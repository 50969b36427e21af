"""Building a run's services, and choosing how each kind of agent is called."""

import asyncio
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from pathlib import Path

from fleet.gate.briefing import overview
from fleet.loop.remote import call_remote
from fleet.loop.scope import Approver, AttemptExecutor, ModelSource, Run, Scope
from fleet.loop.specialist import run_specialist
from fleet.orchestrator.nested import orchestrate
from fleet.runtime.report import active_seconds
from fleet.store import kinds
from fleet.store.approvals import DecisionStore
from fleet.store.budget import RUN, Ledger
from fleet.store.events import Event, EventHandler
from fleet.store.runs import RunFolder
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.tools.mcp import McpClients
from fleet.tools.toolbox import Toolbox
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.outcomes import Outcome, Result
from fleet.types.program import SCRIPT_SUFFIXES
from fleet.types.run_request import RunRequest, merge_budgets
from fleet.types.work import Task
from fleet.workspace import Workspace, open_workspace


@dataclass(frozen=True, slots=True)
class RunCallbacks:
    """How a run talks to its caller.

    `watch` gets every event. If a person is present, `approver` decides waiting calls and `ask` answers the
    root's questions. Without them, the run stops and waits to be resumed.
    """

    watch: EventHandler = lambda event: None
    approver: Approver | None = None
    ask: Callable[[str], Awaitable[str | None]] | None = None

    def notify(self, text: str) -> None:
        self.watch(Event("notice", data={"text": text}))


NO_CALLBACKS = RunCallbacks()


async def invoke(agent: Agent, task: Task, scope: Scope) -> Result:
    """Have an agent of any kind do a task once. The gate judges the result."""
    if agent.remote:
        return await call_remote(agent, agent.remote, task, scope)
    if agent.program:
        from fleet.programs.attempt import run_program

        return await run_program(agent, agent.program, task, scope, await overview(agent, scope))
    if agent.graph:
        from fleet.graphs.engine import run_graph

        return await run_graph(agent, task, scope)
    if agent.is_orchestrator:
        return await orchestrate(agent, task, scope)
    return await run_specialist(agent, task, scope, await overview(agent, scope))


async def _park_nothing(outcome: Outcome) -> None:
    """Leave the parked list alone: an eval only counts parked work, and a worker sends it to its run."""


def build_run(
    home: HomeConfig,
    request: RunRequest,
    *,
    run_id: str,
    folder: Path,
    models: ModelSource,
    ledger: Ledger,
    callbacks: RunCallbacks = NO_CALLBACKS,
    park: Callable[[Outcome], Awaitable[None]] = _park_nothing,
    remote_executor: AttemptExecutor | None = None,
    attempt_slots: int | None = None,
    secrets: Secrets | None = None,
    decisions: DecisionStore | None = None,
    servers: McpClients | None = None,
    toolbox: Callable[[Agent, HomeConfig, Workspace], Toolbox] = Toolbox,
) -> Run:
    """Build a `Run`, for a goal, an eval trial, a calibration or a worker's attempt.

    `attempt_slots` and the arguments after it replace what would follow from the home and the request.
    """
    run = Run(
        id=run_id,
        home=home,
        request=request,
        folder=folder,
        models=models,
        invoke=invoke,
        park=park,
        ledger=ledger,
        decisions=decisions or DecisionStore(folder, request.approve),
        secrets=Secrets.of(home) if secrets is None else secrets,
        # Twice the calls in flight, so that the model is kept busy while other attempts run their tools.
        attempt_slots=asyncio.Semaphore(attempt_slots or 2 * home.concurrency),
        watch=callbacks.watch,
        servers=servers or McpClients(home.env, Path(request.workspace)),
        approver=callbacks.approver,
        remote_executor=remote_executor,
        toolbox=toolbox,
    )
    for part, actions in request.actions.items():
        run.actions[part] += actions
    return run


def open_scope(
    home: HomeConfig,
    request: RunRequest,
    folder: RunFolder,
    step: Step,
    *,
    models: ModelSource,
    callbacks: RunCallbacks = NO_CALLBACKS,
    park: Callable[[Outcome], Awaitable[None]] = _park_nothing,
    remote_executor: AttemptExecutor | None = None,
) -> Scope:
    """Return a run's top scope in the user's workspace, with the spending and actions that it journaled."""
    run = build_run(
        home,
        request,
        run_id=folder.id,
        folder=folder.path,
        models=models,
        ledger=_ledger(home, request, step),
        callbacks=callbacks,
        park=park,
        remote_executor=remote_executor,
    )
    for action in step.values(kinds.ACTION):
        run.actions[action.part] = action.after(run.actions[action.part])
    workspace = open_workspace(
        Path(request.workspace),
        store=folder.path,
        protected=home.protected,
        sandbox=home.sandbox,
        read_only=(*home.outside_files, *_server_scripts(home, request.workspace), *_program_scripts(home)),
        keys=run.secrets,
        project=home.project.for_run(home.env, request.test),
    )
    return Scope(run, step, workspace)


def _server_scripts(home: HomeConfig, workspace: str) -> Iterator[Path]:
    """Yield the programs and scripts that start MCP servers. They run outside the sandbox."""
    for server in (server for agent in home.agents.values() for server in agent.servers):
        for at, word in enumerate(server.command):
            if server.folder and (word.endswith(SCRIPT_SUFFIXES) or (at == 0 and "/" in word)):
                yield server.folder / word.replace("{workspace}", workspace)


def _program_scripts(home: HomeConfig) -> Iterator[Path]:
    """Yield the files that programs' commands name. Whoever could edit one would get that program's keys."""
    for agent in home.agents.values():
        if agent.program:
            from fleet.programs.launch import named_files

            yield from named_files(agent, agent.program).values()


def _ledger(home: HomeConfig, request: RunRequest, step: Step) -> Ledger:
    """Return the run's ledger, charged with all that its journal says was spent."""
    budgets = {name: agent.budget for name, agent in home.agents.items()}
    ledger = Ledger({**budgets, RUN: merge_budgets(home.budget, request.budget)}, active_seconds(step))
    for model_call in step.records(kinds.MODEL):
        ledger.charge_time(model_call.value.payers, model_call.seconds)
        ledger.charge(model_call.value)
    for tool_call in step.records(*kinds.TOOL_CALLS):
        ledger.charge_time(tool_call.value.payers, tool_call.seconds)
    return ledger
