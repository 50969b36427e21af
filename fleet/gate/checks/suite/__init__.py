"""The `tests_pass` check. It runs the tests on up to three trees, each against the one before:

the base; the base with only the change's source files; and the change as it would land.
"""

import dataclasses

from fleet.contracts.checks import CheckResult
from fleet.contracts.errors import Reason, Stop
from fleet.contracts.work import Patch
from fleet.gate.checks.subject import Subject, scratch
from fleet.gate.checks.suite import faults, roles
from fleet.gate.checks.suite.baseline import baseline
from fleet.gate.checks.suite.results import Outcome, Trial, run_tests
from fleet.gate.checks.suite.runners import NO_TESTS, Runner, detect
from fleet.gate.checks.wording import listed, quoted, short, tail
from fleet.workspace import PrivateCopy


class Miss(Exception):
    """Why the check does not hold, and the run that shows it."""

    def __init__(self, why: str, trial: Trial | None = None) -> None:
        super().__init__(why)
        self.trial = trial


async def tests_pass(command: str, subject: Subject) -> CheckResult:
    label = "tests_pass" if command == "auto" else f"tests_pass {quoted(command)}"
    patch = await subject.copy.changes()
    edited = [change.path for change in patch if change.before and roles.is_test(change.path)]
    note = f"\nExisting test files that the change edits or deletes: {listed(edited)}." if edited else ""
    try:
        return CheckResult(label, True, await _judge(command, subject.copy, patch) + note)
    except Miss as miss:
        shown = f"\n$ {miss.trial.runner.command}\n{tail(miss.trial.done.output)}" if miss.trial else ""
        return CheckResult(label, False, f"{miss}.{note}{shown}")


async def _judge(command: str, copy: PrivateCopy, patch: Patch) -> str:
    if not patch:
        raise Miss("no file was changed")
    if (before := await baseline(command, copy)) is None:
        return await _first_tests(copy, patch)
    runner = before.runner
    source = roles.source_only(patch, runner, list(copy.base.files))
    if before.lacks_runner:
        raise Stop(
            Reason.AGENT_ERROR,
            f"tests_pass cannot run `{runner.command}` in the sandbox ({short(before.done.output, 200)}). "
            "Install the runner in the project's environment or a system folder, or name another command.",
        )

    restored = await _trial(runner, copy, source) if source else before
    if not (before.found_no_tests and restored.found_no_tests):
        put_back = [change.path for change in patch if change not in source]
        when = f"with tests and runner settings put back ({listed(put_back)}), " if put_back else ""
        fault = faults.regression(before, restored) or faults.nothing_mended(before, restored)
        _refuse(fault, restored, when)
    if not restored.outcomes:
        _refuse_what_an_exit_code_hides(patch, source, copy)

    whole = restored if source == patch else await _trial(runner, copy, patch)
    fault = faults.regression(restored, whole) or faults.weakened(restored, whole)
    _refuse(fault, whole, "with the change as it stands, ")
    return _summary(whole, faults.mended(before, restored))


async def _first_tests(copy: PrivateCopy, patch: Patch) -> str:
    """A project that had no tests is judged by those that the change brings."""
    runner = detect(copy)
    if runner is None:
        raise Miss(NO_TESTS)
    whole = await _trial(runner, copy, patch)
    _refuse(faults.regression(dataclasses.replace(whole, outcomes={}), whole), whole)
    return f"{_summary(whole, [])} The project had no tests before this change."


def _refuse_what_an_exit_code_hides(patch: Patch, source: Patch, copy: PrivateCopy) -> None:
    if path := roles.exits_at_import(source, copy):
        raise Miss(f"{path} now exits as soon as it is loaded, so the tests' exit code shows nothing")
    if any(roles.is_test(change.path) and not change.after for change in patch):
        raise Miss("a test file was deleted, and an exit code cannot show that its tests still run")


async def _trial(runner: Runner, copy: PrivateCopy, patch: Patch) -> Trial:
    async with scratch(copy, patch) as tree:
        return await run_tests(runner, tree)


def _refuse(fault: str | None, trial: Trial, when: str = "") -> None:
    if fault:
        raise Miss(when + fault, trial)


def _summary(trial: Trial, mended: list[str]) -> str:
    if not trial.runner.itemised:
        return f"`{trial.runner.command}` exited 0."
    summary = f"`{trial.runner.command}`: {len(trial.having(Outcome.PASSED))} passed."
    if mended:
        summary += f" Mended: {listed(mended)}."
    if skipped := trial.having(Outcome.SKIPPED):
        summary += f" Skipped: {listed(skipped)}."
    if failing := trial.having(Outcome.FAILED):
        summary += f" Still failing, as before the change: {listed(failing)}."
    return summary
