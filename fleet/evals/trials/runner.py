"""One trial of one case, in a place of its own, with a journal that lives in memory."""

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
    scripted_home,
)
from fleet.evals.trials.recordings import RecordedSteps, export_steps, import_steps
from fleet.evals.trials.scoring import TrialResult, score_trial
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
from fleet.types.rule_table import SCALE
from fleet.types.run_request import RunRequest
from fleet.workspace import Workspace, open_workspace
from fleet.workspace.tree import remove


@dataclass(frozen=True, slots=True)
class CaseSetup:
    """A case with the agent that takes it, in a home that has the case's `vars`."""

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
        """Whether there are files, or code that could leave some for the next trial to find."""
        team = self.home.team(self.agent.name)
        checks = [*self.checks, *(each for member in team for each in member.checks)]
        own_code = any(member.own_tools or member.mcp_tools or member.graph for member in team)
        return bool(self.case.files or user_functions(checks)) or own_code or self.changes_files


class TrialRunner:
    """Runs trials under `scratch`. Those that need no folder share one that stays empty."""

    def __init__(self, home: HomeConfig, scratch: Path) -> None:
        self._home, self._scratch = home, scratch.resolve()
        self._secrets = Secrets.of(home)
        self._numbers = itertools.count(1)
        self._shared = self._scratch / "shared"
        self._empty = self._workspace(self._shared, None)

    async def live(self, setting: CaseSetup, models: ModelSource) -> tuple[TrialResult, RecordedSteps | None]:
        """The mark, and the steps to record. After an outage there are none."""
        notes, journal = TrialNotes(), Journal()
        async with self._place(setting) as (folder, workspace):
            made = await self._run(setting, LiveModels(models, notes), notes, journal, folder, workspace)
        return made, None if notes.outage else self._secrets.redact_json(export_steps(journal, folder))

    async def replay(self, setting: CaseSetup, steps: RecordedSteps) -> TrialResult:
        """Raises `Stale` if the trial takes a step that was not recorded."""
        notes = TrialNotes()
        async with self._place(setting) as (folder, workspace):
            journal = Journal(None, import_steps(steps, folder))
            made = await self._run(setting, ReplayModels(notes), notes, journal, folder, workspace)
        notes.require_recorded()
        return made

    async def scripted(self, setting: CaseSetup) -> TrialResult:
        notes, home = TrialNotes(), scripted_home(setting.home)
        setting = CaseSetup(setting.case, home.agents[setting.agent.name], home)
        async with self._place(setting) as (folder, workspace):
            models = ScriptedModels(setting.case.script or {}, notes)
            return await self._run(setting, models, notes, Journal(), folder, workspace)

    @contextlib.asynccontextmanager
    async def _place(self, setting: CaseSetup) -> AsyncIterator[tuple[Path, Workspace]]:
        if not setting.needs_folder:
            yield self._shared, self._empty
            return
        folder = self._scratch / f"trial-{next(self._numbers)}"
        try:
            yield folder, self._workspace(folder, setting.case.files)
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
        setting: CaseSetup,
        models: ModelSource,
        notes: TrialNotes,
        journal: Journal,
        folder: Path,
        workspace: Workspace,
    ) -> TrialResult:
        started, step = time.monotonic(), Step(journal)
        replaying = isinstance(models, ReplayModels)
        servers = ReplayServers(notes) if replaying else McpClients(setting.home.env, workspace.root)
        run = self._services(setting, models, servers, notes, step, folder / "run")
        try:
            async with contextlib.aclosing(servers):
                made = await _marked(setting, Scope(run, step, workspace), notes)
        except Stop as stop:
            made = TrialResult("errored", stop.detail)
        if notes.outage:
            made = TrialResult("errored", notes.outage)

        def shown(text: str | None) -> str | None:
            return text and self._secrets.redact(text).replace(f"{workspace.root}/", "")

        usage = sum((call.reply.usage for call in step.values(kinds.MODEL)), Usage())
        seconds = time.monotonic() - started
        return replace(
            made, detail=shown(made.detail), output=shown(made.output), usage=usage, seconds=seconds
        )

    def _services(
        self,
        setting: CaseSetup,
        models: ModelSource,
        servers: McpClients,
        notes: TrialNotes,
        step: Step,
        store: Path,
    ) -> Run:
        case, home = setting.case, setting.home
        team = home.team(setting.agent.name)
        ledger = Ledger({RUN: home.budget, **{member.name: member.budget for member in team}})
        # A recording that ended at a budget must end there again.
        for call in step.values(kinds.MODEL):
            ledger.charge(call)
        waits = "waiting" in expected_statuses(case.expect)
        approved = (
            case.approve if waits else (SCALE, *case.approve, *(t for each in team for t in each.grants))
        )
        return build_run(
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
            toolbox=functools.partial(
                CaseToolbox, case=case, notes=notes, replaying=isinstance(models, ReplayModels)
            ),
        )


async def _marked(setting: CaseSetup, scope: Scope, notes: TrialNotes) -> TrialResult:
    if setting.changes_files:
        _, scope = await enter_copy(scope)
    played = await run_agent(setting.agent, setting.case, scope)
    subject = Subject(setting.case.input, played.output, played.evidence, scope.workspace, played.facts)
    return score_trial(setting.case, played, await run_checks(setting.checks, subject), notes.stubbed)


def _keep_off_the_list(outcome: Outcome) -> None:
    """What a case parks is counted from its journal, and is nobody's work to take up."""


def _litter(_: str, names: list[str]) -> list[str]:
    return [name for name in names if is_junk(name) and name != "node_modules"]
