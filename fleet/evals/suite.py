"""The eval suite: choosing rows and cases, and running them to make a scorecard."""

import asyncio
from collections.abc import Callable, Iterable, Mapping, Sequence
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from fnmatch import fnmatchcase
from pathlib import Path

from fleet.config import LoadResult, read_home
from fleet.config.cases import Case
from fleet.config.evals import EvalSuite, read_evals, row_names
from fleet.evals.case_runner import RunMode, TrialRunnerFactory, load_error, open_case_runner
from fleet.evals.scorecard.capabilities import capabilities
from fleet.evals.scorecard.diff import Diff, cases_to_rerun, narrow_baseline
from fleet.evals.scorecard.results import CaseResult, Scorecard, ScorecardRow
from fleet.evals.scorecard.statistics import DECISIVE_TRIALS, CaseKey
from fleet.evals.trials.agent_run import asks_for_grading
from fleet.evals.trials.fingerprint import models_of
from fleet.evals.trials.recordings import remove_unused_recordings
from fleet.evals.trials.runner import TrialRunner
from fleet.loop.concurrency import run_concurrently
from fleet.parsing.fingerprint import folder_hashes
from fleet.parsing.names import fold, match, unknown
from fleet.store.approvals import digest
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json, Usage

Watch = Callable[[str, CaseResult], None]
Notify = Callable[[str], None]

ADAPTERS_AT_ONCE = 4
NO_CASES = "There is nothing to run. Add a case in a YAML file under an agent's evals/ folder."
ALL_SKIPPED = "There is nothing to run: every case is skipped. Remove a `skip`, or add a case."


@dataclass(frozen=True, slots=True)
class CaseFilter:
    """Which cases to run. Each field that is not empty narrows the choice.

    An entry of `cases` is `NAME` or `AGENT/NAME`, and may be a glob.
    """

    agents: tuple[str, ...] = ()
    tags: tuple[str, ...] = ()
    cases: tuple[str, ...] = ()

    def takes(self, row: str, case: Case) -> bool:
        if self.tags and not set(map(fold, self.tags)) & set(map(fold, case.tags)):
            return False
        return not self.cases or any(_matches(pattern, row, case) for pattern in self.cases)

    def part_of(self, baseline: Scorecard, card: Scorecard) -> Scorecard:
        """Return the part of the baseline that a scorecard made with this filter is compared with."""
        by_case = bool(self.tags or self.cases)
        return narrow_baseline(baseline, card, by_case=by_case) if self.agents or by_case else baseline


