"""Scoring one case: choosing, for each of its trials, between a script, a recording and the model."""

import asyncio
import contextlib
import os
import shlex
import tempfile
from collections.abc import AsyncIterator, Callable
from dataclasses import replace
from pathlib import Path
from typing import Literal

from fleet.config import LoadResult
from fleet.config.cases import Case
from fleet.config.evals import EvalSuite
from fleet.config.instructions import rerender_instructions
from fleet.evals.scorecard.results import CaseResult, Mode
from fleet.evals.trials.agent_run import asks_for_grading
from fleet.evals.trials.fingerprint import Fingerprints
from fleet.evals.trials.recordings import (
    RecordedSteps,
    Recording,
    StaleRecording,
    read_recording,
    recording_path,
    write_recording,
)
from fleet.evals.trials.runner import CaseSetup, TrialRunner
from fleet.evals.trials.scoring import TrialResult, combine_trials
from fleet.loop.concurrency import run_concurrently
from fleet.models import ModelPool
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Usage

RunMode = Literal["live", "record", "replay"]
TrialRunnerFactory = Callable[[HomeConfig, Path], TrialRunner]


def load_error(reading: LoadResult, agent: str) -> str | None:
    """Why an agent cannot be run as it is written. A parent without one of its subagents is another agent."""
    if agent not in reading.written:
        return None
    team = replace(reading.home, agents=reading.written).team(agent)
    return next((str(reading.broken[each.name][0]) for each in team if each.name in reading.broken), None)


@contextlib.asynccontextmanager
async def open_case_runner(
    reading: LoadResult,
    mode: RunMode,
    trials: int,
    notify: Callable[[str], None],
    open_trials: TrialRunnerFactory = TrialRunner,
    model: str | None = None,
) -> AsyncIterator["CaseRunner"]:
    home = reading.home
    with tempfile.TemporaryDirectory(prefix="fleet-cases-", ignore_cleanup_errors=True) as scratch:
        async with contextlib.aclosing(ModelPool(home.env, home.concurrency, notify)) as models:
            yield CaseRunner(reading, mode, trials, models, open_trials(home, Path(scratch)), model)


class CaseRunner:
    """A trial waits for its place before its clock starts, so no time limit is spent in a queue."""

    def __init__(
        self,
        reading: LoadResult,
        mode: RunMode,
        count: int,
        models: ModelPool,
        trials: TrialRunner,
        model: str | None,
    ) -> None:
        self._reading, self._mode, self._count = reading, mode, count
        self._models, self._trials, self._model = models, trials, model
        self._fingerprints = Fingerprints()
        self._errors = {name: load_error(reading, name) for name in reading.written}
        self._served = asyncio.Semaphore(reading.home.concurrency)
        self._embedded = asyncio.Semaphore(1)
        self._processors = asyncio.Semaphore(2 * (os.cpu_count() or 1))

    async def score(self, evals: EvalSuite, case: Case) -> tuple[CaseResult, Usage]:
        shown: Mode = "replay" if self._mode == "replay" else "live"
        if case.script is not None:
            shown = "scripted"
        if case.skip:
            return CaseResult(
                name=case.name, verdict="skipped", mode=shown, passes=0, detail=case.skip
            ), Usage()
        try:
            setting = self._setting(evals, case)
            if case.script is not None:
                async with self._processors:
                    marks = [await self._trials.scripted(setting)]
            elif self._mode == "live":
                marks = [
                    made
                    for made, _ in await run_concurrently(self._live(setting) for _ in range(self._count))
                ]
            else:
                shown, marks = await self._recorded(evals, setting)
        except FleetError as error:
            marks = [TrialResult("errored", str(error))]
        return combine_trials(case.name, shown, marks), sum((each.usage for each in marks), Usage())

    def _setting(self, evals: EvalSuite, case: Case) -> CaseSetup:
        if error := case.error or self._errors[evals.agent]:
            raise FleetError(error)
        home = self._reading.home
        setting = set_up_case(home, evals.agent, case)
        if home.grader not in home.agents and _needs_grader(setting):
            missing = f'This case needs the grader "{home.grader}", which has no folder. Run `fleet check`.'
            raise FleetError(self._errors.get(home.grader) or missing)
        return setting

    async def _live(self, setting: CaseSetup) -> tuple[TrialResult, RecordedSteps | None]:
        specs = [model.without_fallbacks for agent in _callable_agents(setting) for model in agent.models]
        try:
            for spec in specs:
                self._models.preflight(spec)
            async with self._embedded if any(spec.provider == "local" for spec in specs) else self._served:
                return await self._trials.live(setting, self._models)
        except FleetError as error:
            return TrialResult("errored", str(error)), None

    async def _recorded(self, evals: EvalSuite, setting: CaseSetup) -> tuple[Mode, list[TrialResult]]:
        """Replay what can be replayed. The rest is recorded, or else reported as stale."""
        path = recording_path(evals.folder, setting.case.name)
        fingerprint = self._fingerprints.of(setting, _callable_agents(setting))
        numbers = [str(number) for number in range(1, self._count + 1)]
        try:
            recording = read_recording(path, fingerprint)
            marks = await run_concurrently(
                self._replay(evals, setting, recording, number) for number in numbers
            )
        except StaleRecording as why:
            recording = Recording(setting.case.name, fingerprint, {})
            marks = [self._stale(evals, why)] * self._count
        stale = [index for index, made in enumerate(marks) if made.stale]
        if self._mode == "replay" or not stale:
            return "replay", marks
        fresh = {}
        for index, (made, steps) in zip(
            stale, await run_concurrently(self._live(setting) for _ in stale), strict=True
        ):
            marks[index] = made
            if steps is not None:
                fresh[numbers[index]] = steps
        if fresh:
            write_recording(path, Recording(recording.case, fingerprint, {**recording.trials, **fresh}))
        return "live", marks

    async def _replay(
        self, evals: EvalSuite, setting: CaseSetup, recording: Recording, number: str
    ) -> TrialResult:
        try:
            if number not in recording.trials:
                raise StaleRecording(f"trial {number} was not recorded")
            async with self._processors:
                return await self._trials.replay(setting, recording.trials[number])
        except StaleRecording as why:
            return self._stale(evals, why)

    def _stale(self, evals: EvalSuite, why: StaleRecording) -> TrialResult:
        trials = f" --trials {self._count}" if self._count > 1 else ""
        model = f" --model {shlex.quote(self._model)}" if self._model else ""
        command = f"scorecard {shlex.quote(evals.row)} --record{trials}{model}"
        return TrialResult("errored", f"stale: {why}; run `{command}`", stale=True)


def set_up_case(home: HomeConfig, agent: str, case: Case) -> CaseSetup:
    if case.vars:
        home = replace(home, vars={**home.vars, **case.vars})
        cast = _callable_agents(CaseSetup(case, home.agents[agent], home))
        home = replace(
            home, agents={**home.agents, **{each.name: rerender_instructions(each, home) for each in cast}}
        )
    return CaseSetup(case, home.agents[agent], home)


def _callable_agents(setting: CaseSetup) -> list[Agent]:
    """The agents that a case can call."""
    home = setting.home
    graded = home.grader in home.agents and _needs_grader(setting)
    return [*home.team(setting.agent.name), *([home.agents[home.grader]] if graded else [])]


def _needs_grader(setting: CaseSetup) -> bool:
    agent, home = setting.agent, setting.home
    if not (agent.gates_parts or asks_for_grading(setting.case)):
        return False
    return any(home.needs_grader(each, as_part=not each.is_orchestrator) for each in home.team(agent.name))
