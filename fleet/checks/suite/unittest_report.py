"""`python -m unittest` with a JUnit report. The project's own interpreter runs this, in the sandbox."""

import os
import re
import sys
import unittest
from xml.etree import ElementTree

# unittest's names for a module that did not load and for a set-up that failed, around the real name.
PLACEHOLDER = re.compile(r"^unittest\.loader\.\w+\.(.+)|^\w+ \((.+)\)$")


class RecordingResult(unittest.TextTestResult):
    """A result that also keeps the tests that passed, which unittest only counts."""

    def startTestRun(self) -> None:
        self.passed: list[unittest.TestCase] = []

    def addSuccess(self, test: unittest.TestCase) -> None:
        super().addSuccess(test)
        self.passed.append(test)


class RecordingRunner(unittest.TextTestRunner):
    """The text runner, with `RecordingResult`."""

    resultclass = RecordingResult  # type: ignore[assignment]


def main() -> int:
    report = os.environ["FLEET_TEST_REPORT"]
    sys.path[0] = os.getcwd()
    result = unittest.main(module=None, testRunner=RecordingRunner, exit=False).result
    assert isinstance(result, RecordingResult)
    suite = ElementTree.Element("testsuite")
    for tag, tests in (
        ("passed", result.passed),
        ("skipped", [test for test, _ in result.skipped + result.expectedFailures]),
        ("failure", [test for test, _ in result.failures + result.errors] + result.unexpectedSuccesses),
    ):
        for test in tests:
            # A subtest counts for the test that it is part of.
            name = PLACEHOLDER.sub(r"\1\2", getattr(test, "test_case", test).id())
            ElementTree.SubElement(ElementTree.SubElement(suite, "testcase", name=name), tag)
    ElementTree.ElementTree(suite).write(report)
    return 0 if result.wasSuccessful() else 1


if __name__ == "__main__":
    sys.exit(main())
