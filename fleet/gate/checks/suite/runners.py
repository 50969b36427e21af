"""Finding out how a project's tests are run."""

import fnmatch
import json
import posixpath
import re
import shlex
from dataclasses import dataclass
from typing import Literal

from fleet.workspace import Workspace

NO_TESTS = (
    "there are no tests: found none for pytest or unittest, no test script in package.json, no Cargo.toml, "
    "no Go tests and no test target in a Makefile. Add tests, or name the command in `tests_pass`"
)

Kind = Literal["pytest", "unittest", "printed", "other"]

# One call of a runner and nothing after it, so that arguments can be added and its exit code is the runner's.
_LEAD = r"(?:cd [^\s;&|]+ *&& *)?(?:\w+=[^\s;&|]* +)*(?:(?:uv|poetry|pdm|pipenv) run +)?(?:[^\s;&|]*/)?"
_PYTHON = r"python[\d.]*(?: +-\w+)*? +"
_ARGUMENTS = r"(?: [^;&|<>#`\n]*)?"
_PYTEST = re.compile(rf"{_LEAD}(?:{_PYTHON}-m +pytest|pytest|py\.test){_ARGUMENTS}")
UNITTEST = re.compile(rf"(?P<python>{_LEAD}{_PYTHON})-m +unittest(?P<arguments>{_ARGUMENTS})")
_SCRIPT = re.compile(
    r"(?:^|[;&|]|\b(?:python[\d.]*|node|bash|sh|ruby|perl) (?:-[eux]+ )?)(?=[ \t@]*([\w./-]+))", re.MULTILINE
)
_TEST_RECIPE = re.compile(r"^test[ \t]*:(?!=).*((?:\n\t.*)*)", re.MULTILINE)


@dataclass(frozen=True, slots=True)
class Runner:
    """`printed` prints a line a test. `recipe` is what the command goes on to run, where that is known."""

    command: str
    kind: Kind
    recipe: str = ""

    @property
    def itemised(self) -> bool:
        """Whether every test's result is known, and nothing else decides the exit code."""
        return self.kind != "other"

    @property
    def scripts(self) -> set[str]:
        return {posixpath.normpath(name) for name in _SCRIPT.findall(f"{self.command}\n{self.recipe}")}

    @property
    def paths(self) -> set[str]:
        """The command's arguments that look like paths."""
        words = re.findall(r"(?<!-m )(?<!\S)['\"]?([\w./][\w./-]*)", self.command)
        return {posixpath.normpath(word) for word in words if re.search(r"[./]|^tests?$", word)}


def explicit(command: str, tree: Workspace) -> Runner:
    command = command.strip()
    if _PYTEST.fullmatch(command):
        return Runner(command, "pytest")
    if UNITTEST.fullmatch(command):
        return Runner(command, "unittest")
    recipes = {"make": _make_recipe, "npm": _npm_script, "yarn": _npm_script, "pnpm": _npm_script}
    recipe = recipes.get(command.partition(" ")[0])
    return Runner(command, "other", (recipe and recipe(tree)) or "")


def detect(tree: Workspace) -> Runner | None:
    files = tree.files()
    if command := _python_command(tree, files):
        return explicit(command, tree)
    if _npm_script(tree):
        return explicit("npm test", tree)
    if "Cargo.toml" in files:
        return Runner("cargo test --no-fail-fast", "printed")
    if "go.mod" in files and any(path.endswith("_test.go") for path in files):
        return Runner("go test -v ./...", "printed")
    if _make_recipe(tree) is not None:
        return explicit("make test", tree)
    return None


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


def _npm_script(tree: Workspace) -> str | None:
    try:
        script = str(json.loads(_text(tree, "package.json"))["scripts"]["test"])
    except (ValueError, LookupError, TypeError):
        return None
    return None if "no test specified" in script else script


def _make_recipe(tree: Workspace) -> str | None:
    text = _text(tree, "GNUmakefile") or _text(tree, "makefile") or _text(tree, "Makefile")
    return found[1] if (found := _TEST_RECIPE.search(text)) else None


def _text(tree: Workspace, path: str) -> str:
    file = tree.root / path
    inside = file.is_file() and file.resolve().is_relative_to(tree.root.resolve())
    return file.read_text("utf-8-sig", "replace") if inside else ""
