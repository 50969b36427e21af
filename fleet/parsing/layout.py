"""Finding a folder's files under the names that people give them."""

import contextlib
import os
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from fleet.parsing.names import fold, nearest, quote
from fleet.parsing.parsers import Parser
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import read_yaml

AGENT_FILES = (
    "instructions.md",
    "instructions.md.j2",
    "agent.yaml",
    "policy.yaml",
    "rubric.yaml",
    "graph.yaml",
    "graph.small.yaml",
    "tools",
    "skills",
    "evals",
)

# Any one of these makes a folder an agent's. The others are folders, which another tool may have too.
DEFINING_FILES = tuple(name for name in AGENT_FILES if "." in name)

Files = Mapping[str, SourceFile]


def standard_name(path: Path) -> str:
    name = fold(path.name)
    return f"{name.removesuffix('.yml')}.yaml" if name.endswith(".yml") else name


def find_files(folder: SourceFile, names: Collection[str]) -> Files:
    """Those of `names` that the folder holds, in any letter case and as `.yml` too."""
    found: dict[str, SourceFile] = {}
    strays = []
    for path in folder.entries():
        name = standard_name(path)
        if name in found:
            folder.at(path).error(1, f"{quote(found[name].path.name)} is here too; keep one of the two")
        elif name in names:
            found[name] = folder.at(path)
        else:
            strays.append(path)
    for path in strays:
        if not (meant := _meant(path, names)):
            continue
        if not any(name.startswith(meant) for name in found):
            folder.at(path).warn(1, f"Fleet does not read this; did you mean to name it {quote(meant)}?")
        elif _is_no_backup(path, meant):
            folder.at(path).warn(1, f"Fleet does not read this; move what it holds into {quote(meant)}")
    return found


def _is_no_backup(path: Path, meant: str) -> bool:
    """A backup adds to the real name, as `policy.yaml.bak` does. A slip, or an editor's `.txt`, does not."""
    name, stem = standard_name(path), meant.partition(".")[0]
    slip = not name.startswith(stem) and nearest(name, [meant], cutoff=0.85) is not None
    return slip or name.endswith((".yaml.txt", ".yml.txt", ".md.txt"))


def _meant(path: Path, names: Collection[str]) -> str | None:
    stem, _, ending = standard_name(path).partition(".")
    if ending == "py":
        return None
    # Reversed, so that of two names with one stem the first is suggested.
    by_stem = {
        name.partition(".")[0]: name for name in reversed(list(names)) if ("." in name) != is_folder(path)
    }
    close = nearest(stem, by_stem, cutoff=0.7)
    return by_stem[close] if close else None


def is_folder(path: Path) -> bool:
    """False for a path that may not be looked at, where `Path.is_dir` would raise."""
    return os.path.isdir(path)


def names_in(folder: Path) -> dict[str, Path]:
    """A quick look, which records no problem."""
    try:
        return {standard_name(path): path for path in folder.iterdir()}
    except OSError:
        return {}


def defines_agent(folder: Path) -> bool:
    return not names_in(folder).keys().isdisjoint(DEFINING_FILES)


def has_adapter(folder: Path) -> bool:
    evals = names_in(folder).get("evals")
    return evals is not None and "adapter.yaml" in names_in(evals)


def read_fields(source: SourceFile | None, shape: Parser[dict[str, Any]]) -> dict[str, Any]:
    """The valid keys of a YAML file, which may be missing."""
    if source:
        with contextlib.suppress(Invalid):
            return shape.read(read_yaml(source))
    return {}
