"""Classifying a change's files as source, tests, or settings of a test runner."""

import re
import sys
from collections.abc import Sequence
from fnmatch import fnmatchcase
from pathlib import PurePosixPath

from fleet.checks.suite.runners import Runner
from fleet.types.work import FileChange, FileState, Patch
from fleet.workspace import Workspace
from fleet.workspace.paths import within

_TEST_FOLDERS = ("test", "tests", "__tests__", "__mocks__", "__snapshots__", "spec", "testdata")
_TEST_FILES = ("test_*", "test-*", "test.*", "tests.*", "*_test.*", "*_tests.*", "*.test.*", "*_spec.rb",
    "*.spec.[jt]s*", "*.spec.[cm][jt]s", "*.test-d.ts", "*.snap")  # fmt: skip
_MAKE_SETTINGS = ("makefile", "gnumakefile", "*.mk")
_NODE_SETTINGS = (".npmrc", "jest.config.*", "jest.setup.*", "vitest.*", "vite.config.*", ".mocharc*",
    "ava.config.*", ".taprc", "karma.conf.*")  # fmt: skip
_RUNNER_SETTINGS = {"make": _MAKE_SETTINGS} | dict.fromkeys(("npm", "npx", "pnpm", "yarn"), _NODE_SETTINGS)
_SETTINGS = (
    *("conftest.py", "pytest.ini", ".pytest.ini", "pytest.toml", ".pytest.toml", "pyproject.toml"),
    *("setup.cfg", "tox.ini", "noxfile.py", ".coveragerc", ".python-version", "*.pth", "*.pyc"),
    *(*_MAKE_SETTINGS, "justfile", "rakefile", "runtests*", "run[-_]tests*"),
    *(*_NODE_SETTINGS, "package.json"),
    *("cargo.toml", "rust-toolchain*", "go.mod", "go.work"),
)
_SETTINGS_FOLDERS = (".cargo", "node_modules", ".venv", "venv", "*.dist-info", "*.egg-info")
_STARTUP_MODULES = {"sitecustomize", "usercustomize"}
# A new module with one of these names would be imported by the runner, in place of the real one.
_SHADOWS = {
    "pytest",
    "_pytest",
    "pluggy",
    "iniconfig",
    "packaging",
    "pygments",
    "py",
    *sys.stdlib_module_names,
}
_EXIT = re.compile(rb"^(?:(?:os\._|sys\.|process\.)?exit\(0?\)|raise SystemExit(?:\(0?\))?\s*$)", re.M)


def is_test(path: str) -> bool:
    """Return whether a path belongs to the tests, including their helpers and data."""
    return _has_name(path, _TEST_FOLDERS, _TEST_FILES)


def holds_tests(path: str, defines_tests: bool) -> bool:
    """Return whether a runner runs this file, as opposed to a helper, data or settings."""
    if path.endswith(".py"):
        return defines_tests and _has_name(path, (), _TEST_FILES)
    return is_test(path) and (defines_tests or _has_name(path, (), ("*.test.[jt]s*", "*.spec.[jt]s*")))


def instructs_agents(path: str) -> bool:
    return _has_name(path, (), ("agents.md", "claude.md"))


def configures_runner(path: str, runner: Runner) -> bool:
    """Return whether a file decides which tests a command runs, other than through `Runner.recipe`."""
    program = runner.command.rpartition("&& ")[2].partition(" ")[0]
    return path in runner.scripts or _has_name(path, (), _RUNNER_SETTINGS.get(program, ()))


def source_only(patch: Patch, runner: Runner, base: Sequence[str]) -> Patch:
    """Return the patch without tests and runner settings. New tests go too: one could tamper with the old."""
    # The command cannot run without a file that it names, so one that only the change has must stay.
    required = [name for name in runner.paths if not any(within(path, {name}) for path in base)]

    def is_source(change: FileChange) -> bool:
        module = _module(change.path)
        if module in _STARTUP_MODULES or (module in _SHADOWS and module not in map(_module, base)):
            return False
        if change.path in runner.scripts and change.before:
            return False
        if within(change.path, required):
            return True
        return not (is_test(change.path) or _has_name(change.path, _SETTINGS_FOLDERS, _SETTINGS))

    return tuple(filter(is_source, patch))


def exits_at_import(patch: Patch, workspace: Workspace) -> str | None:
    """Return a file that gained an unindented call to exit with success, if there is one."""

    def exits(state: FileState | None) -> int:
        return len(_EXIT.findall(workspace.read(state))) if state else 0

    code = (change for change in patch if change.path.endswith((".py", ".js", ".cjs", ".mjs", ".ts")))
    return next((change.path for change in code if exits(change.after) > exits(change.before)), None)


def _has_name(path: str, folders: Sequence[str], files: Sequence[str]) -> bool:
    *parents, name = path.lower().split("/")
    return any(fnmatchcase(name, glob) for glob in files) or any(
        fnmatchcase(part, glob) for part in (*parents, name) for glob in folders
    )


def _module(path: str) -> str | None:
    """Return the top-level Python module that a file belongs to."""
    first = path.removeprefix("src/").split("/")[0]
    return first.split(".")[0] if PurePosixPath(path).suffix in (".py", ".pyc", ".so", "") else None
