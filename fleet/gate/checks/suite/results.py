"""Running a project's tests once, and reading what became of each."""

import re
import shlex
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from enum import IntEnum
from pathlib import Path
from xml.etree import ElementTree

from fleet.contracts.work import Command
from fleet.gate.checks.command import execute
from fleet.gate.checks.suite.runners import UNITTEST, Runner
from fleet.workspace import PrivateCopy

REPORT = ".fleet-tests.xml"
NOTHING_COLLECTED, NO_SUCH_COMMAND = 5, 127

# pytest expands the variable itself, so the path needs no quoting. One failure must not hide other results.
_PYTEST_FLAGS = "'--junitxml=$FLEET_TEST_REPORT' --continue-on-collection-errors --maxfail=0"
_PYTEST_ENDING = re.compile(r"^[= ]*\d+ (?:passed|failed)\b.* in \d+\.\d+s", re.MULTILINE)
_UNITTEST_ENDING = re.compile(r"^Ran (\d{1,6}) tests? in \S+\n\n(?:.*skipped=(\d+))?", re.MULTILINE)
_LINES = (
    re.compile(r"test (?P<test>.+?)(?: \(line \d+\))? \.\.\. (?P<word>ok|FAILED|ignored)\b.*"),  # cargo
    re.compile(r"--- (?P<word>PASS|FAIL|SKIP): (?P<test>\S+) .*"),  # go
    re.compile(r"(?:not )?ok \d+ (?:- )?(?P<test>.+) # (?P<word>SKIP|TODO)\b.*"),  # TAP
    re.compile(r"(?P<word>ok|not ok) \d+ (?:- )?(?P<test>.+)"),
    re.compile(r"(?P<word>[✔✖]) (?P<test>.+) \(\d+\.\d+ms\)"),  # node --test
)


class Outcome(IntEnum):
    """In rising order of concern: of two results under one name, the worse counts."""

    PASSED = 0
    SKIPPED = 1
    FAILED = 2


_WORDS = dict.fromkeys(("ok", "PASS", "✔"), Outcome.PASSED) | dict.fromkeys(
    ("ignored", "SKIP", "TODO"), Outcome.SKIPPED
)


@dataclass(frozen=True, slots=True)
class Trial:
    """One run of the tests. It is `partial` if it called pytest twice, which keeps only its last report."""

    runner: Runner
    done: Command
    outcomes: Mapping[str, Outcome]
    partial: bool = False

    def having(self, outcome: Outcome) -> list[str]:
        return [test for test, found in self.outcomes.items() if found is outcome]

    @property
    def lacks_runner(self) -> bool:
        missing = self.done.exit_code == NO_SUCH_COMMAND or "No module named pytest" in self.done.output
        return self.runner.itemised and not self.outcomes and missing

    @property
    def found_no_tests(self) -> bool:
        return self.runner.itemised and not self.outcomes and self.done.exit_code in (0, NOTHING_COLLECTED)


async def run_tests(runner: Runner, tree: PrivateCopy) -> Trial:
    set_up = f'export FLEET_TEST_REPORT="$PWD/{REPORT}"; rm -rf "$FLEET_TEST_REPORT"'
    done = await execute(f"{set_up}\n{_reporting(runner)}", tree)
    results = list(_reported(tree.root / REPORT))
    if runner.kind in ("printed", "other"):
        results += _printed(done.output)
    outcomes: dict[str, Outcome] = {}
    for test, outcome in results:
        name = test.replace(str(tree.root), str(tree.origin))
        outcomes[name] = max(outcome, outcomes.get(name, outcome))
    partial = not runner.itemised and len(_PYTEST_ENDING.findall(done.output)) > 1
    return Trial(runner, done, outcomes, partial)


def _reporting(runner: Runner) -> str:
    """The runner's command, made to leave a JUnit report if it can."""
    if runner.kind == "pytest":
        return f"{runner.command} {_PYTEST_FLAGS}"
    if call := UNITTEST.fullmatch(runner.command):
        script = Path(__file__).with_name("unittest_report.py").read_text("utf-8")
        return f"{call['python']}-c {shlex.quote(script)}{call['arguments']}"
    return f"export PYTEST_ADDOPTS='--junitxml=$FLEET_TEST_REPORT'\n{runner.command}"


def _reported(report: Path) -> Iterator[tuple[str, Outcome]]:
    # The tests' own code could have left a link or a pipe here.
    if report.is_symlink() or not report.is_file():
        return
    try:
        cases = ElementTree.parse(report).iter("testcase")
    except (ElementTree.ParseError, OSError):
        return
    for case in cases:
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        if name == "pytest.internal":  # pytest's own crash, which is not a test to mend or to keep.
            continue
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            yield name, Outcome.FAILED
        else:
            yield name, Outcome.SKIPPED if "skipped" in tags else Outcome.PASSED


def _printed(output: str) -> Iterator[tuple[str, Outcome]]:
    for line in output.splitlines():
        found = next(filter(None, (form.fullmatch(line[:1000].strip()) for form in _LINES)), None)
        # Node names a file in place of its tests when it exits or crashes before they run.
        if found and not re.fullmatch(r"\S+\.[cm]?[jt]s", found["test"]):
            yield found["test"], _WORDS.get(found["word"], Outcome.FAILED)
    # Behind a script, unittest gives only a count; numbering its tests shows when fewer of them run.
    ran = sum(int(total) - int(skipped or 0) for total, skipped in _UNITTEST_ENDING.findall(output))
    for number in range(1, ran + 1):
        yield f"unittest's test {number}", Outcome.PASSED
