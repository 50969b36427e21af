"""The programs, modules, variables and settings that an agent needs and this machine lacks."""

import importlib.util
import os
import re
import shutil
from collections.abc import Iterator
from pathlib import Path

from fleet.config import LoadResult, shipped
from fleet.config.adapter import read_adapter
from fleet.parsing.source import SourceFile
from fleet.tools.mcp import require_prerequisites
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.workspace.sandbox.backends import NoSandbox, choose_sandbox

# The first word of a shell command, where that is plainly a program.
_PROGRAM = re.compile(r"(?:\w+=[\w./:-]*\s+)*([\w./-]+)(?:\s|$)")
_SHELL_WORDS = frozenset(
    {".", "case", "cd", "command", "eval", "exec", "exit", "export", "for", "if", "set", "source", "while"}
)


def missing_requirements(name: str, loaded: LoadResult) -> Iterator[str]:
    """Yield a sentence for each thing that the agent lacks, with how to supply it."""
    home = loaded.home
    if errors := loaded.broken.get(name):
        yield f"It does not load: {errors[0]}"
    yield from _adapter(loaded.folders[name], home)
    if agent := loaded.written.get(name):
        yield from _required(agent, home)
        yield from _servers(agent, home)
        yield from _network_by_host(agent, home)
        for tool in agent.built_in_tools.values():
            if tool.missing_set_up:
                yield from tool.missing_set_up(home)


def is_optional(name: str, loaded: LoadResult) -> bool:
    """Return whether this is a shipped specialist that lacks nothing but what its `requires` lists.

    It came with the home, and the user may never give it work.
    """
    home, agent = loaded.home, loaded.written.get(name)
    if agent is None or name in (home.root, home.grader) or name not in shipped.agent_names():
        return False
    return set(missing_requirements(name, loaded)) <= set(_required(agent, home))


def _required(agent: Agent, home: HomeConfig) -> Iterator[str]:
    for program in agent.requires.programs:
        yield from _program(program, agent.folder, home, "It")
    for module in agent.requires.modules:
        if importlib.util.find_spec(module) is None:
            yield f'It needs the Python module "{module}". Install its package where Fleet is installed.'
    for variable in agent.requires.env:
        yield from _variable(variable, home, "It")
    for setting in agent.requires.vars:
        if home.vars.get(setting) in (None, "", [], {}):
            yield f'It needs the setting "{setting}". Add it under `vars` in agents/fleet.yaml.'


def _servers(agent: Agent, home: HomeConfig) -> Iterator[str]:
    for server in agent.servers:
        try:
            require_prerequisites(server, home.env)
        except FleetError as error:
            yield str(error)
        if server.command and "{workspace}" not in server.command[0]:
            yield from _program(server.command[0], server.folder or agent.folder, home, str(server))


def _network_by_host(agent: Agent, home: HomeConfig) -> Iterator[str]:
    for grant in agent.grants.values():
        try:
            if isinstance(grant.network, tuple):
                choose_sandbox(home.sandbox, grant.network)
        except NoSandbox as error:
            yield str(error)


def _adapter(folder: Path, home: HomeConfig) -> Iterator[str]:
    source = SourceFile(folder, home.path, folder, [])
    adapter = read_adapter(source)
    yield from map(str, source.errors)
    if adapter and (first := _PROGRAM.match(adapter.command)) and first[1] not in _SHELL_WORDS:
        yield from _program(first[1], folder, home, "Its adapter")


def _program(program: str, folder: Path, home: HomeConfig, needed_by: str) -> Iterator[str]:
    if os.sep in program:
        if not shutil.which(folder / program):
            yield f"{needed_by} needs the program {folder / program}. Put it there, and make it executable."
    elif not shutil.which(program, path=home.env.get("PATH")):
        yield f'{needed_by} needs the program "{program}". Install it, or add its folder to PATH.'


def _variable(name: str, home: HomeConfig, needed_by: str) -> Iterator[str]:
    if not home.env.get(name, "").strip():
        yield f"{needed_by} needs {name}. Set it in the environment or in the home's .env."