@dataclass(frozen=True, slots=True)
class Suite:
    """A home's eval cases, ready to run.

    `rows` hold all their cases, and `selection` says which of them run. `model` is the value of --model.
    """

    reading: LoadResult
    rows: tuple[EvalSuite, ...]
    selection: CaseFilter = CaseFilter()
    open_trials: TrialRunnerFactory = TrialRunner
    model: str | None = None

    def chosen(self, evals: EvalSuite) -> list[Case]:
        """Return the cases of a row that the filter selects."""
        return [case for case in evals.cases if self.selection.takes(evals.row, case)]

    def error_of(self, evals: EvalSuite) -> str | None:
        """Return the load error that makes a row red before anything runs, if it has one."""
        if errors := evals.errors:
            return str(errors[0]) + (
                f" (and {len(errors) - 1} more: run `fleet check`)" if errors[1:] else ""
            )
        return None if evals.has_adapter else load_error(self.reading, evals.agent)

    def listing(self) -> list[Json]:
        """Describe each selected case, without running it."""
        return [
            {
                "agent": evals.row,
                "name": case.name,
                "tags": list(case.tags),
                "skip": case.skip,
                "scripted": case.script is not None,
                "file": case.file.relative_to(self.reading.home.path).as_posix(),
                "line": case.line,
            }
            for evals in self.rows
            for case in self.chosen(evals)
        ]

    async def score(
        self,
        *,
        mode: RunMode,
        trials: int = 1,
        watch: Watch = lambda row, result: None,
        notify: Notify = lambda text: None,
    ) -> Scorecard:
        """Run the selected cases and adapters, calling `watch` with each result."""
        generated_at = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        jobs = [(evals, case) for evals in self.rows for case in self.chosen(evals)]
        scored = await self._run(jobs, mode, trials, watch, notify)
        slots = asyncio.Semaphore(ADAPTERS_AT_ONCE)

        async def row_of(evals: EvalSuite) -> ScorecardRow:
            if not evals.has_adapter:
                return self._row(evals, [scored[evals.row, case.name] for case in self.chosen(evals)])
            from fleet.evals.adapters import score_adapter

            async with slots:
                row = await score_adapter(evals.row, evals.folder.parent, self.reading.home)
            for result in row.cases:
                watch(row.agent, result)
            return row

        rows = await run_concurrently(map(row_of, self.rows))
        if mode == "record":
            self._remove_old_recordings(notify)
        return Scorecard(generated_at, tuple(rows))

    async def score_against(
        self,
        baseline: Scorecard | None,
        *,
        mode: RunMode,
        trials: int = 1,
        watch: Watch = lambda row, result: None,
        notify: Notify = lambda text: None,
    ) -> tuple[Scorecard, set[CaseKey]]:
        """Score the suite, and rerun the live cases that newly fail, to tell regressions from noise.

        Returns the scorecard, and the cases that passed when they were run again.
        """
        card = await self.score(mode=mode, trials=trials, watch=watch, notify=notify)
        # Only in live mode: CI will replay what was just recorded, so a pass on a second try would not help.
        flipped = cases_to_rerun(baseline, card) if baseline and mode == "live" else []
        cleared: dict[CaseKey, CaseResult] = {}
        for _ in range(trials, DECISIVE_TRIALS):
            if flipped:
                cases = f"{len(flipped)} case{'s' * (len(flipped) > 1)}"
                notify(f"Running {cases} again, to tell a regression from noise.")
                again = await self.rerun(flipped, watch=watch, notify=notify)
                cleared |= {key: result for key, result in again.items() if result.verdict == "passed"}
                flipped = [key for key, result in again.items() if result.verdict == "failed"]
        return replace(card, rows=tuple(_with_passes(row, cleared) for row in card.rows)), set(cleared)

    async def rerun(
        self,
        cases: Iterable[CaseKey],
        *,
        watch: Watch = lambda row, result: None,
        notify: Notify = lambda text: None,
    ) -> Mapping[CaseKey, CaseResult]:
        """Run these cases once more, live. An adapter's cases cannot be run singly, and are left out."""
        wanted = set(cases)
        jobs = [
            (evals, case) for evals in self.rows for case in evals.cases if (evals.row, case.name) in wanted
        ]
        return {key: result for key, (result, _) in (await self._run(jobs, "live", 1, watch, notify)).items()}

    async def _run(
        self, jobs: Sequence[tuple[EvalSuite, Case]], mode: RunMode, trials: int, watch: Watch, notify: Notify
    ) -> dict[CaseKey, tuple[CaseResult, Usage]]:
        scored, waiting = {}, iter(jobs)
        async with open_case_runner(
            self.reading, mode, trials, notify, self.open_trials, self.model
        ) as runner:

            async def worker() -> None:
                for evals, case in waiting:
                    result, _ = scored[evals.row, case.name] = await runner.score(evals, case)
                    watch(evals.row, result)
                    # Yield to the event loop so that Ctrl-C is noticed. A replayed case may never do so
                    # itself.
                    await asyncio.sleep(0)

            await run_concurrently(worker() for _ in range(min(len(jobs), self.reading.home.concurrency)))
        return scored

    def _row(self, evals: EvalSuite, scored: Sequence[tuple[CaseResult, Usage]]) -> ScorecardRow:
        home = replace(self.reading.home, agents=self.reading.written)
        agent = home.agents.get(evals.agent)
        return ScorecardRow(
            agent=evals.row,
            cases=tuple(result for result, _ in scored),
            error=self.error_of(evals),
            files=_files(agent, evals.cases, home) if agent else {},
            capabilities=capabilities(agent, home) if agent else (),
            usage=sum((usage for _, usage in scored), Usage()),
            settings=_settings(agent, evals.cases, home) if agent and evals.cases else {},
        )

    def _remove_old_recordings(self, notify: Notify) -> None:
        # Skip a row with load errors: a case in an unreadable file still needs its recording.
        for evals in self.rows:
            if not (evals.errors or evals.has_adapter):
                for path in remove_unused_recordings(
                    evals.folder, [c.name for c in evals.cases if c.script is None]
                ):
                    notify(f"Removed {path.relative_to(self.reading.home.path)}: no case uses it.")


