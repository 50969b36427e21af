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
MOST_CHARACTERS = 32_000
SHORTEST_EXCERPT = 400
MOST_WORDS = 500

_PATH_LIKE = re.compile(r"[\w@\[\]-][\w@\[\]./-]*")


class Conventions:
    """Finds the files for one prompt, each once. Between them they take at most about a fifth of `room`."""

    def __init__(self, agent: Agent, scope: Scope, room: int) -> None:
        self._globs = convention_paths(agent, scope.run.home)
        self._scope = scope
        self._left = min(room // 5, MOST_CHARACTERS)
        self._visited: set[str] = set()

    def covering(self, paths: Iterable[str]) -> tuple[Source, ...]:
        """Those of the workspace and of the folders down to these paths, but for any that it gave before."""
        if not self._globs:
            return ()
        reached = filter(self._reaches, paths)
        folders = sorted({"", *(place for path in reached for place in prefixes(path))} - self._visited)
        self._visited.update(folders)
        found = [source for folder in folders if (source := _of_folder(self._scope.workspace, folder))]
        return tuple(self._fitted(source, len(found) - at) for at, source in enumerate(found))

    def prompt(self, paths: Iterable[str]) -> str:
        """The same, as text for a model that is to follow them."""
        found = self.covering(paths)
        return render("conventions", conventions=found) if found else ""

    def _reaches(self, path: str) -> bool:
        """A task can name any path, as a file or as a folder, but that opens none outside `paths`."""
        return matches(path, self._globs) or matches(f"{path}/{FILE_NAMES[0]}", self._globs)

    def _fitted(self, source: Source, sharing: int) -> Source:
        limit = self._left if sharing == 1 else self._left * 2 // (sharing + 1)
        if limit < SHORTEST_EXCERPT < len(source.text):
            return Source(source.name, "[There is no room for this file here. Read it if you can.]")
        text = excerpt(self._scope.run.secrets.redact(source.text), max(limit, SHORTEST_EXCERPT))
        self._left -= len(text)
        return Source(source.name, text)


def convention_paths(agent: Agent, home: HomeConfig) -> tuple[str, ...]:
    """The globs of the files whose conventions an agent is given: all that it and those below it work on."""
    team = home.team(agent.name) if agent.conventions else ()
    return tuple(dict.fromkeys(glob for member in team for glob in member.file_paths))


def paths_in(task: Task) -> list[str]:
    """What a task may be about: those of its words that could be paths, and the files that a retry keeps."""
    words = list(dict.fromkeys(word.rstrip("./") for word in _PATH_LIKE.findall(task.text)))
    paths = sorted(words, key=lambda word: "/" not in word)[:MOST_WORDS]
    return [path for path in paths if len(path) < 300 and ".." not in path] + [c.path for c in task.kept]


def _of_folder(workspace: Workspace, folder: str) -> Source | None:
    for name in (posixpath.join(folder, each) for each in FILE_NAMES):
        if text := _as_the_user_has_it(workspace, name).replace("\r\n", "\n").strip():
            return Source(name, text)
    return None


def _as_the_user_has_it(workspace: Workspace, name: str) -> str:
    """Never an attempt's own version: an agent does not write the rules that it is judged by."""
    with contextlib.suppress(ToolError):
        holder, inner = workspace.site.bounds.locate(name, workspace.origin)
        return read_text(holder / inner, name).text
    # A worker has only the files that it was sent.
    state = workspace.base.files.get(name) if isinstance(workspace, PrivateCopy) else None
    decoded = decode(workspace.read(state)) if state and state.mode != "link" else None
    return decoded.text if decoded else ""
