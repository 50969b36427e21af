"""Testing an agent's work with the tests of a real commit, which the agent has not seen."""

from collections.abc import Sequence
from dataclasses import replace

from fleet.checks.command import describe_exit
from fleet.checks.subject import scratch_copy
from fleet.checks.suite import file_roles, rust_inline
from fleet.checks.suite.change import split_patch
from fleet.checks.suite.formats import ReportedOutcome
from fleet.checks.suite.runners import Runner, runner_for
from fleet.checks.suite.running import SuiteRun, run_on_patch
from fleet.types.errors import FleetError, Reason, Stop
from fleet.types.text import listed, tail
from fleet.types.work import FileChange, FileState, Patch
from fleet.workspace import PrivateCopy
from fleet.workspace.checkouts import CheckoutContext
from fleet.workspace.paths import folders_of, within


async def commit_patch(commit: str, copy: PrivateCopy) -> Patch:
    """Return the changes from the copy's past checkout to a commit, without those that no agent may make."""
    context = copy.context
    assert isinstance(context, CheckoutContext), "a case with hidden tests has a checkout"
    try:
        patch = await copy.exclusively(lambda: context.patch_to(commit))
    except FleetError as error:
        raise Stop(Reason.AGENT_ERROR, str(error)) from error
    return tuple(change for change in patch if not copy.refused((change,)))


async def judge_work(commit: str, command: str, tests: Sequence[str], copy: PrivateCopy) -> tuple[bool, str]:
    """Return whether the copy's source passes every test that the commit's own source passes, and why.

    The commit is tested too, so that a broken environment raises `Stop` and is not counted against the agent.
    `tests` are those that it is known to fix. The reason names tests but never quotes them.
    """
    real, work = await commit_patch(commit, copy), await copy.changes()
    async with scratch_copy(copy, real) as tree:
        runner = runner_for(command, tree)
    reference = await run_on_patch(command, copy, real)
    broken = [test for test in tests if not reference.passed(test)]
    if broken or (reference.crashed and not tests):
        raise Stop(
            Reason.AGENT_ERROR,
            f"commit {commit[:12]} itself no longer passes {listed(broken) if broken else 'its tests'} here, "
            f"so install what the project needs. `{command}` {describe_exit(reference.done)}: "
            f"{tail(reference.done.output, 400)}",
        )
    if path := file_roles.exits_at_import(work, copy) if not file_roles.exits_at_import(real, copy) else None:
        return False, f"{path} ends the process when it is loaded"
    patch = with_tests_of(real, work, runner, copy)
    run = await run_on_patch(command, copy, patch)
    missed = tests_missed(run, reference)
    if missed and set(tests).isdisjoint(missed) and not run.crashed:
        # Only other tests failed, and one of them may be flaky.
        again = await run_on_patch(command, copy, patch)
        missed = [test for test in missed if not again.passed(test)]
    if missed:
        first = sorted(missed, key=lambda test: test not in tests)
        return False, f"these pass with the commit, and not with this change: {listed(first)}"
    if run.crashed and not reference.crashed:
        return False, f"`{command}` {describe_exit(run.done)}"
    return True, f"`{command}` passes as it does with the commit"


def tests_missed(run: SuiteRun, reference: SuiteRun) -> list[str]:
    """Return the tests that pass in `reference`, and that fail, are skipped or are missing in `run`."""
    return [test for test in reference.with_outcome(ReportedOutcome.PASSED) if not run.passed(test)]


def with_tests_of(real: Patch, work: Patch, runner: Runner, copy: PrivateCopy) -> Patch:
    """Return the source changes of `work`, with the tests and runner settings of `real` laid over them."""
    tests = {change.path: change for change in split_patch(real, runner, copy).tests}
    written = {path for path, change in tests.items() if change.after}
    folders = folders_of(written)
    patch = dict(tests)
    for change in split_patch(work, runner, copy).source:
        if file_roles.is_test(change.path):
            continue
        if change.path in tests and change.path.endswith(".rs"):
            patch[change.path] = _with_inline_tests(change, tests[change.path], copy)
        # A file or a link may not stand where the tests need a folder, nor the other way round.
        elif change.path not in tests and not (
            change.after and (change.path in folders or within(change.path, written))
        ):
            patch[change.path] = change
    return tuple(patch.values())


def _with_inline_tests(source: FileChange, tests: FileChange, copy: PrivateCopy) -> FileChange:
    """Return a Rust file that has the code of one change and the inline tests of another."""
    (code, _), (_, inline) = (
        rust_inline.split(copy.read(each.after).decode("utf-8-sig", "surrogateescape") if each.after else "")
        for each in (source, tests)
    )
    if source.after is None and not inline:
        return source
    content = f"{code}\n{inline}".encode(errors="surrogateescape")
    return replace(source, after=FileState(copy.context.blobs.add(content)))
