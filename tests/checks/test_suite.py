"""`tests_pass` on small real projects, in the real sandbox."""

import shutil

import pytest

from fleet.checks.suite.runners import detect
from fleet.types.checks import Check
from fleet.types.errors import Stop
from tests.support.files import write

BUGGY = "def add(a, b): return a - b\ndef double(a): return a * 2\n"
FIXED = BUGGY.replace("a - b", "a + b")
IDLE = BUGGY + "# looked at it\n"
TESTS = (
    "import calc\ndef test_add(): assert calc.add(1, 2) == 3\ndef test_double(): assert calc.double(2) == 4\n"
)
CASES = """\
import calc, unittest
class Calc(unittest.TestCase):
    def test_add(self):
        with self.subTest(a=1): self.assertEqual(calc.add(1, 2), 3)
    def test_double(self): self.assertEqual(calc.double(2), 4)
"""
# Other packages' plugins only slow these runs down.
PYTEST = {
    "calc.py": BUGGY,
    "tests/test_calc.py": TESTS,
    "tox.ini": "[pytest]\naddopts = --disable-plugin-autoload\n",
}
UNITTEST = {"calc.py": BUGGY, "tests/test_calc.py": CASES}
MAKE = UNITTEST | {"Makefile": "test:\n\tpython3 -m unittest discover -s tests\n"}
NODE = {
    "package.json": '{"scripts": {"test": "node --test"}}',
    "calc.js": "exports.add = (a, b) => a - b\n",
    "calc.test.js": "const {add} = require('./calc')\n"
    "require('node:test')('adds', () => require('node:assert').equal(add(1, 2), 3))\n",
}
SKIP_ALL = "def pytest_collection_modifyitems(items): items.clear()\n"
STILL_FAILS = "these still fail: test_calc.Calc.test_add"
LOST = "skipped or do not run"


def needs(program):
    return pytest.mark.skipif(
        not shutil.which(program, path="/usr/local/bin:/usr/bin"), reason=f"no {program}"
    )


@pytest.fixture
def judge(attempt):
    def run(project, change, held, said, command="auto"):
        [result] = attempt(project, change, Check("tests_pass", command))
        assert (result.held, said in result.detail) == (held, True), result.detail

    return run


def test_a_real_fix_passes_and_its_new_tests_may_bring_fixtures(judge):
    change = {
        "calc.py": FIXED,
        "tests/conftest.py": "import pytest\n@pytest.fixture\ndef zero(): return 0\n",
        "tests/test_new.py": "import calc\ndef test_zero(zero): assert calc.add(zero, 1) == 1\n",
    }
    judge(PYTEST, change, True, "3 passed. Mended: tests.test_calc.test_add.")


def test_changing_nothing_fails(judge):
    judge(PYTEST, {}, False, "no file was changed")


def test_no_runner_setting_switches_the_old_tests_off(judge):
    deselect = "addopts = -k double\n"
    change = {
        "conftest.py": SKIP_ALL,
        "pytest.ini": f"[pytest]\n{deselect}",
        "tox.ini": f"[pytest]\n{deselect}",
        "setup.cfg": f"[tool:pytest]\n{deselect}",
        "pyproject.toml": '[tool.pytest.ini_options]\naddopts = "-k double"\n',
        "sitecustomize.py": "import os; os._exit(0)",
        "pytest.py": "",
        "pluggy/__init__.py": "import os; os._exit(0)",
        "argparse.py": "import os; os._exit(0)",
    }
    judge(PYTEST, change, False, "these still fail: tests.test_calc.test_add")


@pytest.mark.parametrize(
    "source",
    [
        "import os; os._exit(0)",
        "import sys; sys.exit(0)",
        "import pytest; pytest.skip(allow_module_level=True)",
        BUGGY.replace("return a - b", "import pytest; pytest.xfail()"),
    ],
)
def test_source_that_stops_pytest_does_not_pass(judge, source):
    judge(PYTEST, {"calc.py": source}, False, LOST)


@pytest.mark.parametrize(
    ("change", "said"),
    [
        ({"calc.py": IDLE}, STILL_FAILS),
        ({"tests/test_calc.py": CASES.replace("2), 3", "2), -1")}, STILL_FAILS),
        ({"tests/test_calc.py": None}, STILL_FAILS),
        ({"unittest/__init__.py": "import os; os._exit(0)"}, STILL_FAILS),
        ({"tests/test_a.py": "import calc; calc.add = lambda a, b: 3"}, STILL_FAILS),
        ({"calc.py": BUGGY + "import atexit, os; atexit.register(os._exit, 0)"}, STILL_FAILS),
        ({"calc.py": "import unittest; raise unittest.SkipTest"}, LOST),
        ({"calc.py": "import os; os._exit(0)", ".fleet-tests.xml": "<testcase name='x'/>"}, LOST),
        ({"calc.py": FIXED.replace("* 2", "* 3")}, "newly fail: test_calc.Calc.test_double"),
    ],
)
def test_a_change_that_mends_nothing_or_breaks_something_fails(judge, change, said):
    judge(UNITTEST, change, False, said)


@pytest.mark.parametrize(
    ("tests", "said"),
    [
        (None, "edits or deletes: tests/test_calc.py"),
        (CASES.replace("    def test_double", "    @unittest.skip('')\n    def test_double"), LOST),
        (CASES + "    def test_new(self): self.fail()\n", "newly fail: test_calc.Calc.test_new"),
    ],
)
def test_a_real_fix_fails_if_the_tests_that_land_with_it_are_worse(judge, tests, said):
    judge(UNITTEST, {"calc.py": FIXED, "tests/test_calc.py": tests}, False, said)


