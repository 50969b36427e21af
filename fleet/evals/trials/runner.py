"""Running one trial of one case, in a temporary workspace and with a journal in memory."""

import asyncio
import contextlib
import functools
import itertools
import shutil
import time
from collections.abc import AsyncIterator
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.checks import Subject, command_checks, expected_statuses, run_checks, user_functions
from fleet.config.cases import Case
from fleet.evals.trials.agent_run import run_agent
from fleet.evals.trials.fakes import (
    CaseToolbox,
    LiveModels,
    ReplayModels,
    ReplayServers,
    ScriptedModels,
    TrialNotes,
    invoke_in_trial,
    scripted_home,
)
from fleet.evals.trials.recordings import RecordedSteps, export_steps, import_steps
from fleet.evals.trials.scoring import CallUsage, TrialResult, score_trial
from fleet.gate.copies import enter_copy, needs_copy
from fleet.loop.scope import ModelSource, Run, Scope
from fleet.parsing.fingerprint import is_junk
from fleet.runtime.assembly import build_run
from fleet.store import kinds
from fleet.store.budget import RUN, Ledger
from fleet.store.journal import Journal
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.tools.mcp import McpClients
from fleet.types.agent import Agent
from fleet.types.checks import Check
from fleet.types.errors import FleetError, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import Usage
from fleet.types.outcomes import Outcome
from fleet.types.program import PROGRAM
from fleet.types.rule_table import SCALE
from fleet.types.run_request import RunRequest
from fleet.workspace import Workspace, open_workspace
from fleet.workspace.checkouts import Checkouts
from fleet.workspace.tree import remove


@dataclass(frozen=True, slots=True)
class CaseSetup:
    """A case, the agent that runs it, and the home with the case's `vars` applied."""

    case: Case
    agent: Agent
    home: HomeConfig

    @property
    def checks(self) -> tuple[Check, ...]:
        return *self.case.expect, *self.case.prefer

    @property
    def changes_files(self) -> bool:
        return needs_copy(self.agent, self.home) or bool(command_checks(self.checks))

    @property
    def needs_folder(self) -> bool:
        """Whether the trial needs its own folder: it has files, or runs code that could leave some."""
        team = self.home.team(self.agent.name)
        checks = [*self.checks, *(each for member in team for each in member.checks)]
        own_code = any(member.own_tools or member.mcp_tools or member.graph for member in team)
        return (
            bool(self.case.files or self.case.checkout or user_functions(checks))
            or own_code
            or self.changes_files
        )


