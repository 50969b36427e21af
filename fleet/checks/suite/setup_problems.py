"""Diagnosing a suite that fails because of its environment, which no change to the code can fix.

A suite may fail to import the very module that the task is to add, and that is not a set-up problem. So a
missing module counts only if it is the runner, a declared dependency, or a package that is there but not
installed.
"""

import os
import re
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path

from fleet.checks.command import succeeded
from fleet.checks.suite.formats import ReportedOutcome
from fleet.checks.suite.running import SuiteRun
from fleet.types.text import short
from fleet.workspace import PrivateCopy
from fleet.workspace.paths import below, folders_of, within
from fleet.workspace.sandbox.denials import NO_NETWORK, notes_in

_SETTING = "in agents/fleet.yaml"
_NPM = "Install the project's packages."
# How many characters are searched at each end of a long output, so that the patterns stay quick.
_SEARCHED = 50_000
_NO_PROGRAM = re.compile(
    r"(?m)(?:^|: )[‘']?([\w./+@-]+)[’']?: "
    r"(?:(?:command )?not found|No such file or directory|Permission denied)$"
)
_NO_MODULE = re.compile(
    r"""(?:No module named|Cannot find (?:module|package)) ['"]?((?:@[\w.-]+/)?\w[\w-]*)"""
)
_NO_TARGET = re.compile(r"""(?:No rule to make target|Missing script:) [`'"]?([\w:.-]+)""")
_NO_PLUGIN = re.compile(r"(?m)^(?:.*: error: unrecognized arguments: .*|ERROR: Missing required plugins: .*)")
_NO_VERSION = re.compile(r"(?m)^.*(?:rustup could not choose|(?:version|toolchain) \S+ is not installed).*")
_NO_FILE = re.compile(r"No such file|Permission denied|ENOENT|EACCES|Cannot find module")
_MANIFEST = re.compile(r"(.*/)?(pyproject\.toml|setup\.(py|cfg)|package\.json|Pipfile|requirements.*\.txt)")


@dataclass(frozen=True, slots=True)
class SetupProblem:
    """A fault in a suite's environment. `cause` includes the remedy.

    If `stops` is false, the suite starts and only some of its tests fail.
    """

    command: str
    cause: str
    stops: bool

    def __str__(self) -> str:
        effect = "cannot start" if self.stops else "has tests that cannot pass"
        return f"`{self.command}` {effect} in the sandbox. {self.cause}"


def find_setup_problem(run: SuiteRun, copy: PrivateCopy, task: str = "") -> SetupProblem | None:
    """Return what kept a run on the copy's base from working, if its environment did.

    Anything that `task` names is passed over, since it may be for the agent to fix.
    """
    if succeeded(run.done):
        return None
    command, output = run.runner.command, run.done.output
    if len(output) > 2 * _SEARCHED:
        output = f"{output[:_SEARCHED]}\n{output[-_SEARCHED:]}"
    if run.crashed and (cause := _missing_program(run, output, copy)):
        return SetupProblem(command, cause, True)
    none_passed = not run.with_outcome(ReportedOutcome.PASSED)
    if notes := notes_in(run.done.output):
        # Tests that ran and reached for the network may be what the task is about.
        return SetupProblem(
            command, " ".join(notes), none_passed and not (run.outcomes and NO_NETWORK.note in notes)
        )
    causes = (
        *_missing_modules(run, output, copy, task),
        *_missing_settings(run, output, task),
        *_missing_from_sandbox(output, copy),
    )
    if causes:
        return SetupProblem(command, causes[0], none_passed)
    return (
        SetupProblem(command, f"{short(output, 200)}. Install the runner.", True)
        if run.lacks_runner
        else None
    )


def _missing_program(run: SuiteRun, output: str, copy: PrivateCopy) -> str | None:
    if run.done.exit_code not in (126, 127) and not re.search(r"Error 12[67]", output):
        return None
    for name in reversed(_NO_PROGRAM.findall(output)):
        if "/" not in name:
            on_path = (Path(folder, name) for folder in os.get_exec_path() if os.path.isabs(folder))
            found = next((file for file in on_path if os.access(file, os.X_OK)), None)
            if found and not copy.context.environment.can_read(found.resolve()):
                return f"{found} is outside the sandbox. Add its folder to `project.read` {_SETTING}."
            return f"{name} was not found. Install it, or the project's packages, or put it on your PATH."
        # A relative path may be a script that the task is to add.
        if os.path.isabs(name) and not Path(name).is_relative_to(copy.origin):
            remedy = (
                f"Add its folder to `project.read` {_SETTING}." if os.path.exists(name) else "Install it."
            )
            return f"{name} cannot be run in the sandbox. {remedy}"
    return None


