"""Detecting a project's test suites and the commands that run them."""

import fnmatch
import json
import posixpath
import re
import shlex
from collections.abc import Collection, Iterator
from dataclasses import dataclass
from typing import Literal

from fleet.types.messages import Json
from fleet.workspace import Workspace

NO_TESTS = (
    "there are no tests: found none for pytest or unittest, no test script in package.json, no Cargo.toml, "
    "no Go tests and no test target in a Makefile. Add tests, or name the command in `tests_pass`"
)

RunnerKind = Literal["pytest", "unittest", "vitest", "jest", "mocha", "node", "cargo", "go", "other"]
_JAVASCRIPT = (".js", ".jsx", ".cjs", ".mjs", ".ts", ".tsx", ".cts", ".mts")
_LANGUAGES: dict[RunnerKind, tuple[str, ...]] = {
    "pytest": (".py",),
    "unittest": (".py",),
    "vitest": _JAVASCRIPT,
    "jest": _JAVASCRIPT,
    "mocha": _JAVASCRIPT,
    "node": _JAVASCRIPT,
    "cargo": (".rs",),
    "go": (".go",),
}

# One call of a runner and nothing after it, so that arguments can be added and its exit code is the runner's.
_LEAD = r"(?:cd [^\s;&|]+ *&& *)?(?:\w+=[^\s;&|]* +)*(?:(?:uv|poetry|pdm|pipenv) run +)?(?:[^\s;&|]*/)?"
_PYTHON = r"python[\d.]*(?: +-\w+)*? +"
_ARGUMENTS = r"(?: [^;&|<>#`\n]*)?"
UNITTEST = re.compile(rf"(?P<python>{_LEAD}{_PYTHON})-m +unittest(?P<arguments>{_ARGUMENTS})")
_NODE_LEAD = rf"{_LEAD}(?:(?:npx|yarn|pnpm(?: exec)?|c8|nyc|cross-env(?: +\w+=\S*)+) +)*"
_CALLS: dict[RunnerKind, re.Pattern[str]] = {
    "pytest": re.compile(rf"{_LEAD}(?:{_PYTHON}-m +pytest|pytest|py\.test){_ARGUMENTS}"),
    "unittest": UNITTEST,
    "vitest": re.compile(rf"{_NODE_LEAD}vitest{_ARGUMENTS}"),
    "jest": re.compile(rf"{_NODE_LEAD}jest{_ARGUMENTS}"),
    "mocha": re.compile(rf"{_NODE_LEAD}mocha{_ARGUMENTS}"),
    "node": re.compile(rf"{_NODE_LEAD}(?:node|tsx)(?!.*--test-reporter)(?: [^\s;&|]+)* --test{_ARGUMENTS}"),
    "cargo": re.compile(rf"{_LEAD}cargo +test(?!.* (?:-q|--quiet|--nocapture)\b){_ARGUMENTS}"),
    "go": re.compile(rf"{_LEAD}go +test(?!.* -json\b){_ARGUMENTS}"),
}
_RUN_SCRIPT = re.compile(r"(?P<manager>npm|pnpm|yarn) +(?:run(?:-script)? +)?(?P<name>\w[\w:.-]*)")
_RUNNER_KEYS = ("jest", "mocha", "ava", "tap")
_WRAPS = re.compile(r"pytest|unittest|tox|nox|npm|yarn|cargo|go test")
_SCRIPT = re.compile(
    r"(?:^|[;&|]|\b(?:python[\d.]*|node|bash|sh|ruby|perl) (?:-[eux]+ )?)(?=[ \t@]*([\w./-]+))", re.MULTILINE
)
_TEST_RECIPE = re.compile(r"^test[ \t]*:(?!=).*((?:\n\t.*)*)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Runner:
    """A command that runs one suite of tests.

    `recipe` is what the command goes on to run, where that is known. `folder` is where it runs, and
    `separator` must stand before further arguments for them to reach the test runner.
    """

    command: str
    kind: RunnerKind
    recipe: str = ""
    folder: str = ""
    separator: str = ""

    def covers_language(self, path: str) -> bool:
        """Return whether a file may be in the language of this suite."""
        return path.endswith(_LANGUAGES.get(self.kind, ""))

    @property
    def reports_each_test(self) -> bool:
        """Whether every test's result is known, and nothing else decides the exit code."""
        return self.kind != "other"

    @property
    def scripts(self) -> set[str]:
        """The paths of the scripts that the command or its recipe runs."""
        names = _SCRIPT.findall(f"{self.command}\n{self.recipe}")
        return {posixpath.normpath(posixpath.join(self.folder, name)) for name in names}

    @property
    def paths(self) -> set[str]:
        """The command's arguments that look like paths."""
        words = re.findall(r"(?<!-m )(?<!\S)['\"]?([\w./][\w./-]*)", self.command)
        return {posixpath.normpath(word) for word in words if re.search(r"[./]|^tests?$", word)}


def find_suites(command: str, tree: Workspace, folders: Collection[str] = ()) -> list[Runner]:
    """Return the suite that `command` names or, for `auto`, every suite in the tree.

    A package below the top folder counts only if it is one of `folders`.
    """
    command = (tree.test_command or command) if command == "auto" else command
    if command != "auto":
        return [runner_for(command, tree)]
    files = tree.files()
    commands = [_python_command(tree, files), *_package_commands(tree, files, "")]
    recipe = _make_recipe(tree, "")
    compiles = any(path.endswith((".c", ".cc", ".cpp")) for path in files)
    if recipe is not None and (not any(commands) or (compiles and not _WRAPS.search(recipe))):
        commands.append("make test")
    for folder in sorted(folders):
        # The top-level command covers the members of an npm or Cargo workspace, but not nested Go modules.
        own = (each for each in _package_commands(tree, files, folder) if not _covered(each, commands, tree))
        commands += [f"cd {shlex.quote(folder)} && {each}" for each in own]
    return [runner_for(each, tree) for each in commands if each]


def detect(tree: Workspace) -> Runner | None:
    """Return the project's first suite."""
    return next(iter(find_suites("auto", tree)), None)


def runner_for(command: str, tree: Workspace) -> Runner:
    """Return the runner for a command, recognising the test framework behind it where possible."""
    command = command.strip()
    entered = re.fullmatch(r"cd ('[^']*'|[^\s;&|'\"\\]+) *&& *(.*)", command)
    folder, call = (entered[1].strip("'"), entered[2]) if entered else ("", command)
    if kind := _kind_of(call):
        return Runner(command, kind, folder=folder)
    if call.partition(" ")[0] == "make":
        return Runner(command, "other", _make_recipe(tree, folder) or "", folder)
    if script := _RUN_SCRIPT.match(call):
        return _package_script(command, script, _package(tree, folder), folder)
    return Runner(command, "other", folder=folder)


def _kind_of(call: str) -> RunnerKind | None:
    return next((kind for kind, form in _CALLS.items() if form.fullmatch(call.strip())), None)


def _package_script(command: str, call: re.Match[str], package: Json, folder: str) -> Runner:
    """Return the runner for a script in package.json.

    Extra arguments reach only the script's last command, so only that one can be asked for a report.
    """
    scripts = package.get("scripts", {})
    names = [call["name"]]
    for name in names:
        called = (f"pre{name}", f"post{name}", *re.findall(r"[\w:.-]+", scripts.get(name, "")))
        names += [each for each in dict.fromkeys(called) if each in scripts and each not in names]
    settings = {key: package[key] for key in _RUNNER_KEYS if key in package}
    recipe = "\n".join([*(scripts.get(name, "") for name in names), json.dumps(settings)])
    last, separator = call.string, ""
    for _ in names:
        if not (step := _RUN_SCRIPT.fullmatch(last)) or step["name"] not in scripts:
            break
        if f"post{step['name']}" in scripts or re.search(r"[;|]", scripts[step["name"]]):
            break
        separator += " --" if step["manager"] == "npm" else ""
        last = scripts[step["name"]].rpartition("&&")[2].strip()
    return Runner(command, _kind_of(last) or "other", recipe, folder, separator)


def _package_commands(tree: Workspace, files: list[str], folder: str) -> Iterator[str]:
    prefix = f"{folder}/" if folder else ""
    if "no test specified" not in _package(tree, folder).get("scripts", {}).get("test", "no test specified"):
        yield "npm test"
    if f"{prefix}Cargo.toml" in files:
        members = "[workspace]" in _text(tree, f"{prefix}Cargo.toml")
        yield f"cargo test --no-fail-fast{' --workspace' if members else ''}"
    if f"{prefix}go.mod" in files and any(p.startswith(prefix) and p.endswith("_test.go") for p in files):
        yield "go test -v ./..."


def _covered(command: str, others: list[str | None], tree: Workspace) -> bool:
    """Return whether a command at the top folder already runs a nested package's tests."""
    if command == "npm test":
        members = "workspaces" in _package(tree, "") or _text(tree, "pnpm-workspace.yaml")
        return command in others and bool(members)
    return command.startswith("cargo") and any(each and each.endswith("--workspace") for each in others)


def _python_command(tree: Workspace, files: list[str]) -> str | None:
    def named(*globs: str) -> list[str]:
        fits = re.compile("|".join(map(fnmatch.translate, globs))).match
        return [path for path in files if fits(path.rpartition("/")[2])]

    cases = [path for path in named("test*.py") if "TestCase" in _text(tree, path)]
    tests = {*cases, *named("test_*.py", "*_test.py")}
    if not tests:
        return None
    folders = {posixpath.dirname(path) for path in tests}
    settings = named("conftest.py", "pytest.ini", "pytest.toml")
    read = (_text(tree, path) for path in (*tests, "pyproject.toml", "setup.cfg", "tox.ini"))
    wants_pytest = any(re.search(r"pytest|^(async )?def test|^class Test\w*:", text, re.M) for text in read)
    if not settings and not wants_pytest and tests == set(cases):
        if all(_is_package(folder, files) for folder in folders):
            return "python3 -m unittest discover"
        if len(folders) == 1:
            return f"python3 -m unittest discover -s {shlex.quote(folders.pop())}"
    return "python3 -m pytest -q --tb=short"


def _is_package(folder: str, files: list[str]) -> bool:
    return not folder or (f"{folder}/__init__.py" in files and _is_package(posixpath.dirname(folder), files))


def _package(tree: Workspace, folder: str) -> Json:
    try:
        package: Json = json.loads(_text(tree, posixpath.join(folder, "package.json")))
        return package | {"scripts": {name: str(text) for name, text in package.get("scripts", {}).items()}}
    except (ValueError, AttributeError, TypeError):
        return {}


def _make_recipe(tree: Workspace, folder: str) -> str | None:
    names = (posixpath.join(folder, name) for name in ("GNUmakefile", "makefile", "Makefile"))
    text = next(filter(None, (_text(tree, name) for name in names)), "")
    return found[1] if (found := _TEST_RECIPE.search(text)) else None


def _text(tree: Workspace, path: str) -> str:
    file = tree.root / path
    inside = file.is_file() and file.resolve().is_relative_to(tree.root.resolve())
    return file.read_text("utf-8-sig", "replace") if inside else ""
