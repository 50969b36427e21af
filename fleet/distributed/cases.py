"""Trials of eval cases on workers. Recordings are read and written by the starting command."""

from functools import partial
from pathlib import Path

from fleet.config import LoadResult
from fleet.config.evals import read_evals
from fleet.distributed.dispatcher import Dispatcher
from fleet.distributed.listener import WorkerConnection
from fleet.evals.case_runner import set_up_case
from fleet.evals.trials.recordings import RecordedSteps, StaleRecording
from fleet.evals.trials.runner import CaseSetup, TrialRunner
from fleet.evals.trials.scoring import TrialResult
from fleet.loop.scope import ModelSource
from fleet.store.serialization import dump, load
from fleet.types.errors import FleetError, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import Json


class NoWorkers(Exception):
    """It ends the scorecard. As a `FleetError` it would be taken for one case's fault."""


class RemoteTrialRunner(TrialRunner):
    """A worker has only agents/, so a case whose file or fixture is elsewhere is run here."""

    def __init__(self, dispatcher: Dispatcher, home: HomeConfig, scratch: Path) -> None:
        super().__init__(home, scratch)
        self._dispatcher = dispatcher

    async def live(self, setting: CaseSetup, models: ModelSource) -> tuple[TrialResult, RecordedSteps | None]:
        if self._stays(setting):
            return await super().live(setting, models)
        return await self._hand_over(setting, None)

    async def replay(self, setting: CaseSetup, steps: RecordedSteps) -> TrialResult:
        if self._stays(setting):
            return await super().replay(setting, steps)
        return (await self._hand_over(setting, steps))[0]

    async def scripted(self, setting: CaseSetup) -> TrialResult:
        if self._stays(setting):
            return await super().scripted(setting)
        return (await self._hand_over(setting, None))[0]

    def _stays(self, setting: CaseSetup) -> bool:
        case, agents = setting.case, self._home.path / "agents"
        if case.files and not case.files.resolve().is_relative_to(agents.resolve()):
            return True
        return case.file.is_relative_to(self._home.path / "evals")

    async def _hand_over(
        self, setting: CaseSetup, steps: RecordedSteps | None
    ) -> tuple[TrialResult, RecordedSteps | None]:
        agent, case = setting.agent.name, setting.case.name
        serve = partial(_ask, {"case": case, "steps": steps})
        try:
            answer = await self._dispatcher.hand_over(agent, f"{agent}/{case}", serve)
        except Stop as stop:
            return TrialResult("errored", stop.detail), None
        except FleetError as error:
            raise NoWorkers(error) from None
        if "failed" in answer:
            raise FleetError(answer["failed"])
        made = self._secrets.redact_json(answer["made"])
        if "stale" in made:
            raise StaleRecording(made["stale"])
        return load(TrialResult, made["mark"]), made["steps"]


async def _ask(question: Json, call: WorkerConnection) -> Json:
    call.line.send(question)
    return (await call.line.receive())[0]


class WorkerCases:
    """A worker's side. It reads each case from its own folders."""

    def __init__(self, reading: LoadResult, models: ModelSource, scratch: Path) -> None:
        self._reading, self._models = reading, models
        self._trials = TrialRunner(reading.home, scratch)
        self._cases = {(row.row, case.name): case for row in read_evals(reading) for case in row.cases}

    async def make(self, agent: str, message: Json) -> Json:
        case = self._cases[agent, message["case"]]
        if case.error:
            raise FleetError(f"A worker cannot read this case: {case.error}")
        setting, steps = set_up_case(self._reading.home, agent, case), None
        if case.script is not None:
            mark = await self._trials.scripted(setting)
        elif message["steps"] is None:
            mark, steps = await self._trials.live(setting, self._models)
        else:
            try:
                mark = await self._trials.replay(setting, message["steps"])
            except StaleRecording as why:
                return {"stale": str(why)}
        return {"mark": dump(TrialResult, mark), "steps": steps}
