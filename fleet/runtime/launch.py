"""Turning what a caller asks for into a run that is ready to execute.

Whatever starts runs, a command or the Python API, makes a `Launcher`, prepares a run and executes it.
"""

from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from fleet.config import load_home, load_reachable
from fleet.loop.scope import AttemptExecutor
from fleet.runtime import execution
from fleet.runtime.assembly import RunCallbacks
from fleet.runtime.branch import branch_to_follow
from fleet.runtime.handovers import open_handovers
from fleet.runtime.preflight import agent_named
from fleet.runtime.retrying import retry_runs
from fleet.runtime.run_report import RunReport
from fleet.runtime.thread import follow_up_notices, thread_after
from fleet.store.journal import Journal
from fleet.store.records import Handover
from fleet.store.runs import RunFolder
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.outcomes import Part
from fleet.types.run_request import RunRequest


@dataclass(frozen=True, slots=True)
class PreparedRun:
    """A request with its loaded home. Nothing is written or spent until `execute` is called.

    `resumes` is the folder of the run to continue, or None for a new run. The three fields after it are
    passed on to `execution.resume`. `run_id` is a new run's id, if that was chosen beforehand.
    """

    home: HomeConfig
    request: RunRequest
    resumes: RunFolder | None = None
    answer: str | None = None
    restart_edited: bool = False
    as_retry: bool = False
    run_id: str | None = None

    def open_handovers(self) -> list[Handover]:
        """Return the attempts that the run to continue has out on workers."""
        return open_handovers(Step(Journal.read(self.resumes.journal))) if self.resumes else []

    async def execute(
        self, callbacks: RunCallbacks, remote_executor: AttemptExecutor | None = None
    ) -> RunReport:
        """Work on the run until it ends or waits for a person, and return its report."""
        if self.resumes is None:
            if self.request.thread and not self.request.retries:
                for notice in follow_up_notices(self.request.thread, self.request.branch):
                    callbacks.notify(notice)
            return await execution.start(self.home, self.request, callbacks, remote_executor, self.run_id)
        return await execution.resume(
            self.home,
            self.resumes,
            self.request,
            self.answer,
            callbacks,
            restart_edited=self.restart_edited,
            as_retry=self.as_retry,
            remote_executor=remote_executor,
        )


@dataclass(frozen=True, slots=True)
class Launcher:
    """Prepares runs in one home, which it reads afresh each time.

    `model` replaces the default model. `options` holds the caller's run options, by keyword. A new or resumed
    run loads only the folders that it can reach, unless `whole_home` is set.
    """

    home_path: Path
    env: Mapping[str, str]
    model: str | None = None
    options: Mapping[str, Any] = field(default_factory=dict)
    whole_home: bool = False

    def load_home(self, model: str | None = None) -> HomeConfig:
        return load_home(self.home_path, self.env, model or self.model)

    def base_request(self, home: HomeConfig, workspace: Path) -> RunRequest:
        """Return a new run's request, with its model and options but no goal yet."""
        return self._amend(RunRequest("", str(workspace.resolve()), model=home.env.get("FLEET_MODEL")))

    def new_run(
        self, goal: str, agent: str | None, workspace: Path, continue_from: str | None = None
    ) -> PreparedRun:
        """Prepare a run of a goal, which goes to the root unless an `agent` is named.

        `continue_from` names the run that it follows up on. It goes on with that run's branch, unless the
        options say where its changes go.
        """
        home, goal = self._load_for_run(None, [] if agent is None else [agent]), goal.strip()
        parts = parts_for(home, agent, goal)
        request = replace(self.base_request(home, workspace), goal=goal, parts=parts)
        if request.review_plan and (parts or (home.root in home.agents and home.agents[home.root].graph)):
            why = "--agent sends the goal straight to one agent" if parts else "the root is a graph"
            raise FleetError(f"--review-plan: there will be no plan to review, since {why}.")
        if continue_from is not None:
            followed = RunFolder.find(home.state, continue_from)
            thread, branch = thread_after(followed, home.state, workspace, Secrets.of(home)), request.branch
            if self.options.get("branch") is None and request.apply:
                branch = branch_to_follow(followed.header().order, thread, workspace)
            request = replace(request, branch=branch, thread=thread)
        return PreparedRun(home, request)

    def resumed_run(self, run_id: str | None, answer: str | None, *, restart_edited: bool) -> PreparedRun:
        """Prepare to continue a run, by default the latest."""
        folder = RunFolder.find(self.home_path / "state", run_id)
        header = folder.header()
        request = self._amend(header.order)
        home = self._load_for_run(request.model, [part.agent for part in request.parts if part.agent])
        if not header.files.keys() <= home.agents.keys():
            # An edit has put one of the run's agents out of reach, and its files must still be compared.
            home = self.load_home(request.model)
        return PreparedRun(home, request, folder, answer, restart_edited)

    def retries(
        self, item_ids: Collection[str], workspace: Path | None, hint: str | None = None
    ) -> Iterator[PreparedRun]:
        """Prepare the runs that retry these parked items. Execute each before asking for the next."""
        home = self.load_home()
        for run in retry_runs(home, item_ids, workspace, hint):
            model = home.env.get("FLEET_MODEL") or run.request.model
            request = self._amend(replace(run.request, model=model))
            prepared = PreparedRun(self.load_home(request.model), request)
            if run.unfinished:
                prepared = replace(prepared, resumes=run.unfinished, restart_edited=True, as_retry=True)
            yield prepared

    def _load_for_run(self, model: str | None, agents: Collection[str]) -> HomeConfig:
        if self.whole_home:
            return self.load_home(model)
        return load_reachable(self.home_path, self.env, model or self.model, agents)

    def _amend(self, request: RunRequest) -> RunRequest:
        return replace(request.amended(self.options), model=self.model or request.model)


def parts_for(home: HomeConfig, agent: str | None, goal: str) -> tuple[Part, ...]:
    """Return the one part that sends a goal straight to an agent, or none if the root is to plan it."""
    chosen = None if agent is None else agent_named(home, agent)
    if chosen is None or (chosen.name == home.root and chosen.is_orchestrator):
        return ()
    return (Part("a", chosen.name, goal),)
