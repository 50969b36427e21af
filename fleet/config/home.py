"""Reading a whole home, with every problem in it."""

import contextlib
import os
import re
from collections.abc import Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.config.agent import AgentDraft, read_agent
from fleet.config.misplaced import warn_of_misplaced
from fleet.config.rule_table import read_rule_table
from fleet.config.settings import FLEET_FILE
from fleet.config.team import check_team
from fleet.graphs.rules import refusals
from fleet.parsing.dotenv import read_dotenv
from fleet.parsing.layout import defines_agent, find_files, has_adapter, is_folder, read_fields
from fleet.parsing.models import read_aliases
from fleet.parsing.names import match, quote
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.agent import Agent
from fleet.types.errors import FleetError, LoadError, Problem
from fleet.types.home import HomeConfig

AGENT_NAME = re.compile(r"\w[\w .-]{0,99}")


@dataclass(frozen=True, slots=True)
class LoadResult:
    """What a home holds, however much of it is wrong.

    `home` has the agents that loaded, and in it a parent lists only those. `broken` has the errors of each
    of the others; an error in fleet.yaml or `.env` breaks them all. `written` has every agent as far as it
    could be read. `folders` has every folder, those that only hold an adapter too.
    """

    home: HomeConfig
    problems: tuple[Problem, ...]
    broken: Mapping[str, tuple[Problem, ...]]
    written: Mapping[str, Agent]
    folders: Mapping[str, Path]

    @property
    def names(self) -> tuple[str, ...]:
        return tuple(self.folders)

    @property
    def errors(self) -> tuple[Problem, ...]:
        return tuple(problem for problem in self.problems if not problem.warning)


def load_home(path: Path, env: Mapping[str, str], model: str | None = None) -> HomeConfig:
    """The home, or a `LoadError` with every problem, if any is more than a warning."""
    reading = read_home(path, env, model)
    if reading.errors:
        raise LoadError(reading.problems)
    return reading.home


def read_home(path: Path, env: Mapping[str, str], model: str | None = None) -> LoadResult:
    """Read everything. Only a wrong `model`, or FLEET_MODEL in `env`, raises."""
    path = path.resolve()
    top = SourceFile(path / "agents", path, path / "agents", [])
    home, root, grader = _read_settings(top, env, model)
    shared = top.errors
    folders = _find_folders(top)
    warn_of_misplaced(top, folders)
    names = [
        name for name, folder in folders.items() if defines_agent(folder.path) or not has_adapter(folder.path)
    ]
    home = replace(
        home, root=match(home.root, names) or home.root, grader=match(home.grader, names) or home.grader
    )
    drafts = {name: read_agent(name, folders[name], home, names) for name in names}
    written = {name: draft.agent for name, draft in drafts.items()}
    check_team(replace(home, agents=written), drafts, root, grader)
    _check_graphs(replace(home, agents=written), folders)

    broken = {name: errors for name in names if (errors := shared + folders[name].errors)}
    agents = _loaded(drafts, broken)
    found = {problem: None for source in (top, *folders.values()) for problem in source.problems}
    problems = sorted(found, key=lambda problem: (problem.file, problem.line))
    paths = {name: folder.path for name, folder in folders.items()}
    named = {Path(os.path.normpath(file)) for file in top.opened}
    outside = tuple(sorted(file for file in named if not file.is_relative_to(top.path)))
    return LoadResult(
        replace(home, agents=agents, outside_files=outside), tuple(problems), broken, written, paths
    )


def _check_graphs(home: HomeConfig, folders: Mapping[str, SourceFile]) -> None:
    for name, agent in home.agents.items():
        if agent.graph:
            folders[name].problems.extend(refusals(agent.graph, agent, home))


def _read_settings(
    top: SourceFile, env: Mapping[str, str], model: str | None
) -> tuple[HomeConfig, YamlNode, YamlNode]:
    """The home without its agents, and the places where the root and the grader are named."""
    dotenv: dict[str, YamlNode] = {}
    if os.path.isfile(top.home / ".env"):
        with contextlib.suppress(Invalid):
            dotenv = read_dotenv(top.at(top.home / ".env"), env)
    files = find_files(top, ["fleet.yaml", "rules.yaml"])
    file = files.get("fleet.yaml")
    fields = read_fields(file, FLEET_FILE)
    fields["rules"] = read_rule_table(files.get("rules.yaml"), fields.get("rules"))

    option = SourceFile(top.home, top.home, top.home, [])
    given = model or env.get("FLEET_MODEL")
    override = YamlNode(given, option, 1) if given else dotenv.get("FLEET_MODEL")
    fields["models"] = read_aliases(
        fields.get("models", {}), override if override and override.value else None
    )
    if option.errors:
        raise FleetError(f"{'--model' if model else 'FLEET_MODEL'}: {option.errors[0].message}")

    places = dict.fromkeys(("root", "grader"), YamlNode("", file or top.at(top.path / "fleet.yaml"), 1))
    for role in places.keys() & fields.keys():
        fields[role], places[role] = fields[role]
    merged = {name: str(node.value) for name, node in dotenv.items()} | dict(env)
    return HomeConfig(top.home, {}, env=merged, **fields), places["root"], places["grader"]


def _find_folders(top: SourceFile) -> dict[str, SourceFile]:
    """Each folder under `agents/` by name, with a list of its own for its problems."""
    folders: dict[str, SourceFile] = {}
    for path in top.entries():
        name = path.name.strip()
        if not is_folder(path):
            if os.path.islink(path) and not os.path.exists(path):
                top.at(path).warn(1, "this link leads nowhere; mend it or remove it")
        elif twin := match(name, folders):
            folders[twin].at(path).error(1, f"the folder {quote(twin)} has the same name; rename one")
        else:
            folders[name] = SourceFile(path, top.home, path, [], top.opened)
            if not AGENT_NAME.fullmatch(name):
                folders[name].error(1, 'rename this folder, with only letters, digits, "-", "_" and "."')
    return folders


def _is_stranded(agent: Agent, sound: Mapping[str, Agent]) -> bool:
    """A planner can do without some of its subagents, and a graph without none."""
    lost = [other not in sound for other in agent.subagents]
    return any(lost) and (all(lost) or agent.graph is not None)


def _loaded(drafts: Mapping[str, AgentDraft], broken: dict[str, tuple[Problem, ...]]) -> dict[str, Agent]:
    """The sound agents, cut off from the broken ones. A parent that is left with none joins `broken`."""
    agents = {name: draft.agent for name, draft in drafts.items() if name not in broken}
    while stranded := [agent for agent in agents.values() if _is_stranded(agent, agents)]:
        for agent in stranded:
            broken[agent.name] = next(broken[other] for other in agent.subagents if other not in agents)
            del agents[agent.name]
    return {
        name: replace(
            agent,
            subagents=tuple(other for other in agent.subagents if other in agents),
            fallback=agent.fallback if agent.fallback in agents else None,
        )
        for name, agent in agents.items()
    }
