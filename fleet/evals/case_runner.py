"""Scoring one case. Each of its trials uses the case's script, a recording or the real model."""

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
    """Return the load error of an agent or any of its subagents, or None.

    An agent that has lost a subagent behaves differently, so scoring it would mislead.
    """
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
    """Open a `CaseRunner` with its own models and temporary folder."""
    home = reading.home
    with tempfile.TemporaryDirectory(prefix="fleet-cases-", ignore_cleanup_errors=True) as scratch:
        async with contextlib.aclosing(ModelPool(home.env, home.concurrency, notify)) as models:
            yield CaseRunner(reading, mode, trials, models, open_trials(home, Path(scratch)), model)


class CaseRunner:
    """Runs `count` trials of a case, and combines them into the case's result.

    A trial waits for a free slot before its clock starts, so its time limit is not spent in a queue.
    """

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
        self._http_slots = asyncio.Semaphore(reading.home.concurrency)
        self._embedded_slot = asyncio.Semaphore(1)
        self._cpu_slots = asyncio.Semaphore(2 * (os.cpu_count() or 1))

    async def score(self, evals: EvalSuite, case: Case) -> tuple[CaseResult, Usage]:
        """Return a case's result and the usage of all its trials."""
        reported_mode: Mode = "replay" if self._mode == "replay" else "live"
        if case.script is not None:
            reported_mode = "scripted"
        if case.skip:
            return CaseResult(
                name=case.name, verdict="skipped", mode=reported_mode, passes=0, detail=case.skip
            ), Usage()
        try:
            setup = self._setup(evals, case)
            if case.script is not None:
                async with self._cpu_slots:
                    results = [await self._trials.scripted(setup)]
            elif self._mode == "live":
                results = [
                    result
                    for result, _ in await run_concurrently(self.live(setup) for _ in range(self._count))
                ]
            else:
                reported_mode, results = await self._recorded(evals, setup)
        except FleetError as error:
            results = [TrialResult("errored", str(error))]
        return combine_trials(case.name, reported_mode, results), sum(
            (each.usage for each in results), Usage()
        )

    def _setup(self, evals: EvalSuite, case: Case) -> CaseSetup:
        if error := case.error or self._errors[evals.agent]:
            raise FleetError(error)
        setup = set_up_case(self._reading.home, evals.agent, case)
        require_grader(setup, self._reading)
        return setup

    async def live(self, setup: CaseSetup) -> tuple[TrialResult, RecordedSteps | None]:
        """Run one trial on the real models. Return its result and, barring an outage, the steps to record."""
        specs = [model.without_fallbacks for agent in callable_agents(setup) for model in agent.models]
        try:
            for spec in specs:
                self._models.preflight(spec)
            async with (
                self._embedded_slot if any(spec.provider == "local" for spec in specs) else self._http_slots
            ):
                return await self._trials.live(setup, self._models)
        except FleetError as error:
            return TrialResult("errored", str(error)), None

    async def _recorded(self, evals: EvalSuite, setup: CaseSetup) -> tuple[Mode, list[TrialResult]]:
        """Replay the trials that have a valid recording. Record the rest, or report them as stale."""
        path = recording_path(evals.folder, setup.case.name)
        fingerprint = self._fingerprints.of(setup, callable_agents(setup))
        numbers = [str(number) for number in range(1, self._count + 1)]
        try:
            recording = read_recording(path, fingerprint)
            results = await run_concurrently(
                self._replay(evals, setup, recording, number) for number in numbers
            )
        except StaleRecording as why:
            recording = Recording(setup.case.name, fingerprint, {})
            results = [self._stale(evals, why)] * self._count
        stale = [index for index, result in enumerate(results) if result.stale]
        if self._mode == "replay" or not stale:
            return "replay", results
        fresh = {}
        for index, (result, steps) in zip(
            stale, await run_concurrently(self.live(setup) for _ in stale), strict=True
        ):
            results[index] = result
            if steps is not None:
                fresh[numbers[index]] = steps
        if fresh:
            write_recording(path, Recording(recording.case, fingerprint, {**recording.trials, **fresh}))
        return "live", results

    async def _replay(
        self, evals: EvalSuite, setup: CaseSetup, recording: Recording, number: str
    ) -> TrialResult:
        try:
            if number not in recording.trials:
                raise StaleRecording(f"trial {number} was not recorded")
            async with self._cpu_slots:
                return await self._trials.replay(setup, recording.trials[number])
        except StaleRecording as why:
            return self._stale(evals, why)

    def _stale(self, evals: EvalSuite, why: StaleRecording) -> TrialResult:
        trials = f" --trials {self._count}" if self._count > 1 else ""
        model = f" --model {shlex.quote(self._model)}" if self._model else ""
        command = f"scorecard {shlex.quote(evals.row)} --record{trials}{model}"
        return TrialResult("errored", f"stale: {why}; run `{command}`", stale=True)


def set_up_case(home: HomeConfig, agent: str, case: Case) -> CaseSetup:
    """Pair a case with its agent, applying the case's `vars` to the home and the instructions."""
    if case.vars:
        home = replace(home, vars={**home.vars, **case.vars})
        agents = callable_agents(CaseSetup(case, home.agents[agent], home))
        home = replace(
            home, agents={**home.agents, **{each.name: rerender_instructions(each, home) for each in agents}}
        )
    return CaseSetup(case, home.agents[agent], home)


def callable_agents(setup: CaseSetup) -> list[Agent]:
    """Return the agents that a case can call: the agent, its subagents and perhaps the grader."""
    home = setup.home
    graded = home.grader in home.agents and _needs_grader(setup)
    return [*home.team(setup.agent.name), *([home.agents[home.grader]] if graded else [])]


def require_grader(setup: CaseSetup, reading: LoadResult) -> None:
    """Raise `FleetError` if the case needs the grader, and that is missing or did not load."""
    grader = setup.home.grader
    if grader not in setup.home.agents and _needs_grader(setup):
        missing = f'This case needs the grader "{grader}", which has no folder. Run `fleet check`.'
        raise FleetError(load_error(reading, grader) or missing)


def _needs_grader(setup: CaseSetup) -> bool:
    agent, home = setup.agent, setup.home
    if not (agent.gates_parts or asks_for_grading(setup.case)):
        return False
    return any(home.needs_grader(each, as_part=not each.is_orchestrator) for each in home.team(agent.name))
