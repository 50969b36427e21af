"""The decision of `tests_pass`: the project's suites accept a change, refuse it or leave it to a person."""

from fleet.checks.command import describe_exit
from fleet.checks.subject import scratch_copy
from fleet.checks.suite import file_roles
from fleet.checks.suite.baseline import baseline
from fleet.checks.suite.comparison import Comparison, Findings
from fleet.checks.suite.definitions import definitions_in
from fleet.checks.suite.formats import ReportedOutcome
from fleet.checks.suite.runners import NO_TESTS, Runner, find_suites
from fleet.checks.suite.running import SuiteRun
from fleet.types.checks import CheckResult, Doubt, Proof
from fleet.types.errors import Reason, Stop
from fleet.types.text import listed, quoted, short, tail
from fleet.types.work import Patch
from fleet.workspace import PrivateCopy
from fleet.workspace.paths import folders_of

UNPROVEN = "no test fails without the change to the source and passes with it. Add one that does"
NOTHING_FIXED = "no failing test was mended, and no new one proves the change; these still fail"
FAILING_BEFORE = "as before the change, these still fail"


async def judge_change(
    command: str, copy: PrivateCopy, *, ask: bool, prove: bool, must_fix: bool
) -> CheckResult:
    """Run the project's suites on the changes in a copy, and return the result of `tests_pass`.

    With `ask`, a change that is in doubt holds and carries its `Doubt` to a person. Without, it fails.
    With `prove`, some test must fail without the change's source files. With `must_fix`, a change that
    leaves tests failing and proves nothing fails even with `ask`.
    """
    label = "tests_pass" if command == "auto" else f"tests_pass {quoted(command)}"
    if not (patch := await copy.changes()):
        return CheckResult(label, False, "no file was changed.")
    if not (suites := await _suites(command, copy, patch)):
        return CheckResult(label, False, f"{NO_TESTS}.")
    unusable = [before for _, before in suites if before and before.lacks_runner]
    _require_a_runner(unusable, len(suites))
    found: list[Findings] = []
    # Suites that work come first. If there is one, a suite that crashes with and without the change is
    # left out, since it says nothing about the change.
    for runner, before in sorted(suites, key=lambda suite: _gives_no_result(suite[1])):
        if before not in unusable:
            findings = await Comparison(runner, before, copy, patch).findings()
            if found and before and _gives_no_result(before) and _gives_no_result(findings.whole):
                unusable.append(before)
            else:
                found.append(findings)
    proof = sum((each.proof for each in found), Proof())
    faults = [fault for each in found for fault in each.faults]
    if all(each.ran_no_test for each in found):
        faults.append(f"no test ran (the command {describe_exit(found[0].whole.done)})")
    if prove and not proof.proven_by and not faults:
        faults.append(UNPROVEN)
    doubts = _doubts(found, unusable, proof, patch)
    edited = [change.path for change in patch if change.before and file_roles.is_test(change.path)]
    notes = [f"Existing test files that the change edits or deletes: {listed(edited)}."] if edited else []
    if faults or (doubts and not ask) or (must_fix and proof.fixes_nothing):
        worst = min(found, key=lambda each: (not each.faults, not each.doubts, not each.still_failing))
        shown = _output_excerpt(worst.whole if worst.faults else worst.shown)
        reasons = [f"{reason}." for reason in (*faults, *doubts)]
        return CheckResult(label, False, "\n".join([*reasons, *notes, shown]), proof)

    if ask:
        doubts |= {reason: about for each in found for reason, about in each.soft_doubts.items()}
    notes += [f"`{each.runner.command}` gives no result, and is left out." for each in unusable]
    if all(before is None for _, before in suites):
        notes.append("The project had no tests before this change.")
    detail = "\n".join([*map(_summary, found), *notes])
    if not doubts:
        return CheckResult(label, True, detail, proof)
    files = {path for each in found for path in each.test_files}
    files |= {change.path for change in patch if file_roles.instructs_agents(change.path)}
    about = dict.fromkeys(name for names in doubts.values() for name in names)
    return CheckResult(label, True, detail, proof, Doubt(tuple(doubts), tuple(about), tuple(sorted(files))))


