"""Deciding whether a commit makes a case: its tests must fail on its parent, and pass with it."""

from dataclasses import dataclass
from enum import StrEnum

from fleet.checks.built_in.hidden_tests import HiddenTests
from fleet.checks.command import describe_exit, succeeded
from fleet.checks.subject import scratch_copy
from fleet.checks.suite.change import split_patch
from fleet.checks.suite.file_roles import is_test
from fleet.checks.suite.formats import NUMBERED, ReportedOutcome
from fleet.checks.suite.hidden import commit_patch, tests_missed, with_tests_of
from fleet.checks.suite.runners import Runner, find_suites
from fleet.checks.suite.running import SuiteRun, run_on_patch
from fleet.types.text import listed, short, tail
from fleet.types.work import Patch
from fleet.workspace import PrivateCopy
from fleet.workspace.paths import folders_of

# A case names only this many of the tests that its commit fixes. Its check still runs them all.
MOST_NAMED = 20


class SkipReason(StrEnum):
    """Why a commit makes no case. The values are those of `fleet cases from-git --json`."""

    NO_PARENT = "no_parent"
    NO_TESTS = "no_tests"
    NO_SOURCE = "no_source"
    NO_MESSAGE = "no_message"
    NO_SUITE = "no_suite"
    PASSES_BEFORE = "passes_before"
    FAILS_AFTER = "fails_after"
    FLAKY = "flaky"
    TOO_SLOW = "too_slow"
    UNUSABLE = "unusable"


@dataclass(frozen=True, slots=True)
class Skipped:
    """A commit that makes no case. `detail` may say more than `reason`."""

    reason: SkipReason
    detail: str = ""


def skip_by_paths(paths: list[str]) -> Skipped | None:
    """Return why a commit that changes these files cannot make a case, if the names alone show it."""
    # Rust keeps tests beside the code.
    if not any(is_test(path) or path.endswith(".rs") for path in paths):
        return Skipped(SkipReason.NO_TESTS)
    return Skipped(SkipReason.NO_SOURCE) if all(map(is_test, paths)) else None


async def verify(commit: str, command: str, copy: PrivateCopy) -> HiddenTests | Skipped:
    """Return the check for a commit, using the first suite that proves it. `copy` holds its parent."""
    real = await commit_patch(commit, copy)
    paths = [change.path for change in real]
    async with scratch_copy(copy, real) as tree:
        runners = find_suites(command, tree, [each for each in folders_of(paths) if not is_test(each)])
    skips = []
    for runner in [each for each in runners if any(map(each.covers_language, paths))] or runners:
        if isinstance(found := await _verify_suite(commit, real, runner, copy), HiddenTests):
            return found
        skips.append(found)
    return skips[0] if skips else Skipped(SkipReason.NO_SUITE)


async def _verify_suite(commit: str, real: Patch, runner: Runner, copy: PrivateCopy) -> HiddenTests | Skipped:
    """Run the suite twice each way. The patches are what the check makes of no work and of the commit."""
    halves = split_patch(real, runner, copy)
    if not (halves.tests and halves.source):
        return Skipped(SkipReason.NO_SOURCE if halves.tests else SkipReason.NO_TESTS)
    unsolved, solved = (with_tests_of(real, work, runner, copy) for work in ((), real))

    before = await run_on_patch(runner.command, copy, unsolved)
    if before.done.timed_out:
        return Skipped(SkipReason.TOO_SLOW)
    if runner.reports_each_test and not (before.outcomes or before.crashed):
        return Skipped(SkipReason.NO_SUITE, f"`{runner.command}` ran no test")
    if succeeded(before.done) and not before.with_outcome(ReportedOutcome.FAILED):
        return Skipped(SkipReason.PASSES_BEFORE)
    after = await run_on_patch(runner.command, copy, real)
    if after.done.timed_out:
        return Skipped(SkipReason.TOO_SLOW)
    if (fixed := _fixed(before, after)) is None:
        failing = after.with_outcome(ReportedOutcome.FAILED)
        ending = f"`{runner.command}` {describe_exit(after.done)}: {short(tail(after.done.output, 300), 300)}"
        passes_some = failing and after.with_outcome(ReportedOutcome.PASSED)
        return Skipped(SkipReason.FAILS_AFTER, f"these fail: {listed(failing)}" if passes_some else ending)

    again = await run_on_patch(runner.command, copy, solved)
    if (missed := tests_missed(again, after)) or again.crashed != after.crashed:
        return Skipped(SkipReason.FLAKY, f"these did not pass twice: {listed(missed)}" if missed else "")
    fixed_again = _fixed(await run_on_patch(runner.command, copy, unsolved), after)
    tests = [test for test in fixed if test in (fixed_again or ())]
    if fixed_again is None or (fixed and not tests):
        return Skipped(SkipReason.FLAKY, "the tests did not fail twice on the parent")
    return HiddenTests(commit, runner.command, tuple(tests[:MOST_NAMED]))


def _fixed(before: SuiteRun, after: SuiteRun) -> list[str] | None:
    """Return the tests that fail in one run and pass in the next, or None if nothing was fixed.

    The list is empty for a command whose exit code alone shows the fix.
    """
    named = (test for test in after.with_outcome(ReportedOutcome.PASSED) if not test.startswith(NUMBERED))
    if tests := [test for test in named if before.failed(test) or before.could_not_load(test)]:
        return tests
    return [] if before.crashed and succeeded(after.done) else None
