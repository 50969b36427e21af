"""Judging a change by one suite, by comparing its runs on up to four versions of the project.

The versions are the base, the whole change, the new tests on the old source, and the old tests on the new
source.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace

from fleet.checks.command import describe_exit
from fleet.checks.suite import file_roles
from fleet.checks.suite.change import split_patch
from fleet.checks.suite.definitions import reported_names
from fleet.checks.suite.formats import NUMBERED, ReportedOutcome
from fleet.checks.suite.runners import Runner
from fleet.checks.suite.running import SuiteRun, groups_of, run_on_patch
from fleet.checks.suite.selection import EVERYTHING, SuiteFilter
from fleet.types.checks import Proof
from fleet.types.text import listed
from fleet.types.work import Command, FileChange, Patch
from fleet.workspace import PrivateCopy

LOST = "these tests ran before and are now skipped or do not run"
WEAKENED = "these tests pass only because tests or runner settings were changed"


@dataclass(slots=True)
class Findings:
    """What one suite shows about a change.

    `faults` fail the change, and nobody can overrule them. `doubts` fail it unless a person approves it.
    `soft_doubts` are put to a person too, but do not fail the change when there is nobody to ask. Each doubt
    maps its reason to the tests or files that it is about.

    `whole` is the run on the whole change, and `shown` is the run whose output best explains a doubt. `fixed`
    and `still_failing` are the tests that failed before the change.
    """

    whole: SuiteRun
    shown: SuiteRun
    test_files: list[str]
    faults: list[str] = field(default_factory=list)
    doubts: dict[str, list[str]] = field(default_factory=dict)
    soft_doubts: dict[str, list[str]] = field(default_factory=dict)
    fixed: list[str] = field(default_factory=list)
    still_failing: list[str] = field(default_factory=list)
    proof: Proof = Proof()

    @property
    def ran_no_test(self) -> bool:
        # A script may print results in a format that Fleet does not parse. Then only its exit code counts.
        whole = self.whole
        is_known = whole.runner.reports_each_test and not (whole.runner.recipe or whole.crashed)
        return is_known and set(whole.outcomes.values()) <= {ReportedOutcome.SKIPPED}


class Comparison:
    """Runs one suite as often as it takes to judge one change.

    `before` is the suite's run on the base, or None if the change adds the suite.
    """

    def __init__(self, runner: Runner, before: SuiteRun | None, copy: PrivateCopy, patch: Patch) -> None:
        self._before = before or SuiteRun(runner, Command(runner.command, 0, ""))
        self._is_new = before is None
        self._change = split_patch(patch, self._before.runner, copy)
        self._command, self._copy = runner.command, copy
        self._flaky: list[str] = []

    async def findings(self) -> Findings:
        before, change = self._before, self._change
        whole = await self._run_twice_if_worse(change.patch)
        found = Findings(whole, whole, list(change.edits))
        found.still_failing = list(filter(before.failed, whole.with_outcome(ReportedOutcome.FAILED)))
        changed, proven = self._names(change.changed, before), list[str]()
        if broken := _newly_failing(before, whole):
            found.faults.append(f"these tests newly fail: {listed(broken)}")
        elif _fails_as_before(before, whole):
            reason = f"the command {describe_exit(whole.done)} as before, which may hide another failure"
            found.doubts[reason] = [self._command]
            changed += self._look_for_lost_tests(found)
            self._look_for_hidden_edits(found)
        elif whole.crashed:
            found.faults.append(f"the command {describe_exit(whole.done)}")
            self._look_for_lost_tests(found)
            found.still_failing += [] if change.source else before.with_outcome(ReportedOutcome.FAILED)
        else:
            changed += self._look_for_lost_tests(found)
            self._look_for_hidden_edits(found)
            proven = await self._failing_on_old_source(whole)
            found.fixed = await self._fixed_tests(whole)
            changed += await self._run_old_tests(found, bool(proven))
            # An exit code cannot tell old tests from new. So it proves a fix only if no test was changed.
            proven += [test for test in found.fixed if test != self._command or not change.tests]
        lists = (proven, whole.with_outcome(ReportedOutcome.FAILED), changed, self._flaky)
        found.proof = Proof(*(tuple(dict.fromkeys(each)) for each in lists))
        return found

    def _look_for_lost_tests(self, found: Findings) -> list[str]:
        """Record the tests that ran before and no longer do, and return those that have names."""
        whole, change = found.whole, self._change
        lost = _lost(self._before, whole)
        skipped = whole.with_outcome(ReportedOutcome.SKIPPED)
        if lost:
            # A change to source may rightly remove doctests and parameters, but not skip or end the run.
            stopped = set(lost) & set(skipped) or not whole.with_outcome(ReportedOutcome.PASSED)
            if stopped and not change.edits:
                found.faults.append(f"{LOST}: {listed(lost)}")
            else:
                found.doubts[f"{LOST}: {listed(lost)}"] = lost
        if now_skipped := list(filter(self._before.could_not_load, skipped)):
            found.soft_doubts[
                f"these tests could not load before, and are skipped now: {listed(now_skipped)}"
            ] = now_skipped
        return [test for test in lost if not test.startswith(NUMBERED)]

    def _look_for_hidden_edits(self, found: Findings) -> None:
        """Record the edits to tests and their settings that the test results cannot reveal."""
        whole, change, runner = found.whole, self._change, found.whole.runner
        old = [each for each in change.patch if each.before and each.path in change.edits]
        if runner.recipe != self._before.runner.recipe and not self._is_new:
            found.doubts[f"the change edits what `{self._command}` runs"] = [self._command]
        if not whole.outcomes:
            if path := file_roles.exits_at_import(change.source, self._copy):
                found.faults.append(
                    f"{path} now exits as soon as it is loaded, so an exit code shows nothing"
                )
            if gone := [each.path for each in old if file_roles.is_test(each.path) and not each.after]:
                found.doubts["a test file was deleted, and an exit code cannot show what ran"] = gone
            settings = [path for path in change.edits if file_roles.configures_runner(path, runner)]
            if settings and not self._is_new:
                found.doubts[f"an exit code cannot show what an edit to {listed(settings)} does"] = settings
        own = [
            name
            for path in sorted(change.test_files)
            if runner.covers_language(path)
            for name in change.edits[path].added
        ]
        if runner.kind in ("pytest", "unittest"):
            unrun = [name for name in own if not reported_names(name, whole.outcomes)]
            if unrun:
                reason = f"`{self._command}` does not run these new tests: {listed(unrun)}"
                found.soft_doubts[reason] = unrun
                if runner.kind == "unittest":
                    found.faults.append(f"{reason}. It runs only the methods of a unittest.TestCase")
        if not change.source:
            edited = [
                each.path for each in old if file_roles.is_test(each.path) or each.path in change.test_files
            ]
            touched = [path for path in edited if not change.edits[path].only_adds]
            touched += [
                test
                for test in self._names(own, whole)
                if whole.outcomes.get(test) is ReportedOutcome.SKIPPED
            ]
            if touched:
                reason = f"tests are edited or skipped, and no source changes: {listed(touched)}"
                found.soft_doubts[reason] = touched

    async def _failing_on_old_source(self, whole: SuiteRun) -> list[str]:
        """Return the new and edited tests that fail without the change's source."""
        change = self._change
        files = self._own_test_files(each for each in change.tests if each.after)
        if not change.source or not change.tests or files == []:
            return []
        touched = set(self._names(change.changed, whole))
        passing = [
            test for test in whole.with_outcome(ReportedOutcome.PASSED) if not test.startswith(NUMBERED)
        ]
        fresh = [test for test in passing if test in touched or test not in self._before.outcomes]
        # An edit to a helper or to data affects tests whose own text is the same.
        candidates = fresh if change.spares_other_tests else passing
        if passing and not candidates:
            return []
        run = await self._run(change.tests, SuiteFilter(files or (), fresh if candidates is fresh else ()))
        failing = [t for t in candidates if run.failed(t) and (t in touched or not self._before.failed(t))]
        unloaded = list(filter(run.could_not_load, fresh))
        if not passing and run.crashed:
            failing = [self._command]
        return await self._confirmed(failing, change.tests, files or ()) + unloaded

    async def _fixed_tests(self, whole: SuiteRun) -> list[str]:
        """Return the tests that failed or could not load before the change, and pass now."""
        before, added = self._before, set(self._names(self._change.added, whole))
        passing = [
            test for test in whole.with_outcome(ReportedOutcome.PASSED) if not test.startswith(NUMBERED)
        ]
        failing = list(filter(before.failed, passing))
        if not passing and before.crashed:
            failing = [self._command]
        groups = {group for test in failing for group in groups_of(test)}
        files = [path for path in self._copy.base.files if groups & {path, _dotted(path)}]
        unloaded = [test for test in passing if before.could_not_load(test) and test not in added]
        return await self._confirmed(failing, (), files) + unloaded

    async def _run_old_tests(self, found: Findings, is_proven: bool) -> list[str]:
        """Run the old tests on the new source, and return those that no longer pass.

        The run is skipped where the run on the whole change already gives the answer.
        """
        before, change = self._before, self._change
        if change.source == change.patch or self._is_new:
            return []
        only = EVERYTHING
        if is_proven and not found.fixed:
            files = self._own_test_files(each for each in change.tests if each.before)
            if change.only_adds_tests or files == []:
                return []
            edited = [test for case in change.changed for test in reported_names(case, before.outcomes)]
            only = SuiteFilter(files or (), edited if change.spares_other_tests else ())
        old = await self._run_twice_if_worse(change.source, only) if change.source else before
        put_back = list(change.edits)
        when = f"with tests and runner settings put back ({listed(put_back)}), "
        stale = _newly_failing(before, old)
        lost = [] if only or stale else [test for test in _lost(before, old) if found.whole.passed(test)]
        weakened = [t for t in found.fixed if not (old.passed(t) or (t == self._command and not old.crashed))]
        doubts = {
            f"{when}these tests newly fail: {listed(stale)}": stale,
            f"{when}{LOST}: {listed(lost)}": lost,
            f"{WEAKENED}: {listed(weakened)}": weakened,
        }
        # A partial run can fail just for being partial, for example on a coverage threshold.
        if (
            old.crashed
            and not (only and old.outcomes)
            and not (before.crashed and before.runner.reports_each_test)
        ):
            doubts[f"{when}the command {describe_exit(old.done)}"] = put_back
        if doubts := {reason: about for reason, about in doubts.items() if about}:
            found.doubts |= doubts
        if doubts or ReportedOutcome.FAILED in old.outcomes.values():
            found.shown = old
        found.fixed = [test for test in found.fixed if test not in weakened]
        found.still_failing += [
            test for test in old.with_outcome(ReportedOutcome.FAILED) if before.failed(test)
        ]
        named = [test for test in (*stale, *lost, *weakened) if not test.startswith(NUMBERED)]
        return [test for test in named if test in before.outcomes or found.whole.passed(test)]

    async def _run_twice_if_worse(self, patch: Patch, only: SuiteFilter = EVERYTHING) -> SuiteRun:
        """Run the suite. A failure that the base does not have counts only if a second run has it too."""
        first = await self._run(patch, only)
        failing = _newly_failing(self._before, first)
        if first.done.timed_out or not (first.crashed or failing):
            return first
        alone = SuiteFilter(only.files, failing)
        # A test that passes alone may be one that another test breaks, so only a failure settles it.
        can_run_alone = not first.crashed and alone.names(first.runner)
        if can_run_alone and any(map((await self._run(patch, alone)).failed, failing)):
            return first
        second = await self._run(patch, only)
        pairs = ((first, second), (second, first))
        flaky = [
            test
            for one, other in pairs
            for test in one.with_outcome(ReportedOutcome.FAILED)
            if other.passed(test)
        ]
        self._flaky += flaky or ([self._command] if first.crashed != second.crashed else [])
        kept = first if second.crashed else second
        return replace(kept, outcomes={**kept.outcomes, **dict.fromkeys(flaky, ReportedOutcome.PASSED)})

    async def _confirmed(self, failing: list[str], patch: Patch, files: Sequence[str]) -> list[str]:
        """Return those of the failing tests that fail on a second run too."""
        failing = [test for test in failing if test not in self._flaky]
        if not failing:
            return []
        again = await self._run(patch, SuiteFilter(files, [] if self._command in failing else failing))
        self._flaky += [t for t in failing if again.passed(t) or (t == self._command and not again.crashed)]
        return [test for test in failing if test not in self._flaky]

    async def _run(self, patch: Patch, only: SuiteFilter) -> SuiteRun:
        return await run_on_patch(self._command, self._copy, patch, only)

    def _own_test_files(self, patch: Iterable[FileChange]) -> list[str] | None:
        """Return this suite's files in the patch, or None if the change can affect any of its tests."""
        if not self._change.is_confined:
            return None
        return [each.path for each in patch if self._before.runner.covers_language(each.path)]

    @staticmethod
    def _names(cases: Iterable[str], run: SuiteRun) -> list[str]:
        """Return the runner's names for these test definitions. One that it does not report keeps its own."""
        return [test for case in cases for test in reported_names(case, run.outcomes) or [case]]


