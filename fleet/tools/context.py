"""The context that a tool is given for one call, in which it also leaves its evidence."""

import contextlib
import copy
import json
import os
import secrets
import shlex
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleet.store.records import ParkRequest
from fleet.tools.decoding import read_text
from fleet.types.agent import Agent, Grant
from fleet.types.errors import ToolError
from fleet.types.home import HomeConfig
from fleet.types.images import Image
from fleet.types.messages import Json
from fleet.types.work import Command, Source

# Loading a home imports this module, so the workspace and the store are imported only where they are used.
if TYPE_CHECKING:
    from fleet.workspace import Workspace


class ToolRefused(ToolError):
    """The error for a call that the policy or the workspace's bounds forbid."""


class ToolContext:
    """The optional first argument of a tool. Each call gets its own."""

    def __init__(self, agent: Agent, home: HomeConfig, workspace: "Workspace", grant: Grant) -> None:
        self._agent = agent
        self._home = home
        self._workspace = workspace
        self._grant = grant
        self._sources: list[Source] = []
        self._commands: list[Command] = []

    @property
    def workspace(self) -> Path:
        """The attempt's folder: a private copy, if the agent can write."""
        return self._workspace.root

    def path(self, name: str, *, write: bool = False) -> Path:
        """Resolve a path in the workspace, following links. Raise `ToolError` if the tool may not use it."""
        path = self._resolve(name, write)
        globs = self._grant.paths
        if globs is None and write:
            globs = self._agent.write_paths
        if globs is not None and not _matches(self._relative(path), globs):
            raise ToolRefused(f'"{name}" is outside the paths that the policy allows: {", ".join(globs)}')
        return path

    def files(self, pattern: str = "**") -> list[str]:
        """Return the sorted names of the files that match a glob, except ignored or forbidden ones."""
        from fleet.workspace.globs import matches

        return [name for name in self._workspace.files() if matches(name, [pattern]) and self._may_list(name)]

    def read(self, name: str) -> str:
        """Return a file's text, in any encoding that `read_file` takes, with `\\n` for each line end."""
        return read_text(self.path(name), name).text.replace("\r\n", "\n").replace("\r", "\n")

    async def run(self, words: Sequence[str], *, timeout: float = 60) -> Command:
        """Run a program in the sandbox, with no network, on a copy of the workspace that is then dropped."""
        from fleet.workspace.sandbox.backends import NoSandbox

        scratch = await self._workspace.copy_of(await self._workspace.snapshot(), secrets.token_hex())
        try:
            self._commands.append(await scratch.run(shlex.join(words), timeout=timeout))
        except NoSandbox as error:
            raise ToolRefused(str(error)) from error
        finally:
            await scratch.discard()
        return self._commands[-1]

    @property
    def cache(self) -> Path:
        """A folder of this agent's own under `state/`, for what it can make again. It outlasts the run."""
        folder = self._home.state / "cache" / self._agent.name
        folder.mkdir(parents=True, exist_ok=True)
        return folder

    @property
    def vars(self) -> Mapping[str, Any]:
        """A copy of `vars` from fleet.yaml."""
        return copy.deepcopy(dict(self._home.vars))

    @property
    def runs(self) -> list[Json]:
        """The reports of past runs, newest first: the JSON of `fleet run --json`, with `started_at`."""
        reports = []
        for file in (self._home.state / "runs").glob("*/report.json"):
            with contextlib.suppress(OSError, ValueError):  # One damaged run must not hide the others.
                reports.append(json.loads(file.read_bytes()))
        reports = [report for report in reports if isinstance(report, dict)]
        return sorted(reports, key=lambda report: str(report.get("started_at", "")), reverse=True)

    @property
    def parked(self) -> list[Json]:
        """The items on the parked list."""
        from fleet.store.parked import ParkedList

        return ParkedList(self._home.state).read()

    def key(self, name: str, default: str | None = None) -> str:
        """Return a variable from the environment or the home's `.env`, or `default`, or raise `ToolError`."""
        if any(name == target.url_env for target in self._home.notify):
            raise ToolError(
                f"{name} is for Fleet's notifications. A person must give this tool its own variable."
            )
        value = self._home.env.get(name) or default
        if value is None:
            raise ToolError(f"{name} is not set. A person must set it in the environment or the home's .env.")
        return value

    def add_source(self, name: str, text: str) -> None:
        """Record a text that the agent was shown, so that quotations from it can be verified."""
        self._sources.append(Source(escape_surrogates(str(name)), escape_surrogates(text)))

    def _resolve(self, name: str, write: bool = False) -> Path:
        try:
            return self._workspace.resolve(str(name), write=write)
        except ToolError as error:
            raise ToolRefused(str(error)) from error

    def _relative(self, path: Path) -> str:
        # A private copy borrows dependencies and submodules, which stay in the user's workspace.
        root = self._workspace.root
        return path.relative_to(root if path.is_relative_to(root) else self._workspace.origin).as_posix()

    def _may_list(self, name: str) -> bool:
        # A link's own name is checked as well as its target, because a listing reveals the name.
        if self._grant.paths is not None and not _matches(name, self._grant.paths):
            return False
        try:
            if os.path.islink(f"{self.workspace}/{name}"):
                self.path(name)
        except ToolRefused:
            return False
        return True


class BuiltInContext(ToolContext):
    """The context of a built-in tool, which also exposes the runtime's internals.

    `for_model` is false when a graph's node takes the result as data. A tool sets `excerpted` when it returns
    only a part of what was asked for.
    """

    def __init__(
        self, agent: Agent, home: HomeConfig, workspace: "Workspace", grant: Grant, for_model: bool = True
    ) -> None:
        super().__init__(agent, home, workspace, grant)
        self.for_model = for_model
        self.excerpted = False
        self.agent = agent
        self.home = home
        self.sandbox = workspace
        self.grant = grant
        self.sources = self._sources
        self.commands = self._commands
        self.parking: ParkRequest | None = None
        self.images: list[Image] = []

    def unchecked_path(self, name: str) -> Path:
        """Resolve a path without checking `paths`, so that a folder can be searched for allowed files."""
        return self._resolve(name)

    def allows(self, name: str) -> bool:
        """Return whether the tool's `paths` setting admits this name."""
        return _matches(name, self.grant.paths)

    def real_name(self, name: str) -> str:
        """Return a path relative to the workspace, with links resolved."""
        return self._relative(self._resolve(name))


def _matches(name: str, globs: Sequence[str] | None) -> bool:
    from fleet.workspace.globs import matches

    return globs is None or matches(name, globs)


def escape_surrogates(text: str) -> str:
    """Make text safe to encode as UTF-8. A file's name, for example, may hold lone surrogates."""
    return text if text.isascii() else text.encode(errors="backslashreplace").decode()
