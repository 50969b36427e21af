"""Running trials of eval cases on workers. Recordings are read and written by the starting command."""

import itertools
from functools import partial
from pathlib import Path

from fleet.config import LoadResult
from fleet.config.evals import read_evals
from fleet.distributed.dispatcher import Dispatcher, job_id
from fleet.distributed.queue import JobEnded
from fleet.evals.case_runner import set_up_case
from fleet.evals.trials.recordings import RecordedSteps, StaleRecording
from fleet.evals.trials.runner import CaseSetup, TrialRunner
from fleet.evals.trials.scoring import TrialResult
from fleet.loop.scope import ModelSource
from fleet.store.serialization import dump, load
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json

_TRIAL_NUMBERS = itertools.count(1)


class NoWorkers(Exception):
    """No worker is available. This is not a `FleetError`, which would count as only one case's error."""


class RemoteTrialRunner(TrialRunner):
    """Runs trials on workers. A worker has only agents/, so a case with files elsewhere runs locally."""

    def __init__(self, dispatcher: Dispatcher, home: HomeConfig, scratch: Path) -> None:
        super().__init__(home, scratch)
        self._dispatcher = dispatcher

    async def live(self, setup: CaseSetup, models: ModelSource) -> tuple[TrialResult, RecordedSteps | None]:
        if self._stays(setup):
            return await super().live(setup, models)
        return await self._hand_over(setup, None)

    async def replay(self, setup: CaseSetup, steps: RecordedSteps) -> TrialResult:
        if self._stays(setup):
            return await super().replay(setup, steps)
        return (await self._hand_over(setup, steps))[0]

    async def scripted(self, setup: CaseSetup) -> TrialResult:
        if self._stays(setup):
            return await super().scripted(setup)
        return (await self._hand_over(setup, None))[0]

    def _stays(self, setup: CaseSetup) -> bool:
        case, agents = setup.case, self._home.path / "agents"
        if any(
            path and not path.resolve().is_relative_to(agents.resolve()) for path in (case.files, case.rows)
        ):
            return True
        return case.checkout is not None or case.file.is_relative_to(self._home.path / "evals")

    async def _hand_over(
        self, setup: CaseSetup, steps: RecordedSteps | None
    ) -> tuple[TrialResult, RecordedSteps | None]:
        dispatcher, agent, case = self._dispatcher, setup.agent.name, setup.case.name
        job = job_id(f"scorecard-{dispatcher.session}/{agent}/{case}", next(_TRIAL_NUMBERS))

        async def run() -> Json:
            await dispatcher.start(job, f"{agent} on the case {case}", agent, {"case": case, "steps": steps})
            return await dispatcher.follow(job)

        try:
            answer = await dispatcher.watch(job, run(), partial(dispatcher.terminate, job))
        except JobEnded as ended:
            return TrialResult("errored", str(ended)), None
        except FleetError as error:
            raise NoWorkers(error) from None
        if "failed" in answer:
            raise FleetError(answer["failed"])
        made = answer["made"]
        if "stale" in made:
            raise StaleRecording(made["stale"])
        return load(TrialResult, made["mark"]), made["steps"]


class WorkerCases:
    """The worker's side of a trial. It reads each case from its own folders."""

    def __init__(self, reading: LoadResult, models: ModelSource, scratch: Path) -> None:
        self._reading, self._models = reading, models
        self._trials = TrialRunner(reading.home, scratch)
        self._cases = {(row.row, case.name): case for row in read_evals(reading) for case in row.cases}

    async def make(self, agent: str, message: Json) -> Json:
        case = self._cases[agent, message["case"]]
        if case.error:
            raise FleetError(f"A worker cannot read this case: {case.error}")
        setup, steps = set_up_case(self._reading.home, agent, case), None
        if case.script is not None:
            mark = await self._trials.scripted(setup)
        elif message["steps"] is None:
            mark, steps = await self._trials.live(setup, self._models)
        else:
            try:
                mark = await self._trials.replay(setup, message["steps"])
            except StaleRecording as why:
                return {"stale": str(why)}
        return {"mark": dump(TrialResult, mark), "steps": steps}