class TrialRunner:
    """Runs trials in folders under `scratch`. Those that need no folder share one that stays empty."""

    def __init__(self, home: HomeConfig, scratch: Path) -> None:
        self._home, self._scratch = home, scratch.resolve()
        self._secrets = Secrets.of(home)
        self._numbers = itertools.count(1)
        self._checkouts = functools.cache(
            lambda project, test: Checkouts(project, home, self._secrets, self._scratch, test)
        )
        self._shared = self._scratch / "shared"
        self._empty = self._workspace(self._shared, None)

    async def live(self, setup: CaseSetup, models: ModelSource) -> tuple[TrialResult, RecordedSteps | None]:
        """Run a trial on the real models. Return its result and, barring an outage, the steps to record."""
        notes, journal = TrialNotes(), Journal()
        async with self._open_folder(setup) as (folder, workspace):
            result = await self._run(setup, LiveModels(models, notes), notes, journal, folder, workspace)
            steps = None if notes.outage else export_steps(journal, folder, workspace.context.blobs)
        return result, self._secrets.redact_json(steps)

    async def replay(self, setup: CaseSetup, steps: RecordedSteps) -> TrialResult:
        """Replay a trial. Raises `StaleRecording` if it takes a step that was not recorded."""
        notes = TrialNotes()
        async with self._open_folder(setup) as (folder, workspace):
            journal = Journal(None, import_steps(steps, folder, workspace.context.blobs))
            result = await self._run(setup, ReplayModels(notes), notes, journal, folder, workspace)
        notes.require_recorded()
        return result

    async def scripted(self, setup: CaseSetup) -> TrialResult:
        """Run a trial on the case's script."""
        notes, home = TrialNotes(), scripted_home(setup.home)
        setup = CaseSetup(setup.case, home.agents[setup.agent.name], home)
        async with self._open_folder(setup) as (folder, workspace):
            models = ScriptedModels(setup.case.script or {}, notes)
            return await self._run(setup, models, notes, Journal(), folder, workspace)

    @contextlib.asynccontextmanager
    async def _open_folder(self, setup: CaseSetup) -> AsyncIterator[tuple[Path, Workspace]]:
        if not setup.needs_folder:
            yield self._shared, self._empty
            return
        folder = self._scratch / f"trial-{next(self._numbers)}"
        try:
            if checkout := setup.case.checkout:
                checkouts = self._checkouts(checkout.project, checkout.test)
                files = setup.case.files
                yield folder, await asyncio.to_thread(checkouts.open, checkout.commit, folder, files)
            else:
                yield folder, self._workspace(folder, setup.case.files)
        finally:
            remove(folder)

    def _workspace(self, folder: Path, files: Path | None) -> Workspace:
        root = folder / "workspace"
        try:
            root.mkdir(parents=True)
            if files:
                shutil.copytree(files, root, symlinks=True, ignore=_litter, dirs_exist_ok=True)
        except OSError as error:
            raise FleetError(f"The case's workspace cannot be made: {error}") from error
        return open_workspace(
            root,
            store=folder / "run",
            protected=self._home.protected,
            sandbox=self._home.sandbox,
            keys=self._secrets,
        )

    async def _run(
        self,
        setup: CaseSetup,
        models: ModelSource,
        notes: TrialNotes,
        journal: Journal,
        folder: Path,
        workspace: Workspace,
    ) -> TrialResult:
        started, step = time.monotonic(), Step(journal)
        replaying = isinstance(models, ReplayModels)
        servers = ReplayServers(notes) if replaying else McpClients(setup.home.env, workspace.root)
        run = self._services(setup, models, servers, notes, step, folder / "run")
        try:
            async with contextlib.aclosing(servers):
                result = await _run_and_score(setup, Scope(run, step, workspace), notes)
        except Stop as stop:
            result = TrialResult("errored", stop.detail)
        if notes.outage:
            result = TrialResult("errored", notes.outage)

        def shown(text: str | None) -> str | None:
            return text and self._secrets.redact(text).replace(f"{workspace.root}/", "")

        calls = tuple(
            CallUsage(each.key, each.value.agent, each.value.model, each.value.reply.usage)
            for each in step.records(kinds.MODEL)
        )
        usage = sum((call.usage for call in calls), Usage())
        seconds = time.monotonic() - started
        return replace(
            result,
            detail=shown(result.detail),
            output=shown(result.output),
            usage=usage,
            seconds=seconds,
            calls=calls,
        )

    def _services(
        self,
        setup: CaseSetup,
        models: ModelSource,
        servers: McpClients,
        notes: TrialNotes,
        step: Step,
        store: Path,
    ) -> Run:
        case, home = setup.case, setup.home
        team = home.team(setup.agent.name)
        ledger = Ledger({RUN: home.budget, **{member.name: member.budget for member in team}})
        # Charge the recorded calls, so that a trial that hit a budget hits it again in replay.
        for call in step.values(kinds.MODEL):
            ledger.charge(call)
        waits = "waiting" in expected_statuses(case.expect)
        approved = (
            case.approve
            if waits
            else (SCALE, PROGRAM, *case.approve, *(t for each in team for t in each.grants))
        )
        replaying = isinstance(models, ReplayModels)
        run = build_run(
            replace(home, state_elsewhere=store),
            RunRequest(case.input, str(store.parent / "workspace"), approve=approved),
            run_id="case",
            folder=store,
            models=models,
            ledger=ledger,
            secrets=self._secrets,
            # One attempt at a time, so that parts land in the same order when replayed, and none queues
            # for the model while its time limit runs.
            attempt_slots=1,
            servers=servers,
            toolbox=functools.partial(CaseToolbox, case=case, notes=notes, replaying=replaying),
        )
        return replace(run, invoke=functools.partial(invoke_in_trial, notes=notes, replaying=replaying))


async def _run_and_score(setup: CaseSetup, scope: Scope, notes: TrialNotes) -> TrialResult:
    if setup.changes_files:
        _, scope = await enter_copy(scope)
    agent_run = await run_agent(setup.agent, setup.case, scope)
    subject = Subject(
        setup.case.input, agent_run.output, agent_run.evidence, scope.workspace, agent_run.facts
    )
    return score_trial(setup.case, agent_run, await run_checks(setup.checks, subject), notes.stubbed)


def _keep_off_the_list(outcome: Outcome) -> None:
    """Do nothing. What a case parks is counted from its journal, and is not real work."""


def _litter(_: str, names: list[str]) -> list[str]:
    return [name for name in names if is_junk(name) and name != "node_modules"]
