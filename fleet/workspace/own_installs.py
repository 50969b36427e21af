"""Finding copies of a project among its own installed dependencies. They hold a later version of its code."""

import csv
import glob
import json
from collections.abc import Iterable, Iterator
from pathlib import Path

from packaging.utils import canonicalize_name

from fleet.workspace.interpreters import project_name
from fleet.workspace.node_modules import CACHE_FOLDERS, NODE_MODULES
from fleet.workspace.toolchains import user_home


def python_installs(project: Path, python: Path) -> Iterator[Path]:
    """Yield the project's modules and packages that are installed as copies, as by `pip install .`."""
    name = canonicalize_name(project_name(project) or "")
    for prefix in (python.parent.parent, user_home() / ".local"):
        for record in prefix.glob("lib/python*/*-packages/*.dist-info/RECORD"):
            source = record.with_name("direct_url.json")
            from_here = source.is_file() and f'"{project.as_uri()}"'.encode() in source.read_bytes()
            if from_here or canonicalize_name(record.parent.name.partition("-")[0]) == name:
                yield from _recorded_code(record)


def node_installs(project: Path, folders: Iterable[Path]) -> Iterator[Path]:
    """Yield what these `node_modules` hold of the project: its published versions, and tools' caches."""
    try:
        name = glob.escape(json.loads((project / "package.json").read_bytes())["name"])
    except (OSError, ValueError, LookupError, TypeError):
        name = ""
    patterns = [*CACHE_FOLDERS, *([name, f"**/{NODE_MODULES}/{name}"] if name.strip("./") else [])]
    for folder in folders:
        # A link to the project itself is no copy. In a past checkout it leads to that checkout.
        yield from (place for pattern in patterns for place in folder.glob(pattern) if not place.is_symlink())


def _recorded_code(record: Path) -> set[Path]:
    """Return the top-level modules and packages that an installed distribution lists."""
    rows = csv.reader(record.read_text("utf-8", "replace").splitlines())
    paths = [Path(row[0]) for row in rows if row and row[0].endswith((".py", ".pyc", ".so"))]
    # A package in a namespace shares the folders above its own `__init__.py` with others.
    packages = {path.parent for path in paths if path.name == "__init__.py"}
    outermost = {next((each for each in reversed(path.parents) if each in packages), path) for path in paths}
    return {
        record.parent.parent / path
        for path in outermost
        if ".." not in path.parts and not path.name.startswith(("__editable__", "_editable_impl_"))
    }
