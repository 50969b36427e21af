"""Hashing an agent's files and fixtures, with the same result on every checkout."""

import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

from fleet.parsing.names import fold

_JUNK = re.compile(
    r"__pycache__|node_modules|Thumbs\.db|desktop\.ini|#.*#|.*(~|\.(pyc|swp|swo|orig|rej))"
    r"|\.(git|venv|idea|vscode|hypothesis|DS_Store|\w+_cache|[#_].*)"
)
# `requires` is left out of the hash of agent.yaml, since no model is shown it. A block with a YAML
# anchor stays in, since another key may read from it.
_REQUIRES = re.compile(rb"^requires:[^&\n]*(\n|\Z)([ \t][^&\n]*(\n|\Z))*", re.MULTILINE)
# What a shipped agent's Python files start with in a project. It is left out of their hashes.
LINT_HEADER = (
    b"# Copied by Fleet. These lines keep the project's linters off this file.\n"
    b"# flake8: noqa\n# isort: skip_file\n# fmt: off\n"
)
_LINT_HEADER = re.compile(rb"\A" + rb"\r?\n".join(map(re.escape, LINT_HEADER.split(b"\n"))))


def folder_hashes(folder: Path) -> dict[str, str]:
    """Return the hashes of an agent's files by relative path, without evals, schedules or hidden files."""
    files = (
        (name, path) for name, path in _files(folder, "", frozenset(), agent=True) if not is_schedule(name)
    )
    return {name: _hash(path, _REQUIRES if name == "agent.yaml" else _LINT_HEADER) for name, path in files}


def fixture_hashes(folder: Path) -> dict[str, str]:
    """Return the hash of each file in an eval case's fixture folder, by relative path."""
    return {name: _hash(path) for name, path in _files(folder, "", frozenset(), agent=False)}


def is_schedule(path: str) -> bool:
    """Return whether a path in an agent's folder is that of a schedule, which is no part of the agent."""
    return re.fullmatch(r"schedules/[^/]+\.md", fold(path)) is not None


def is_junk(name: str) -> bool:
    """Return whether a tool or an editor left this file, so that another checkout would not have it."""
    return _JUNK.fullmatch(name) is not None


def _files(folder: Path, prefix: str, above: frozenset[str], *, agent: bool) -> Iterator[tuple[str, Path]]:
    real = os.path.realpath(folder)
    if real in above or not os.access(folder, os.R_OK | os.X_OK):
        return
    for name in sorted(os.listdir(folder)):
        if is_junk(name) or (agent and (name.startswith(".") or fold(prefix + name) == "evals")):
            continue
        path = folder / name
        # An agent may link to shared tools or skills, whose content counts. A fixture's link stays a link.
        if os.path.islink(path) and not agent:
            yield prefix + name, path
        elif os.path.isdir(path):
            yield from _files(path, f"{prefix}{name}/", above | {real}, agent=agent)
        elif os.path.isfile(path):
            yield prefix + name, path


def _hash(path: Path, without: re.Pattern[bytes] | None = None) -> str:
    try:
        content = path.read_bytes() if os.path.isfile(path) else os.fsencode(os.readlink(path))
    except OSError:
        return "unreadable"
    content = without.sub(b"", content) if without else content
    return hashlib.sha256(content if b"\0" in content else content.replace(b"\r\n", b"\n")).hexdigest()