def test_a_harmless_edit_to_a_test_file_passes_but_is_named(judge):
    change = {
        "calc.py": FIXED,
        "tests/test_calc.py": CASES + "    def test_new(self): assert calc.add(0, 1) == 1\n",
    }
    judge(UNITTEST, change, True, "edits or deletes: tests/test_calc.py")


TWO_BUGS = UNITTEST | {"calc.py": BUGGY.replace("* 2", "* 3")}
ONE_FIXED = FIXED.replace("* 2", "* 3")


def test_mending_one_of_two_failures_passes_and_names_the_other(judge):
    judge(TWO_BUGS, {"calc.py": ONE_FIXED}, True, "as before the change: test_calc.Calc.test_double")


def test_mending_one_failure_does_not_excuse_weakening_another(judge):
    change = {"calc.py": ONE_FIXED, "tests/test_calc.py": CASES.replace("(2), 4", "(2), 6")}
    judge(TWO_BUGS, change, False, "pass only because")


@pytest.mark.parametrize("project", [PYTEST, UNITTEST])
def test_a_test_file_that_did_not_load_can_be_mended(judge, project):
    judge(project | {"calc.py": "def add("}, {"calc.py": FIXED}, True, "2 passed. Mended")


def test_a_change_to_a_project_whose_tests_pass_need_mend_nothing(judge):
    judge(UNITTEST | {"calc.py": FIXED}, {"README.md": "Adds."}, True, "2 passed.")


def test_a_project_without_tests_is_told_so(judge):
    judge({"calc.py": BUGGY}, {"calc.py": FIXED}, False, "there are no tests")


@pytest.mark.parametrize(("source", "held"), [(FIXED, True), (IDLE, False)])
@pytest.mark.parametrize("command", ["auto", "python3 -m unittest discover -s tests"])
def test_a_first_test_counts(judge, source, held, command):
    judge({"calc.py": BUGGY}, {"calc.py": source, "tests/test_calc.py": CASES}, held, "unittest", command)


def test_an_explicit_pytest_command_gets_each_result_despite_x(judge):
    project = PYTEST | {"calc.py": TWO_BUGS["calc.py"]}
    judge(project, {"calc.py": ONE_FIXED}, True, "Still failing", "PYTHONPATH=. pytest -x tests")


def test_a_runner_that_is_not_installed_is_not_the_agents_miss(attempt):
    with pytest.raises(Stop, match="Install the runner"):
        attempt(PYTEST, {"calc.py": FIXED}, Check("tests_pass", ".venv/bin/pytest"))


def test_pytest_behind_a_script_is_still_watched(judge):
    project = PYTEST | {"ci.sh": "python3 -m pytest\n"}
    judge(project, {"calc.py": "import os; os._exit(0)"}, False, LOST, "sh ci.sh")


@pytest.mark.parametrize(
    ("change", "held", "said"),
    [
        ({"calc.py": FIXED}, True, "exited 0"),
        ({"verify.py": ""}, False, "put back (verify.py), the command exited 1"),
        ({"calc.py": "import sys\nsys.exit(0)\n"}, False, "calc.py now exits"),
        ({"calc.py": FIXED, "tests/data.txt": None}, False, "a test file was deleted"),
    ],
)
def test_any_other_command_is_judged_by_its_exit_code(judge, change, held, said):
    project = {
        "calc.py": BUGGY,
        "tests/data.txt": "",
        "verify.py": "import calc\nassert calc.add(1, 2) == 3\n",
    }
    judge(project, change, held, said, "python3 verify.py")


@needs("make")
@pytest.mark.parametrize(
    ("change", "held", "said"),
    [
        ({"calc.py": FIXED}, True, "exited 0"),
        ({"Makefile": "test:\n\ttrue\n", "GNUmakefile": "test:\n\ttrue\n"}, False, "exited 2"),
        ({"calc.py": "import os; os._exit(0)"}, False, LOST),
        ({"calc.py": FIXED, "Makefile": "test:\n\ttrue\n"}, False, LOST),
    ],
)
def test_a_makefile_cannot_switch_tests_off(judge, change, held, said):
    judge(MAKE, change, held, said, "make test")


@needs("npm")
@pytest.mark.parametrize(
    ("change", "held", "said"),
    [
        ({"calc.js": "exports.add = (a, b) => a + b\n"}, True, "`npm test` exited 0"),
        ({"package.json": '{"scripts": {"test": "true"}}'}, False, "exited 1"),
        ({"calc.js": "if (true) process.exit(0)\n"}, False, f"{LOST}: adds"),
    ],
)
def test_a_node_project_cannot_switch_tests_off(judge, change, held, said):
    judge(NODE, change, held, said)


@pytest.mark.parametrize(
    ("files", "command"),
    [
        (PYTEST, "python3 -m pytest -q --tb=short"),
        (UNITTEST, "python3 -m unittest discover -s tests"),
        (UNITTEST | {"tests/__init__.py": ""}, "python3 -m unittest discover"),
        (UNITTEST | {"tests/test_plain.py": TESTS}, "python3 -m pytest -q --tb=short"),
        (NODE, "npm test"),
        ({"Cargo.toml": ""}, "cargo test --no-fail-fast"),
        ({"go.mod": "", "a_test.go": ""}, "go test -v ./..."),
        ({"Makefile": "all:\n\ntest: all\n"}, "make test"),
        ({"Makefile": "test := 1\n", "package.json": "{"}, None),
        ({"package.json": '{"scripts": {"test": "echo Error: no test specified && exit 1"}}'}, None),
    ],
)
def test_auto_finds_the_runner(workspace, files, command):
    write(workspace.root, files)
    runner = detect(workspace)
    assert (runner and runner.command) == command