async def _suites(command: str, copy: PrivateCopy, patch: Patch) -> list[tuple[Runner, SuiteRun | None]]:
    """Return each suite that exists before or after the change, with its run on the base if it had one."""
    folders = [each for each in folders_of(change.path for change in patch) if not file_roles.is_test(each)]
    async with scratch_copy(copy, ()) as base:
        old = find_suites(command, base, folders)
    commands = {runner.command for runner in old}
    new = [runner for runner in find_suites(command, copy, folders) if runner.command not in commands]
    # A change can call for another Python runner, as when it adds a test that only pytest finds.
    python = [
        next((each for each in found if each.kind in ("pytest", "unittest")), None) for found in (old, new)
    ]
    if python[0] and python[1]:
        new.remove(python[1])
        texts = {
            each.path: copy.read(each.after) for each in patch if each.after and file_roles.is_test(each.path)
        }
        has_tests = any(definitions_in(path, text.decode(errors="replace")) for path, text in texts.items())
        wanted = python[1].kind == "pytest" and has_tests
        if wanted and not (await baseline(python[1].command, copy)).lacks_runner:
            old[old.index(python[0])] = python[1]
    return [(each, await baseline(each.command, copy)) for each in old] + [(each, None) for each in new]


def _gives_no_result(trial: SuiteRun | None) -> bool:
    return trial is not None and trial.crashed and not trial.outcomes


def _require_a_runner(unusable: list[SuiteRun], suites: int) -> None:
    """Raise `Stop` if the test runner of every suite is missing."""
    if len(unusable) == suites:
        first = unusable[0]
        raise Stop(
            Reason.AGENT_ERROR,
            f"tests_pass cannot run `{first.runner.command}` in the sandbox "
            f"({short(first.done.output, 200)}). "
            "Install the runner in the project's environment or a system folder, or name another command.",
        )


def _doubts(
    found: list[Findings], unusable: list[SuiteRun], proof: Proof, patch: Patch
) -> dict[str, list[str]]:
    """Return each reason to doubt the change, with the tests or files that it is about."""
    doubts = {reason: about for each in found for reason, about in each.doubts.items()}
    if not proof.proven_by and (failing := [test for each in found for test in each.still_failing]):
        # A comparison can end at a fault before it has looked for proof.
        reason = FAILING_BEFORE if any(each.faults for each in found) else NOTHING_FIXED
        doubts[f"{reason}: {listed(failing)}"] = failing
    tested = [each.whole.runner for each in found if each.whole.runner.reports_each_test]
    untested = [
        each.path for each in patch if not any(runner.covers_language(each.path) for runner in tested)
    ]
    for runner in (each.runner for each in unusable):
        if paths := list(filter(runner.covers_language, untested)):
            doubts[f"`{runner.command}` gives no result, so nothing tests {listed(paths)}"] = paths
    if paths := [change.path for change in patch if file_roles.instructs_agents(change.path)]:
        doubts[f"the change edits {listed(paths)}, which instructs the agents that work here"] = paths
    return doubts


def _output_excerpt(trial: SuiteRun) -> str:
    """Return a run's command and the end of its output."""
    return f"$ {trial.runner.command} ({describe_exit(trial.done)})\n{tail(trial.done.output)}"


def _summary(found: Findings) -> str:
    trial = found.whole
    summary = f"`{trial.runner.command}` {describe_exit(trial.done)}"
    summary += f": {len(trial.with_outcome(ReportedOutcome.PASSED))} passed." if trial.outcomes else "."
    lists = {
        "Mended": found.fixed,
        "Skipped": trial.with_outcome(ReportedOutcome.SKIPPED),
        "Still failing, as before the change": trial.with_outcome(ReportedOutcome.FAILED),
    }
    return " ".join([summary, *(f"{title}: {listed(names)}." for title, names in lists.items() if names)])
