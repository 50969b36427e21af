"""Parsing the outcome of each test from a runner's report or from its printed output."""

import json
import re
from collections.abc import Iterator
from enum import IntEnum
from xml.etree import ElementTree

NUMBERED = "unittest's test "
_NOT_LOADED = re.compile(
    r"^FAIL\s+(\S+) \[(?:build|setup) failed\]$|^not ok \d+ - (\S+\.[cm]?[jt]s)$|^✖ (\S+\.[cm]?[jt]s) \(",
    re.M,
)
_UNITTEST_ENDING = re.compile(r"^Ran (\d{1,6}) tests? in \S+\n\n(?:.*skipped=(\d+))?", re.MULTILINE)
_LINES = (
    re.compile(r"test (?P<test>.+?)(?: \(line \d+\))? \.\.\. (?P<word>ok|FAILED|ignored)\b.*"),  # cargo
    re.compile(r"--- (?P<word>PASS|FAIL|SKIP): (?P<test>\S+) .*"),  # go
    re.compile(r"(?:not )?ok \d+ (?:- )?(?P<test>.+) # (?P<word>SKIP|TODO)\b.*"),  # TAP
    re.compile(r"(?P<word>ok|not ok) \d+ (?:- )?(?P<test>.+)"),
    re.compile(r"(?P<word>[✔✖]) (?P<test>.+) \(\d+\.\d+ms\)"),  # node --test
    # Other JavaScript runners give no time. Node's headings and ESLint's total have the same marks.
    re.compile(r"(?P<word>[✔✖]) (?!\d+ problems?\b)(?P<test>.*[^:])"),
)
_COLOUR = re.compile(r"\x1b\[[\d;]*m")


class ReportedOutcome(IntEnum):
    """The outcome of one test, from best to worst. Of two results under one name, the worse counts."""

    PASSED = 0
    SKIPPED = 1
    FAILED = 2


_WORDS = dict.fromkeys(("ok", "PASS", "✔"), ReportedOutcome.PASSED) | dict.fromkeys(
    ("ignored", "SKIP", "TODO"), ReportedOutcome.SKIPPED
)
_STATUSES = {"passed": ReportedOutcome.PASSED, "failed": ReportedOutcome.FAILED}
Results = Iterator[tuple[str, ReportedOutcome]]


def junit(report: bytes) -> Results:
    """Parse a JUnit XML report."""
    try:
        cases = ElementTree.fromstring(report).iter("testcase")
    except ElementTree.ParseError:
        return
    for case in cases:
        name = ".".join(filter(None, (case.get("classname"), case.get("name"))))
        if name == "pytest.internal":  # pytest's own crash, which is not a test to mend or to keep.
            continue
        tags = {child.tag for child in case}
        if tags & {"failure", "error"}:
            yield name, ReportedOutcome.FAILED
        else:
            yield name, ReportedOutcome.SKIPPED if "skipped" in tags else ReportedOutcome.PASSED


def jest_json(report: bytes) -> Results:
    """Parse Jest's JSON report, which Vitest writes too. A file that did not load is one failed test."""
    try:
        for file in json.loads(report)["testResults"]:
            results = [
                (
                    " > ".join([file["name"], *filter(None, test["ancestorTitles"]), test["title"]]),
                    test["status"],
                )
                for test in file["assertionResults"]
            ]
            yield from ((name, _STATUSES.get(status, ReportedOutcome.SKIPPED)) for name, status in results)
            if file["status"] == "failed" and all(status != "failed" for _, status in results):
                yield file["name"], ReportedOutcome.FAILED
    except (ValueError, LookupError, TypeError):
        return


def not_loaded(output: str) -> list[str]:
    """Return the Go packages that did not build, and the files that crashed under `node --test`."""
    return [package or tap or spec for package, tap, spec in _NOT_LOADED.findall(output)]


def printed(output: str) -> Results:
    """Parse the output of cargo, go, TAP, `node --test` and its like, and unittest."""
    for line in _COLOUR.sub("", output).splitlines():
        found = next(filter(None, (form.fullmatch(line[:1000].strip()) for form in _LINES)), None)
        # Node names a file in place of its tests when it exits or crashes before they run.
        if found and not re.fullmatch(r"\S+\.[cm]?[jt]s", found["test"]):
            yield found["test"], _WORDS.get(found["word"], ReportedOutcome.FAILED)
    # Behind a script, unittest gives only a count; numbering its tests shows when fewer of them run.
    ran = sum(int(total) - int(skipped or 0) for total, skipped in _UNITTEST_ENDING.findall(output))
    for number in range(1, ran + 1):
        yield f"{NUMBERED}{number}", ReportedOutcome.PASSED