def _newly_failing(before: SuiteRun, after: SuiteRun) -> list[str]:
    """Return the tests that fail now and did not before, which includes those that could not load before."""
    return [test for test in after.with_outcome(ReportedOutcome.FAILED) if not before.failed(test)]


def _fails_as_before(before: SuiteRun, after: SuiteRun) -> bool:
    """Return whether a script still fails with the same exit code, having passed and failed named tests."""
    if after.runner.reports_each_test or after.done.timed_out or not (before.crashed and after.crashed):
        return False
    ran = after.with_outcome(ReportedOutcome.PASSED) and after.with_outcome(ReportedOutcome.FAILED)
    return bool(ran) and before.done.exit_code == after.done.exit_code


def _lost(before: SuiteRun, after: SuiteRun) -> list[str]:
    """Return the tests that ran before, and are now skipped or missing."""
    if after.partial:
        return []
    running = {test for test, outcome in after.outcomes.items() if outcome is not ReportedOutcome.SKIPPED}
    running |= {group for test in running for group in groups_of(test) if before.failed(group)}
    ran = (test for test, outcome in before.outcomes.items() if outcome is not ReportedOutcome.SKIPPED)
    return [test for test in ran if test not in running and test not in before.not_loaded]


def _dotted(path: str) -> str:
    """Return a Python file's path as a module name, which is how its runners report it."""
    return path.removesuffix(".py").replace("/", ".") if path.endswith(".py") else path
