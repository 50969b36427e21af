"""The dependencies that a project's files declare. The files are read as data, and nothing in them is run."""

import json
import re
import tomllib
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import PurePosixPath
from typing import Any

from packaging.requirements import InvalidRequirement, Requirement
from packaging.utils import canonicalize_name

from fleet import ToolContext, ToolError

MOST_BYTES = 2_000_000
ELSEWHERE = "it comes from a path, a URL or a source of its own"

_MANIFEST = re.compile(
    r"(?:^|/)(?:pyproject\.toml|package\.json|[^/]*requirements[^/]*\.txt|requirements/[^/]+\.txt)$"
)
_INSTALLED = {"node_modules", "site-packages", ".venv"}
# npm would read a leading dash as an option, and a name that ends like an archive as a file.
_NPM_NAME = re.compile(r"(?:@\w[\w.-]*/)?\w[\w.-]*(?<!\.tgz)(?<!\.tar)(?<!\.tar\.gz)", re.ASCII | re.I)
_NPM_GROUPS = ("dependencies", "devDependencies", "optionalDependencies", "peerDependencies")


@dataclass(frozen=True)
class Dependency:
    client: str
    name: str
    wanted: str
    file: str


@dataclass(frozen=True)
class Skipped:
    what: str
    why: str


Entry = Dependency | Skipped


def find(ctx: ToolContext, path: str) -> list[str]:
    place = ctx.path(path or ".")
    if place.is_file():
        return [path]
    names = (name for name in ctx.files() if _MANIFEST.search(name) and not _INSTALLED & {*name.split("/")})
    return [name for name in names if (ctx.workspace / name).is_relative_to(place)]


def read(ctx: ToolContext, names: list[str]) -> list[Entry]:
    entries: list[Entry] = []
    waiting, seen = list(names), set()
    for name in waiting:
        try:
            if (path := ctx.path(name)) in seen:
                continue
            seen.add(path)
            if not path.is_file() or path.stat().st_size > MOST_BYTES:
                raise ValueError(f"it is not a file of at most {MOST_BYTES:,} bytes")
            data = path.read_bytes()
            text = data.decode(json.detect_encoding(data), errors="replace")
            if path.suffix == ".json":
                entries += _package_json(json.loads(text), name)
            elif path.suffix == ".toml":
                entries += _pyproject(tomllib.loads(text), name)
            else:
                entries += _requirements(text, name, waiting)
        except (OSError, ValueError, ToolError, RecursionError) as error:
            entries.append(Skipped(name, f"it cannot be read: {error}"))
        except (AttributeError, TypeError):
            entries.append(Skipped(name, "its dependencies are not in the standard form"))
    return list(dict.fromkeys(entries))


def _requirements(text: str, file: str, included: list[str]) -> Iterator[Entry]:
    for written in re.sub(r"\\\r?\n", " ", text).splitlines():
        line = re.sub(r"(^|\s)#.*", "", written).strip()
        if other := re.fullmatch(r"(?:-[rc]|--requirement|--constraint)[ =]*([^\s:]+)", line):
            included.append(str(PurePosixPath(file).parent / other[1]))
        elif option := re.match(r"-[\w-]*", line):
            yield Skipped(f"{option[0]} in {file}", "options are not obeyed")
        elif line:
            yield _python(re.split(r"\s--", line)[0], file)


def _pyproject(data: dict[str, Any], file: str) -> Iterator[Entry]:
    project, tools = data.get("project", {}), data.get("tool", {})
    own = {*tools.get("uv", {}).get("sources", {}), project.get("name", "")}
    groups = [
        project.get("dependencies", []),
        *project.get("optional-dependencies", {}).values(),
        *data.get("dependency-groups", {}).values(),
    ]
    if not all(isinstance(group, list) for group in groups):
        raise TypeError
    for entry in (_python(line, file) for group in groups for line in group if isinstance(line, str)):
        if isinstance(entry, Dependency) and canonicalize_name(entry.name) in map(canonicalize_name, own):
            yield Skipped(f"{entry.name} in {file}", ELSEWHERE)
        else:
            yield entry
    if {"dependencies", "group"} & tools.get("poetry", {}).keys():
        yield Skipped(f"tool.poetry in {file}", "Poetry's own tables are not read")
    if {"dependencies", "optional-dependencies"} & {*project.get("dynamic", [])}:
        yield Skipped(f"dynamic dependencies in {file}", "finding them would run the project's build")


def _python(line: str, file: str) -> Entry:
    try:
        requirement = Requirement(line)
    except InvalidRequirement:
        return Skipped(f"{_shown(line)} in {file}", "it is not a package's name and version")
    if requirement.url or requirement.name.endswith((".whl", ".zip", ".tar.gz")):
        return Skipped(f"{requirement.name} in {file}", ELSEWHERE)
    return Dependency("pip", requirement.name, str(requirement.specifier), file)


def _package_json(data: dict[str, Any], file: str) -> Iterator[Entry]:
    for group in _NPM_GROUPS:
        for name, wanted in (data.get(group) or {}).items():
            if alias := re.fullmatch(r"npm:(@?[^@]+)@?(.*)", wanted):
                name, wanted = alias.groups()
            if not _NPM_NAME.fullmatch(name):
                yield Skipped(f"{_shown(name)} in {file}", "it is not a package's name")
            elif re.search("[:/]", wanted):
                yield Skipped(f"{name} in {file}", ELSEWHERE)
            else:
                yield Dependency("npm", name, " ".join(wanted.split()), file)


def _shown(text: str) -> str:
    """Short, on one line, and without any password that a URL holds."""
    return re.sub(r"//\S*@", "//", " ".join(text.split()))[:60]