def _missing_modules(run: SuiteRun, output: str, copy: PrivateCopy, task: str) -> Iterator[str]:
    files, python = copy.base.files, copy.context.environment.python
    install = f"Install it for {python}, or activate the project's environment before you start Fleet."
    for name in dict.fromkeys(_NO_MODULE.findall(output)):
        is_python = f"No module named '{name}'" in output or f"No module named {name}\n" in output
        modules = (f"{name}.py", f"{name}/__init__.py", f"src/{name}.py", f"src/{name}/__init__.py")
        if any(path in files for path in modules):
            if is_python:
                at_top = any(path in files for path in modules[:2])
                hint = (
                    " Or run the tests with `python -m`, which finds it in the workspace." if at_top else ""
                )
                yield f"The project's own package {name} is not installed (pip install -e .). {install}{hint}"
        elif is_python and (name == "pytest" or re.search(rf"-m +{name}\b", run.runner.command)):
            yield f"The test runner {name} is not installed. {install}"
        elif not _mentions(task, name) and _is_declared(name, copy):
            yield f"The dependency {name} is not installed. {install if is_python else _NPM}"


def _missing_settings(run: SuiteRun, output: str, task: str) -> Iterator[str]:
    if run.outcomes:
        return
    if found := _NO_PLUGIN.search(output):
        yield f"{short(found[0], 200)}. Install the plugin that the tests' settings ask for."
    if found := _NO_VERSION.search(output):
        yield f"{short(found[0], 200)}. Install that version of the toolchain."
    for target in _NO_TARGET.findall(output):
        if target in run.runner.command.split() and not _mentions(task, target):
            yield f'The project has no script or target "{target}".'


def _missing_from_sandbox(output: str, copy: PrivateCopy) -> Iterator[str]:
    """Yield a cause for each variable or file that the user's shell has and the sandbox lacks."""
    environment, bounds = copy.context.environment, copy.context.bounds
    for name in re.findall(r"KeyError: '([A-Z][A-Z\d_]+)'", output):
        if name in os.environ and name not in environment.project.env:
            yield f"The variable {name} does not reach the sandbox. Add it to `project.env` {_SETTING}."
    lines = [line[:1000] for line in output.splitlines() if _NO_FILE.search(line)][:20]
    in_copy = {*copy.base.files, *copy.base.folders, *folders_of(copy.base.files)} if lines else set()
    for named in (name for line in lines for name in re.findall(r"""['"]([^'"\0]+)['"]""", line)):
        place = Path(os.path.normpath(copy.origin / re.sub(r".*/copies/\w+/workspace/", "", named)))
        inner = below(place, copy.origin)
        if inner is None:
            lacking = not environment.can_read(place)
        else:
            lacking = bool(inner) and not (inner in in_copy or within(inner, copy.base.borrowed))
        if lacking and os.path.exists(place) and not bounds.protects(inner or place.name):
            yield f"{inner or place} is not in the sandbox. Add it to `project.read` {_SETTING}."


def _is_declared(name: str, copy: PrivateCopy) -> bool:
    """Return whether a manifest lists a module as a dependency, by its name or a usual variant of it."""
    package = rf"(?i:(?:py|python-)?{re.escape(name).replace('_', '[-_]')})"
    # A quoted requirement or key, or one that has a line to itself. Never the project's own `name`.
    listed = re.compile(rf"""(?m)(?:[\[,{{]|^)\s*["']?{package}(?:["'\[<>=~!;]| +[<>=~!;@]|\s*$)""")
    manifests = (state for path, state in copy.base.files.items() if _MANIFEST.fullmatch(path))
    texts = [copy.read(state).decode("utf-8-sig", "replace") for state in manifests]
    is_own = re.compile(rf"""\bname["']?\s*[=:]\s*["']?{package}(?![\w-])""")
    return any(map(listed.search, texts)) and not any(map(is_own.search, texts))


def _mentions(task: str, name: str) -> bool:
    return bool(re.search(rf"(?i)(?<!\w){re.escape(name)}(?!\w)", task))
