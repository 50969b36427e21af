"""Eval cases as pytest items. A failed case fails its test, and an errored one is an error."""

import asyncio
import contextlib
import os
import sys
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pytest

from fleet.config import read_home
from fleet.config.cases import Case
from fleet.config.evals import EvalSuite, read_evals
from fleet.evals.adapters import score_adapter
from fleet.evals.case_runner import CaseRunner, RunMode, open_case_runner
from fleet.evals.scorecard.results import CaseResult, ScorecardRow
from fleet.parsing.layout import standard_name
from fleet.types.errors import FleetError


class Scorer:
    """Scores one home's cases for pytest. They share an event loop and models, so a model starts once."""

    def __init__(self, home: Path, config: pytest.Config) -> None:
        # This repeats `SOURCE` in plugin.py, which cannot be imported: a wheel has it only as `pytest_fleet`.
        self._mode: RunMode = config.getoption("fleet_source") or "live"
        self._trials: int = config.getoption("fleet_trials")
        if self._trials < 1:
            raise pytest.UsageError("--fleet-trials must be 1 or more.")
        self._model: str | None = config.getoption("fleet_model")
        try:
            self.reading = read_home(home, os.environ, self._model)
        except FleetError as error:
            raise pytest.UsageError(str(error)) from None
        self.rows = read_evals(self.reading)
        self._loop = asyncio.Runner(loop_factory=asyncio.new_event_loop)
        self._closing = contextlib.AsyncExitStack()
        self._runner: CaseRunner | None = None
        config.add_cleanup(self._close)

    def score(self, evals: EvalSuite, case: Case) -> CaseResult:
        if self._runner is None:
            opening = open_case_runner(self.reading, self._mode, self._trials, _notify, model=self._model)
            self._runner = self._loop.run(self._closing.enter_async_context(opening))
        return self._loop.run(self._runner.score(evals, case))[0]

    def run_adapter(self, evals: EvalSuite) -> ScorecardRow:
        return self._loop.run(score_adapter(evals.row, evals.folder.parent, self.reading.home))

    def _close(self) -> None:
        with self._loop:
            self._loop.run(self._closing.aclose())


_SCORERS = pytest.StashKey[dict[Path, Scorer]]()


def case_file(path: Path, home: Path, parent: pytest.Collector) -> pytest.Collector:
    """Return the pytest collector for a YAML file in an evals/ folder."""
    scorers = parent.config.stash.setdefault(_SCORERS, {})
    if home not in scorers:
        scorers[home] = Scorer(home, parent.config)
    return CaseFile.from_parent(parent, path=path, scorer=scorers[home])


class CaseFile(pytest.File):
    """Collects the cases in one YAML file."""

    def __init__(self, *, scorer: Scorer, **arguments: Any) -> None:
        super().__init__(**arguments)
        self.scorer = scorer

    def collect(self) -> Iterator[pytest.Item]:
        path, home = self.path.resolve(), self.scorer.reading.home.path
        for evals in self.scorer.rows:
            if not path.is_relative_to(evals.folder.resolve()):
                continue
            if errors := [each for each in evals.errors if (home / each.file).resolve() == path]:
                yield BrokenFile.from_parent(self, name="loads", message="\n".join(map(str, errors)))
            elif evals.has_adapter and standard_name(path) == "adapter.yaml":
                yield AdapterItem.from_parent(self, name="adapter", scorer=self.scorer, evals=evals)
            files = {file for file in {case.file for case in evals.cases} if file.resolve() == path}
            for case in evals.cases:
                if case.file in files:
                    name = case.name if case.script is None else f"{case.name}[scripted]"
                    yield CaseItem.from_parent(self, name=name, scorer=self.scorer, evals=evals, case=case)


class LocatedItem(pytest.Item):
    """A pytest item that reports its line in the YAML file."""

    line = 1

    def reportinfo(self) -> tuple[Path, int, str]:
        return self.path, self.line - 1, self.name


class BrokenFile(LocatedItem):
    """A test that fails with a file's load errors."""

    def __init__(self, *, message: str, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._message = message

    def runtest(self) -> None:
        pytest.fail(self._message, pytrace=False)


class AdapterItem(LocatedItem):
    """A test that runs an adapter, and fails if its row is red."""

    def __init__(self, *, scorer: Scorer, evals: EvalSuite, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._scorer, self._evals = scorer, evals

    def runtest(self) -> None:
        row = self._scorer.run_adapter(self._evals)
        if row.red:
            red = [f"{case.name}: {case.detail or case.verdict}" for case in row.cases if case.red]
            pytest.fail("\n".join(filter(None, [row.fault, *red])), pytrace=False)


class CaseItem(LocatedItem):
    """A test that scores one case."""

    def __init__(self, *, scorer: Scorer, evals: EvalSuite, case: Case, **arguments: Any) -> None:
        super().__init__(**arguments)
        self._scorer, self._evals, self._case = scorer, evals, case
        self.line = case.line
        self.extra_keyword_matches.update(case.tags)
        if case.skip:
            self.add_marker(pytest.mark.skip(reason=case.skip))

    def setup(self) -> None:
        # The case runs here, since pytest reports an error rather than a failure only during setup.
        self._result = self._scorer.score(self._evals, self._case)
        if self._result.verdict == "errored":
            pytest.fail(self._result.detail or "errored", pytrace=False)

    def runtest(self) -> None:
        if self._result.red:
            pytest.fail(f"{self._result.detail}\n\nOutput:\n{self._result.output}", pytrace=False)


def _notify(text: str) -> None:
    print(text, file=sys.stderr)
