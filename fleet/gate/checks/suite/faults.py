"""What is wrong with one run of the tests, given the run before it. Each answer is a fault or None."""

from fleet.gate.checks.command import ending, succeeded
from fleet.gate.checks.suite.results import Outcome, Trial
from fleet.gate.checks.wording import listed


def regression(before: Trial, after: Trial) -> str | None:
    if after.done.timed_out or not (after.runner.itemised or succeeded(after.done)):
        return f"the command {ending(after.done)}"
    was = _baseline(before, after)
    failing = after.having(Outcome.FAILED)
    if broken := [test for test in failing if was.get(test) is not Outcome.FAILED]:
        return f"these tests newly fail: {listed(broken)}"
    ran = [test for test, outcome in was.items() if outcome is not Outcome.SKIPPED]
    lost = [test for test in ran if after.outcomes.get(test, Outcome.SKIPPED) is Outcome.SKIPPED]
    if lost and not after.partial:
        return f"these tests ran before and are now skipped or do not run: {listed(lost)}"
    if after.runner.itemised and not failing and not after.having(Outcome.PASSED):
        return f"no test ran (the command {ending(after.done)})"
    if not failing and not succeeded(after.done):
        return f"no test failed, but the command {ending(after.done)}"
    return None


def nothing_mended(before: Trial, after: Trial) -> str | None:
    failing = after.having(Outcome.FAILED)
    if failing and not mended(before, after):
        return f"no failing test was mended; these still fail: {listed(failing)}"
    return None


def weakened(restored: Trial, whole: Trial) -> str | None:
    if tests := mended(restored, whole):
        return f"these tests pass only because tests or runner settings were changed: {listed(tests)}"
    return None


def mended(before: Trial, after: Trial) -> list[str]:
    was = _baseline(before, after)
    return [test for test in after.having(Outcome.PASSED) if was.get(test) is Outcome.FAILED]


def _baseline(before: Trial, after: Trial) -> dict[str, Outcome]:
    """The earlier outcomes. A file or class that failed to load then stands for its tests that run now."""
    was = dict(before.outcomes)
    ran = after.having(Outcome.PASSED) + after.having(Outcome.FAILED)
    for group in before.having(Outcome.FAILED):
        if group not in after.outcomes and (inside := [t for t in ran if t.startswith(f"{group}.")]):
            del was[group]
            was = dict.fromkeys(inside, Outcome.FAILED) | was
    return was
