"""Finding the files of a folder, whatever their letter case or extension, and warning of misnamed ones."""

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
    """Return the file's name in lower case, with `.yml` as `.yaml`."""
    name = fold(path.name)
    return f"{name.removesuffix('.yml')}.yaml" if name.endswith(".yml") else name


def find_files(folder: SourceFile, names: Collection[str]) -> Files:
    """Return those of `names` that the folder holds, in any letter case and as `.yml` too."""
    found: dict[str, SourceFile] = {}
    unknown_files = []
    for path in folder.entries():
        name = standard_name(path)
        if name in found:
            folder.at(path).error(1, f"{quote(found[name].path.name)} is here too; keep one of the two")
        elif name in names:
            found[name] = folder.at(path)
        else:
            unknown_files.append(path)
    for path in unknown_files:
        if not (meant := _intended_name(path, names)):
            continue
        if not any(name.startswith(meant) for name in found):
            folder.at(path).warn(1, f"Fleet does not read this; did you mean to name it {quote(meant)}?")
        elif _is_misnamed(path, meant):
            folder.at(path).warn(1, f"Fleet does not read this; move what it holds into {quote(meant)}")
    return found


def _is_misnamed(path: Path, meant: str) -> bool:
    """Return whether the file is a misnamed `meant`, and not a backup of it.

    A backup adds to the real name, as `policy.yaml.bak` does. A typo, or an editor's `.txt`, is a misnaming.
    """
    name, stem = standard_name(path), meant.partition(".")[0]
    slip = not name.startswith(stem) and nearest(name, [meant], cutoff=0.85) is not None
    return slip or name.endswith((".yaml.txt", ".yml.txt", ".md.txt"))


def _intended_name(path: Path, names: Collection[str]) -> str | None:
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
    """Return whether this is a folder. Unlike `Path.is_dir`, it does not raise if access is denied."""
    return os.path.isdir(path)


def names_in(folder: Path) -> dict[str, Path]:
    """Return a folder's entries by standard name. A folder that cannot be read has none."""
    try:
        return {standard_name(path): path for path in folder.iterdir()}
    except OSError:
        return {}


def defines_agent(folder: Path) -> bool:
    """Return whether the folder has any of an agent's files."""
    return not names_in(folder).keys().isdisjoint(DEFINING_FILES)


def has_adapter(folder: Path) -> bool:
    """Return whether the folder has an `evals/adapter.yaml`."""
    evals = names_in(folder).get("evals")
    return evals is not None and "adapter.yaml" in names_in(evals)


def read_fields(source: SourceFile | None, parser: Parser[dict[str, Any]]) -> dict[str, Any]:
    """Return the valid settings of a YAML file. A missing file has none."""
    if source:
        with contextlib.suppress(Invalid):
            return parser.read(read_yaml(source))
    return {}
