"""Reading tests out of files, and results out of runners' output."""

import json

import pytest

from fleet.checks.suite import formats, rust_inline
from fleet.checks.suite.definitions import edits
from fleet.checks.suite.formats import ReportedOutcome

PYTHON = """\
import calc

class TestCalc:
    @mark.parametrize(
        "a", [1]
    )
    def test_add(self, a):
        assert calc.add(a, 1) == 2
"""
SCRIPT = "describe('calc', () => {\n  it('adds', () => {\n    expect(add(1, 1)).toBe(2)\n  })\n})\n"
ADD = "test_calc.TestCalc.test_add"


@pytest.mark.parametrize(
    ("after", "added", "changed", "only_adds"),
    [
        (PYTHON + "\ndef test_new():\n    x = 1\n", ("test_calc.test_new",), (), True),
        (PYTHON + "        assert calc.add(a, 2) == 3\n", (), (ADD,), True),
        (PYTHON.replace("\n", "\r\n"), (), (), True),
        (PYTHON.replace("[1]", "[]"), (), (ADD,), False),
        (PYTHON.replace("    @mark", "    @skip\n    @mark"), (), (ADD,), False),
        (PYTHON + "    def test_add(self): pass\n", (), (), False),
        (PYTHON.replace("calc\n", "calc\nimport fake as calc\n", 1), (), (), False),
        (PYTHON + "\n@fixture\ndef test_client(): pass\n", (), (), False),
    ],
)
def test_an_edit_to_a_python_file_is_told_from_an_addition(after, added, changed, only_adds):
    found = edits("test_calc.py", PYTHON, after)
    assert (found.added, found.changed, found.only_adds) == (added, changed, only_adds)


@pytest.mark.parametrize(("opener", "only_adds"), [("it", True), ("it.only", False)])
def test_a_new_javascript_test_is_an_addition_unless_it_shuts_out_the_others(opener, only_adds):
    after = SCRIPT.replace("  it(", f"  {opener}('new', () => {{\n    run()\n  }})\n  it(")
    assert edits("calc.test.js", SCRIPT, after).only_adds == only_adds


def test_rust_source_is_split_from_its_tests_whatever_its_literals_hold():
    tests = "#[cfg(test)]\nmod tests {\n  const A: &str = r#\"\n}\"#; const B: char = '}'; // }\n}"
    source = "fn a<'x>(b: &'x str) {}\n{}\nfn z() {}\n"
    assert rust_inline.split(source.replace("\n{}\n", f"\n{tests}\n")) == (
        source.replace("\n{}", "\n"),
        f"{tests}\n",
    )


def test_a_file_that_jest_could_not_load_is_one_failed_test():
    passed = {"ancestorTitles": ["calc"], "title": "adds", "status": "passed"}
    files = [
        {"name": "a.test.js", "status": "passed", "assertionResults": [passed]},
        {"name": "b.test.js", "status": "failed", "assertionResults": []},
    ]
    found = dict(formats.jest_json(json.dumps({"testResults": files}).encode()))
    assert found == {"a.test.js > calc > adds": ReportedOutcome.PASSED, "b.test.js": ReportedOutcome.FAILED}
