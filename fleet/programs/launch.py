"""Starting a program in the sandbox, with what its policy grants and nothing else."""

import asyncio
import contextlib
import importlib.util
import os
import shutil
import signal
from collections.abc import AsyncIterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.installation import install_command
from fleet.programs.credentials import granted_keys
from fleet.programs.home_files import find_home_files
from fleet.types.agent import Agent, Network
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.program import SCRIPT_SUFFIXES, Program
from fleet.workspace import PrivateCopy
from fleet.workspace.bounds import is_protected_name
from fleet.workspace.sandbox.backends import choose_sandbox
from fleet.workspace.sandbox.policy import under
from fleet.workspace.sandbox.process import CannotStart, ConfinedProcess, start_confined

MOST_STDERR = 64 * 2**20
_KEPT_STDERR = 2**16
_EXIT_SECONDS = 2


class ProgramFailed(Exception):
    """A program crashed or broke its protocol. The message follows its name, as in "exited with code 3"."""


@dataclass(frozen=True, slots=True)
class Launch:
    """A program as it is on this machine.

    `words` is its command with files resolved, and `scripts` are the files that the command names. `lacking`
    has a phrase for each thing that its policy grants and it will not get.
    """

    words: tuple[str, ...]
    scripts: tuple[Path, ...]
    variables: Mapping[str, str]
    home_files: Mapping[str, Path]
    lacking: tuple[str, ...]


def prepare_launch(agent: Agent, program: Program, home: HomeConfig) -> Launch:
    """Find a program and what it is granted. Raises `FleetError` if it cannot run here."""
    if program.protocol == "acp" and importlib.util.find_spec("acp") is None:
        raise FleetError(f"{agent.name} needs an extra: {install_command('acp')}")
    first, *arguments = program.command
    found = shutil.which(agent.folder / first if "/" in first else first, path=home.env.get("PATH"))
    if not found:
        advice = "Put it there, and make it executable" if "/" in first else "Install it, or add it to PATH"
        raise FleetError(f'{agent.name} needs the program "{first}". {advice}.')
    try:
        choose_sandbox(home.sandbox, program.hosts or False)
        copied = find_home_files(program.read, [*home.protected, *home.path.glob(".env*")])
    except FleetError as error:
        raise FleetError(f"{agent.name} cannot run. {error}") from None
    scripts = named_files(agent, program)
    settings = home.project.for_run(home.env).env
    given = {name: settings.get(name, home.env.get(name)) for name in program.env}
    return Launch(
        (os.path.abspath(found), *(str(scripts.get(word, word)) for word in arguments)),
        tuple(scripts.values()),
        {name: value for name, value in given.items() if value},
        copied.files,
        (*(f"{name} is not set" for name, value in given.items() if not value), *copied.skipped),
    )


def named_files(agent: Agent, program: Program) -> dict[str, Path]:
    """Return the files that a command's words name from the agent's folder, such as its own script.

    Outside that folder only scripts count, or an argument would grant a file that the policy does not name.
    """
    files = {}
    for at, word in enumerate(program.command):
        place = Path(os.path.abspath(agent.folder / word))
        if os.path.isfile(place) and not is_protected_name((real := place.resolve()).name):
            is_its_own = real.is_relative_to(agent.folder.resolve()) or real.suffix in SCRIPT_SUFFIXES
            if is_its_own if at else "/" in word:
                files[word] = place
    return files


class RunningProgram:
    """A program's process. It sees the copy at `folder`, and `keys` are those that it has been given."""

    def __init__(self, confined: ConfinedProcess, folder: Path, keys: list[tuple[str, str]]) -> None:
        assert confined.process.stdin and confined.process.stdout
        self.stdin, self.stdout = confined.process.stdin, confined.process.stdout
        self.folder, self.keys, self.refused_hosts = folder, keys, confined.refused_hosts
        self._confined = confined
        self._stderr, self._stderr_size = bytearray(), 0

    @property
    def stderr(self) -> str:
        """The end of what it has written to stderr. It is not redacted."""
        return self._stderr.decode(errors="replace")

    async def send(self, content: bytes) -> None:
        """Write to its stdin. If it no longer reads, its exit or its time limit will tell why."""
        with contextlib.suppress(ConnectionError):
            if not self.stdin.is_closing():
                self.stdin.write(content)
                await self.stdin.drain()

    async def require_clean_exit(self, when: str = "") -> None:
        """Wait for it to exit, and raise `ProgramFailed` unless its code is 0. `when` ends the message."""
        code = await self._confined.process.wait()
        if self._stderr_size > MOST_STDERR:
            raise ProgramFailed(f"flooded stderr with over {MOST_STDERR >> 20} MB")
        if code - 128 in set(signal.Signals):
            raise ProgramFailed(f"was killed by {signal.Signals(code - 128).name}{when}")
        if code:
            raise ProgramFailed(f"exited with code {code}{when}")

    async def read_stderr(self) -> None:
        assert self._confined.process.stderr
        while piece := await self._confined.process.stderr.read(2**16):
            self._stderr += piece
            del self._stderr[:-_KEPT_STDERR]
            self._stderr_size += len(piece)
            if self._stderr_size > MOST_STDERR:
                self._confined.kill()


@contextlib.asynccontextmanager
async def start_program(launch: Launch, copy: PrivateCopy, network: Network) -> AsyncIterator[RunningProgram]:
    """Start a program in a private copy. All its processes end with the block."""
    environment, executable = copy.context.environment, Path(launch.words[0])
    installed = await asyncio.to_thread(environment.needed_by, executable)
    readable = [*installed, *launch.scripts]
    # A link in a folder that the sandbox does not show, such as ~/.local/bin, is followed here.
    is_shown = under(executable, [*readable, copy.origin]) or environment.can_read(executable)
    words = (str(executable if is_shown else executable.resolve()), *launch.words[1:])
    sandbox, policy = await copy.confinement(network, readable, project_env=launch.variables)
    policy = replace(policy, copies=launch.home_files)
    # The policy has those of `project.env` already, with their paths leading into the copy.
    variables = {
        name: value for name, value in launch.variables.items() if name not in environment.project.env
    }
    keys = await asyncio.to_thread(granted_keys, launch.variables, launch.home_files)
    try:
        async with start_confined(sandbox, policy, words, network, variables, interactive=True) as started:
            running = RunningProgram(started, policy.folder, keys)
            reading = asyncio.create_task(running.read_stderr())
            try:
                yield running
            finally:
                started.kill()
                await asyncio.wait([reading], timeout=_EXIT_SECONDS)
                reading.cancel()
                await asyncio.wait([reading])
                keys += _renewed_keys(started.home, launch)
    except CannotStart as error:
        raise ProgramFailed(f"could not be started: {error}") from error


def _renewed_keys(home: Path, launch: Launch) -> list[tuple[str, str]]:
    """Return the keys that the copied files hold now. A program may have renewed its login."""
    places = {name: home / name for name in launch.home_files}
    inside = {
        name: at for name, at in places.items() if os.path.realpath(at) == str(at) and os.path.isfile(at)
    }
    return granted_keys({}, inside)
