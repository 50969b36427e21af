"""Putting a run's services together, and choosing how each kind of agent is called."""

import asyncio
from collections.abc import Iterator
from dataclasses import asdict, replace
from pathlib import Path

from fleet.gate.briefing import overview
from fleet.loop.remote import call_remote
from fleet.loop.scope import Approver, ModelSource, Run, Scope
from fleet.loop.specialist import run_specialist
from fleet.orchestrator.nested import orchestrate
from fleet.runtime.parking import ParkedListWriter
from fleet.runtime.report import active_seconds
from fleet.store import kinds
from fleet.store.approvals import DecisionStore
from fleet.store.budget import RUN, Ledger
from fleet.store.events import EventHandler
from fleet.store.runs import RunFolder, RunRequest
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.tools.mcp import McpClients
from fleet.types.agent import Agent, Budget
from fleet.types.home import HomeConfig
from fleet.types.outcomes import Result
from fleet.types.work import Task
from fleet.workspace import open_workspace

_SCRIPTS = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")


async def invoke(agent: Agent, task: Task, scope: Scope) -> Result:
    if agent.remote:
        return await call_remote(agent, agent.remote, task, scope)
    if agent.graph:
        from fleet.graphs.engine import run_graph

        return await run_graph(agent, task, scope)
    if agent.is_orchestrator:
        return await orchestrate(agent, task, scope)
    return await run_specialist(agent, task, scope, await overview(agent, scope))


def open_scope(
    home: HomeConfig,
    order: RunRequest,
    folder: RunFolder,
    step: Step,
    *,
    models: ModelSource,
    parker: ParkedListWriter,
    watch: EventHandler,
    approver: Approver | None = None,
) -> Scope:
    """The top of a run, knowing what its journal says was already spent and done."""
    run = Run(
        id=folder.id,
        home=home,
        folder=folder.path,
        models=models,
        invoke=invoke,
        park=parker.park,
        ledger=_ledger(home, order, step),
        decisions=DecisionStore(folder.path, order.approve),
        secrets=Secrets.of(home),
        # Twice the calls in flight, so that the model is kept busy while other attempts run their tools.
        attempt_slots=asyncio.Semaphore(2 * home.concurrency),
        watch=watch,
        servers=McpClients(home.env, Path(order.workspace)),
        approver=approver,
        max_items=order.max_items,
        attachments=order.attachments,
    )
    for part, actions in order.actions.items():
        run.actions[part] += actions
    for taken in step.values(kinds.ACTION):
        run.actions[taken.part] = taken.after(run.actions[taken.part])
    workspace = open_workspace(
        Path(order.workspace),
        store=folder.path,
        protected=home.protected,
        sandbox=home.sandbox,
        read_only=(*home.outside_files, *_server_scripts(home, order.workspace)),
        keys=run.secrets,
        project=home.project.for_run(home.env, order.test),
    )
    return Scope(run, step, workspace)


def laid_over(lower: Budget, upper: Budget) -> Budget:
    return replace(lower, **{name: value for name, value in asdict(upper).items() if value is not None})


def _server_scripts(home: HomeConfig, workspace: str) -> Iterator[Path]:
    """The programs and scripts that MCP servers' commands name, which run outside the sandbox."""
    for server in (server for agent in home.agents.values() for server in agent.servers):
        for at, word in enumerate(server.command):
            if server.folder and (word.endswith(_SCRIPTS) or (at == 0 and "/" in word)):
                yield server.folder / word.replace("{workspace}", workspace)


def _ledger(home: HomeConfig, order: RunRequest, step: Step) -> Ledger:
    budgets = {name: agent.budget for name, agent in home.agents.items()}
    ledger = Ledger({**budgets, RUN: laid_over(home.budget, order.budget)}, active_seconds(step))
    for model_call in step.records(kinds.MODEL):
        ledger.charge_time(model_call.value.payers, model_call.seconds)
        ledger.charge(model_call.value)
    for tool_call in step.records(*kinds.TOOL_CALLS):
        ledger.charge_time(tool_call.value.payers, tool_call.seconds)
    return ledger
