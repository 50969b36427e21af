"""A project's conventions: the `AGENTS.md`, or else the `CLAUDE.md`, of the workspace and of its folders."""

import contextlib
import posixpath
import re
from collections.abc import Iterable

from fleet.loop.scope import Scope
from fleet.prompts import excerpt, render
from fleet.tools.decoding import decode, read_text
from fleet.types.agent import Agent
from fleet.types.errors import ToolError
from fleet.types.home import HomeConfig
from fleet.types.work import Source, Task
from fleet.workspace import PrivateCopy, Workspace, matches
from fleet.workspace.paths import prefixes

FILE_NAMES = ("AGENTS.md", "CLAUDE.md")
MAX_CHARACTERS = 32_000
MIN_EXCERPT = 400
MAX_PATH_WORDS = 500

_PATH_LIKE = re.compile(r"[\w@\[\]-][\w@\[\]./-]*")


class Conventions:
    """The convention files for one prompt. Each is given once, and all share about a fifth of `room`."""

    def __init__(self, agent: Agent, scope: Scope, room: int) -> None:
        self._globs = convention_paths(agent, scope.run.home)
        self._scope = scope
        self._characters_left = min(room // 5, MAX_CHARACTERS)
        self._visited: set[str] = set()

    def covering(self, paths: Iterable[str]) -> tuple[Source, ...]:
        """Return the files not yet given, from the workspace's root and each folder above these paths."""
        if not self._globs:
            return ()
        reached = filter(self._may_see, paths)
        folders = sorted({"", *(place for path in reached for place in prefixes(path))} - self._visited)
        self._visited.update(folders)
        found = [source for folder in folders if (source := _conventions_file(self._scope.workspace, folder))]
        return tuple(self._truncated(source, len(found) - at) for at, source in enumerate(found))

    def prompt(self, paths: Iterable[str]) -> str:
        """Return the result of `covering` as instructions for a model."""
        found = self.covering(paths)
        return render("conventions", conventions=found) if found else ""

    def _may_see(self, path: str) -> bool:
        """Return whether the agent may see a file or folder. A task that names a path does not grant it."""
        return matches(path, self._globs) or matches(f"{path}/{FILE_NAMES[0]}", self._globs)

    def _truncated(self, source: Source, sharing: int) -> Source:
        limit = self._characters_left if sharing == 1 else self._characters_left * 2 // (sharing + 1)
        if limit < MIN_EXCERPT < len(source.text):
            return Source(source.name, "[There is no room for this file here. Read it if you can.]")
        text = excerpt(self._scope.run.secrets.redact(source.text), max(limit, MIN_EXCERPT))
        self._characters_left -= len(text)
        return Source(source.name, text)


def convention_paths(agent: Agent, home: HomeConfig) -> tuple[str, ...]:
    """Return the globs whose conventions an agent is given: the files that it and its subagents work on."""
    team = home.team(agent.name) if agent.conventions else ()
    return tuple(dict.fromkeys(glob for member in team for glob in member.file_paths))


def paths_in(task: Task) -> list[str]:
    """Return the paths that a task may concern: its path-like words, and the files that a retry keeps."""
    words = list(dict.fromkeys(word.rstrip("./") for word in _PATH_LIKE.findall(task.text)))
    paths = sorted(words, key=lambda word: "/" not in word)[:MAX_PATH_WORDS]
    return [path for path in paths if len(path) < 300 and ".." not in path] + [c.path for c in task.kept]


def _conventions_file(workspace: Workspace, folder: str) -> Source | None:
    for name in (posixpath.join(folder, each) for each in FILE_NAMES):
        if text := _read_original(workspace, name).replace("\r\n", "\n").strip():
            return Source(name, text)
    return None


def _read_original(workspace: Workspace, name: str) -> str:
    """Read the user's version of a file, never the attempt's, so an agent cannot edit its own rules."""
    with contextlib.suppress(ToolError):
        holder, inner = workspace.context.bounds.locate(name, workspace.origin)
        return read_text(holder / inner, name).text
    # A worker has only the files that it was sent.
    state = workspace.base.files.get(name) if isinstance(workspace, PrivateCopy) else None
    decoded = decode(workspace.read(state)) if state and state.mode != "link" else None
    return decoded.text if decoded else ""
