"""Running one test suite once, and collecting the outcome of each test."""

import re
import shlex
from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from fleet.checks.command import execute, succeeded
from fleet.checks.subject import scratch_copy
from fleet.checks.suite import formats
from fleet.checks.suite.formats import ReportedOutcome
from fleet.checks.suite.runners import UNITTEST, Runner, runner_for
from fleet.checks.suite.selection import EVERYTHING, SuiteFilter
from fleet.types.work import Command, Patch
from fleet.workspace import PrivateCopy

REPORT = ".fleet-tests.xml"
NOTHING_COLLECTED, NO_SUCH_COMMAND = 5, 127

_FLAGS = {
    # pytest expands the variable itself, so the path needs no quoting. No failure may hide other results.
    "pytest": "'--junitxml=$FLEET_TEST_REPORT' --continue-on-collection-errors --maxfail=0",
    "vitest": '--reporter=default --reporter=json --outputFile.json="$FLEET_TEST_REPORT"',
    "jest": '--json --outputFile="$FLEET_TEST_REPORT"',
    "mocha": "--reporter tap --no-bail",
    "go": "-v",
}
_PYTEST_ENDING = re.compile(r"^[= ]*\d+ (?:passed|failed)\b.* in \d+\.\d+s", re.MULTILINE)
_GROUP_ENDS = re.compile(r"\.| > ")


@dataclass(frozen=True, slots=True)
class SuiteRun:
    """The result of one run of a suite.

    A file or class that did not load appears in `outcomes` as one failed test. `not_loaded` has those of them
    whose tests cannot be identified by name. `crashed` means that the run failed and its failed tests may not
    be the whole cause. `partial` means that it called pytest twice, which keeps only its last report.
    """

    runner: Runner
    done: Command
    outcomes: Mapping[str, ReportedOutcome] = field(default_factory=dict)
    not_loaded: frozenset[str] = frozenset()
    crashed: bool = False
    partial: bool = False

    def with_outcome(self, outcome: ReportedOutcome) -> list[str]:
        return [test for test, found in self.outcomes.items() if found is outcome]

    def passed(self, test: str) -> bool:
        return self.outcomes.get(test) is ReportedOutcome.PASSED

    def failed(self, test: str) -> bool:
        return self.outcomes.get(test) is ReportedOutcome.FAILED

    def could_not_load(self, test: str) -> bool:
        """Return whether a test known from another run is missing from this one because something failed."""
        if test in self.outcomes:
            return False
        if self.not_loaded or (self.crashed and ReportedOutcome.FAILED not in self.outcomes.values()):
            return True
        return any(map(self.failed, groups_of(test)))

    @property
    def lacks_runner(self) -> bool:
        missing = self.done.exit_code == NO_SUCH_COMMAND or "No module named pytest" in self.done.output
        return self.runner.reports_each_test and not self.outcomes and missing


def groups_of(test: str) -> list[str]:
    """Return the names under which the files and classes around a test would be reported."""
    return [test[: end.start()] for end in _GROUP_ENDS.finditer(test)]


async def run_on_patch(
    command: str, copy: PrivateCopy, patch: Patch, only: SuiteFilter = EVERYTHING
) -> SuiteRun:
    """Run a suite in a throwaway copy of `copy`'s base with `patch` applied."""
    async with scratch_copy(copy, patch) as tree:
        return await run_tests(runner_for(command, tree), tree, only)


async def run_tests(
    runner: Runner, tree: PrivateCopy, only: SuiteFilter = EVERYTHING, seconds: float | None = None
) -> SuiteRun:
    """Run a suite in `tree` itself, and parse its report or its output."""
    set_up = f'export FLEET_TEST_REPORT="$PWD/{REPORT}"; rm -rf "$FLEET_TEST_REPORT"'
    done = await execute(f"{set_up}\n{_reporting_command(runner, only)}", tree, seconds)
    # The tests' own code could have left a link or a pipe here.
    file = tree.root / REPORT
    report = file.read_bytes() if file.is_file() and not file.is_symlink() else b""
    results = list(formats.jest_json(report) if runner.kind in ("jest", "vitest") else formats.junit(report))
    not_loaded = []
    if runner.kind not in ("pytest", "unittest", "jest", "vitest") or (runner.recipe and not results):
        not_loaded = formats.not_loaded(done.output)
        results += [*formats.printed(done.output), *((name, ReportedOutcome.FAILED) for name in not_loaded)]

    # Where the sandbox cannot mount the copy elsewhere, pytest names tests from the folder above it.
    above = "" if (tree.root / tree.root.name).exists() else f"{tree.root.name}."

    def relative(test: str) -> str:
        return (
            test.replace(str(tree.root), str(tree.origin)).removeprefix(f"{tree.origin}/").removeprefix(above)
        )

    outcomes: dict[str, ReportedOutcome] = {}
    for test, outcome in results:
        outcomes[relative(test)] = max(outcome, outcomes.get(relative(test), outcome))
    explained = ReportedOutcome.FAILED in outcomes.values() or (
        not outcomes and done.exit_code == NOTHING_COLLECTED
    )
    crashed = done.timed_out or not (succeeded(done) or (runner.reports_each_test and explained))
    partial = not runner.reports_each_test and len(_PYTEST_ENDING.findall(done.output)) > 1
    return SuiteRun(runner, done, outcomes, frozenset(map(relative, not_loaded)), crashed, partial)


def _reporting_command(runner: Runner, only: SuiteFilter) -> str:
    """Return the runner's command with the arguments that make it report each test, where it can."""
    command, selection = runner.command, shlex.join([*only.paths(runner), *only.names(runner)])
    if call := UNITTEST.fullmatch(command):
        script = Path(__file__).with_name("unittest_report.py").read_text("utf-8")
        return f"{call['python']}-c {shlex.quote(script)}{call['arguments']} {selection}"
    if not runner.reports_each_test:
        return f"export PYTEST_ADDOPTS=\"$PYTEST_ADDOPTS \"'--junitxml=$FLEET_TEST_REPORT'\n{command}"
    if runner.kind == "go" and only.paths(runner):
        command = command.removesuffix(" ./...")
    arguments = f"{_FLAGS.get(runner.kind, '')} {selection}".strip()
    return f"{command}{runner.separator} {arguments}" if arguments else command
