"""Executing a schedule's runs. One that cannot start or go on is parked, since nobody is there to be told."""

import contextlib
import re
from dataclasses import dataclass, replace
from typing import Protocol

from fleet.config import LoadResult, read_home
from fleet.config.schedules import workspace_of
from fleet.runtime.abandoning import abandon
from fleet.runtime.assembly import RunCallbacks
from fleet.runtime.launch import Launcher
from fleet.runtime.monitoring import expect_message, export, notify
from fleet.runtime.run_report import RunReport
from fleet.runtime.thread import thread_of
from fleet.store.disk import DiskError
from fleet.store.runs import RunBusyError, RunFolder
from fleet.store.schedules import ScheduledRun
from fleet.store.secrets import Secrets
from fleet.types.errors import FleetError, LoadError
from fleet.types.outcomes import Part
from fleet.types.run_request import RunRequest
from fleet.types.schedule import Schedule


def read_leniently(launcher: Launcher) -> LoadResult:
    """Read a home that may not load, with each agent as far as it goes, so that all its keys are known."""
    env = {name: value for name, value in launcher.env.items() if name != "FLEET_MODEL"}
    loaded = read_home(launcher.home_path, env)
    return replace(loaded, home=replace(loaded.home, agents=loaded.written))


class Runner(Protocol):
    """What executes a schedule's runs. `follows` is the run whose accepted result a new one is given."""

    async def start(self, schedule: Schedule, run: ScheduledRun, follows: str | None) -> RunReport:
        """Make the run's folder, and work on it until it ends or waits."""

    async def resume(self, folder: RunFolder) -> RunReport:
        """Work on a stopped run until it ends or waits."""

    async def park(
        self, schedule: Schedule | None, run: ScheduledRun, follows: str | None, why: str
    ) -> RunReport:
        """End the run as failed, with its work parked. `schedule` is needed if the run has no folder."""


@dataclass(frozen=True, slots=True)
class AgentRunner:
    """The runner that gives the goal to the schedule's agent, as `fleet run --agent` does."""

    launcher: Launcher
    callbacks: RunCallbacks

    async def start(self, schedule: Schedule, run: ScheduledRun, follows: str | None) -> RunReport:
        try:
            workspace = workspace_of(schedule, self.launcher.home_path)
            prepared = self.launcher.new_run(schedule.goal, schedule.agent, workspace)
            request = self._scheduled(prepared.request, schedule, run, follows, Secrets.of(prepared.home))
            return await replace(prepared, request=request, run_id=run.run_id).execute(self.callbacks)
        except (DiskError, RunBusyError):
            raise
        except FleetError as error:
            return await self.park(schedule, run, follows, _cause(error))

    async def resume(self, folder: RunFolder) -> RunReport:
        try:
            # Nobody is there to pass --restart-edited, and the schedule's next run would use the edits too.
            prepared = self.launcher.resumed_run(folder.id, None, restart_edited=True)
            return await prepared.execute(self.callbacks)
        except (DiskError, RunBusyError):
            raise
        except FleetError as error:
            return await self._abandon(folder, _cause(error))

    async def park(
        self, schedule: Schedule | None, run: ScheduledRun, follows: str | None, why: str
    ) -> RunReport:
        home = self.launcher.home_path
        folder = RunFolder(home / "state" / "runs" / run.run_id)
        if schedule and not folder.exists():
            secrets = Secrets.of(read_leniently(self.launcher).home)
            goal, workspace = secrets.redact(schedule.goal), str(workspace_of(schedule, home))
            request = RunRequest(goal, workspace, (Part("a", schedule.agent, goal),))
            request = self._scheduled(request, schedule, run, follows, secrets)
            RunFolder.create(home / "state", request, {}, run_id=run.run_id)
        return await self._abandon(folder, why)

    async def _abandon(self, folder: RunFolder, why: str) -> RunReport:
        home = read_leniently(self.launcher).home
        expect_message(folder, home)
        report = await abandon(folder, home.state, Secrets.of(home).redact(why))
        await export(folder, home, self.callbacks.notify, locked=False)
        await notify(folder, home, self.callbacks.notify)
        return report

    def _scheduled(
        self, base: RunRequest, schedule: Schedule, run: ScheduledRun, follows: str | None, secrets: Secrets
    ) -> RunRequest:
        """Return a request with the schedule's options, and the last accepted result if it can be read."""
        home, thread = self.launcher.home_path, None
        if follows:
            with contextlib.suppress(FleetError):
                folder = RunFolder(home / "state" / "runs" / follows)
                thread = thread_of(folder, workspace_of(schedule, home), secrets)
            if thread is None:
                self.callbacks.notify(f"Run {follows} cannot be read, so this run is not given its result.")
        return replace(
            base,
            schedule=run.trigger,
            thread=thread,
            apply=schedule.apply or schedule.branch is not None,
            branch=schedule.branch,
            budget=schedule.budget,
            approve=schedule.approve,
        )


def _cause(error: FleetError) -> str:
    """Return an error's text, without the warnings that a home which does not load lists among its errors."""
    if isinstance(error, LoadError):
        return "\n".join(str(problem) for problem in error.problems if not problem.warning)
    # Nobody typed these flags. They are keys of the schedule's file.
    return re.sub(r"^--(approve|branch): ", r"The schedule's \1: ", str(error))