def load_suite(
    home_path: Path,
    env: Mapping[str, str],
    model: str | None,
    selection: CaseFilter,
    *,
    compared: bool = False,
) -> Suite:
    """Load a home's suite.

    Raises `FleetError` if it has no cases, unless it is to be `compared` with a baseline that may have some.
    """
    reading = read_home(home_path, env, model)
    known = row_names(reading)
    for name in selection.agents:
        if not match(name, known):
            raise FleetError(unknown("agent", name, known))
    named = {match(name, known) or name for name in selection.agents}
    suite = Suite(reading, tuple(read_evals(reading, named or None)), selection, model=model)
    if selection.tags or selection.cases:
        _require_known(selection, suite.rows)
        suite = replace(suite, rows=tuple(each for each in suite.rows if suite.chosen(each) or each.errors))
    if not any(suite.chosen(each) or each.has_adapter or suite.error_of(each) for each in suite.rows):
        if selection.tags or selection.cases:
            raise FleetError("There is nothing to run: no case fits all that was selected.")
        if not compared:
            raise FleetError(NO_CASES)
    return suite


def require_something_ran(card: Scorecard, diff: Diff | None) -> None:
    """Raise if the scorecard would pass without having measured anything."""
    cases = [case for row in card.rows for case in row.cases]
    failed = any(row.red for row in card.rows) or (diff and diff.regressions)
    if not failed and all(case.verdict == "skipped" for case in cases):
        raise FleetError(ALL_SKIPPED if cases else NO_CASES)


def agents_involved(agent: Agent, cases: Sequence[Case], home: HomeConfig) -> list[Agent]:
    """Return the agent, and the other agents that can affect the results of these cases."""
    names = [member.name for member in home.team(agent.name)]
    if home.grader in home.agents and (agent.gates_parts or any(map(asks_for_grading, cases))):
        names.append(home.grader)
    return [home.agents[name] for name in dict.fromkeys(names)]


def _files(agent: Agent, cases: Sequence[Case], home: HomeConfig) -> dict[str, str]:
    """Return hashes of the agent's files, and those of the other agents involved as `../NAME/FILE`."""
    return {
        path if member.name == agent.name else f"../{member.name}/{path}": sha
        for member in agents_involved(agent, cases, home)
        for path, sha in folder_hashes(member.folder).items()
    }


def _settings(agent: Agent, cases: Sequence[Case], home: HomeConfig) -> dict[str, str]:
    return {**models_of(agents_involved(agent, cases, home)), "vars": digest(repr(sorted(home.vars.items())))}


def _with_passes(row: ScorecardRow, cleared: Mapping[CaseKey, CaseResult]) -> ScorecardRow:
    """Replace each flaky failure with the pass of its rerun.

    Left red in a baseline, it would hide a real break of that case later. A case with several trials keeps
    its measured pass rate.
    """
    cases = (
        replace(cleared[row.agent, case.name], detail=f"flaky, failed at first: {case.detail}")
        if (row.agent, case.name) in cleared and not case.repeated
        else case
        for case in row.cases
    )
    return replace(row, cases=tuple(cases))


def _require_known(selection: CaseFilter, rows: Sequence[EvalSuite]) -> None:
    """Raise for a tag or case that matches nothing, so that a typo cannot silently leave cases out."""
    if any(evals.errors for evals in rows):
        return
    cases = [(evals.row, case) for evals in rows for case in evals.cases]
    tags = sorted({tag for _, case in cases for tag in case.tags})
    for tag in selection.tags:
        if not match(tag, tags):
            raise FleetError(f"--tag: {unknown('tag', tag, tags)}")
    for pattern in selection.cases:
        if not any(_matches(pattern, row, case) for row, case in cases):
            raise FleetError(f"--case: {unknown('case', pattern, [case.name for _, case in cases])}")


def _matches(pattern: str, row: str, case: Case) -> bool:
    wanted = fold(pattern)
    return any(
        name == wanted or fnmatchcase(name, wanted) for name in map(fold, (case.name, f"{row}/{case.name}"))
    )
