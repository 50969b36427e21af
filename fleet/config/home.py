"""Loading a home: its settings and its agent folders."""

import contextlib
import os
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.config.agent import AgentDraft, read_agent
from fleet.config.misplaced import warn_of_misplaced
from fleet.config.monitoring import check_monitoring
from fleet.config.protected import folder_needs_protection
from fleet.config.rule_table import read_rule_table
from fleet.config.settings import FLEET_FILE
from fleet.config.team import check_team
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
    """The result of reading a home: what loaded, and every problem that was found.

    `home` has the agents that loaded, and in it a parent lists only those. `broken` has the errors of each of
    the others; an error in fleet.yaml or `.env` breaks them all. `written` has every agent as far as it could
    be read. `folders` has every folder, including those that only hold an adapter.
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
    """Load the whole home. If it has an error, raise a `LoadError` that lists every problem."""
    result = read_home(path, env, model)
    if result.errors:
        raise LoadError(result.problems)
    return result.home


def load_reachable(
    path: Path, env: Mapping[str, str], model: str | None, agents: Collection[str] = ()
) -> HomeConfig:
    """Load the part of the home that a run can reach from `agents`, by default from the root.

    If that part has an error, or lacks one of the agents, this is `load_home`, so that the user is told of
    every problem and of every agent.
    """
    result = _read_home(path, env, model, agents)
    found = result.home.agents
    if result.errors or not all(match(name, found) for name in agents or [result.home.root]):
        return load_home(path, env, model)
    return result.home


def read_home(path: Path, env: Mapping[str, str], model: str | None = None) -> LoadResult:
    """Read every folder, and collect the problems. Only a wrong `model`, or FLEET_MODEL in `env`, raises."""
    return _read_home(path, env, model, None)


def _read_home(
    path: Path, env: Mapping[str, str], model: str | None, entry_agents: Collection[str] | None
) -> LoadResult:
    path = path.resolve()
    top = SourceFile(path / "agents", path, path / "agents", [])
    home, root, grader = _read_settings(top, env, model)
    shared = top.errors
    folders = _find_folders(top)
    names = [
        name for name, folder in folders.items() if defines_agent(folder.path) or not has_adapter(folder.path)
    ]
    home = replace(
        home, root=match(home.root, names) or home.root, grader=match(home.grader, names) or home.grader
    )
    if entry_agents is None:
        warn_of_misplaced(top, folders)
        drafts = {name: read_agent(name, folders[name], home, names) for name in names}
    else:
        drafts = _read_reachable(entry_agents or [home.root], {name: folders[name] for name in names}, home)
    written = {name: draft.agent for name, draft in drafts.items()}
    check_team(replace(home, agents=written), drafts, root, grader)
    check_monitoring(replace(home, agents=written), root.source)
    _check_graphs(replace(home, agents=written), folders)

    broken = {name: errors for name in drafts if (errors := shared + folders[name].errors)}
    agents = _usable_agents(drafts, broken)
    found = {problem: None for source in (top, *folders.values()) for problem in source.problems}
    problems = sorted(found, key=lambda problem: (problem.file, problem.line))
    paths = {name: folder.path for name, folder in folders.items()}
    named = {Path(os.path.normpath(file)) for file in top.opened}
    outside = tuple(sorted(file for file in named if not file.is_relative_to(top.path)))
    return LoadResult(
        replace(home, agents=agents, outside_files=outside), tuple(problems), broken, written, paths
    )


def _read_reachable(
    entry_agents: Collection[str], folders: Mapping[str, SourceFile], home: HomeConfig
) -> dict[str, AgentDraft]:
    """Read the entry agents, the grader, the folders that need protection, and all that those can call."""
    drafts: dict[str, AgentDraft] = {}

    def read_teams(pending: list[str]) -> None:
        for name in pending:
            if name not in drafts:
                drafts[name] = read_agent(name, folders[name], home, folders, skip_unused_graph=True)
                pending += drafts[name].calls

    read_teams([name for typed in (*entry_agents, home.grader) if (name := match(typed, folders))])
    read_teams([name for name in folders if name not in drafts and folder_needs_protection(folders[name])])
    return {name: drafts[name] for name in folders if name in drafts}


def _check_graphs(home: HomeConfig, folders: Mapping[str, SourceFile]) -> None:
    for name, agent in home.agents.items():
        if agent.graph:
            from fleet.graphs.rules import refusals

            folders[name].problems.extend(refusals(agent.graph, agent, home))


def _read_settings(
    top: SourceFile, env: Mapping[str, str], model: str | None
) -> tuple[HomeConfig, YamlNode, YamlNode]:
    """Return the home without its agents, and the YAML nodes that name the root and the grader."""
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
    """Return each folder under `agents/` by name. Each gets its own list of problems."""
    folders: dict[str, SourceFile] = {}
    for path in top.entries():
        name = path.name.strip()
        if not is_folder(path):
            if os.path.islink(path) and not os.path.exists(path):
                top.at(path).warn(1, "this link leads nowhere; mend it or remove it")
        elif duplicate := match(name, folders):
            folders[duplicate].at(path).error(
                1, f"the folder {quote(duplicate)} has the same name; rename one"
            )
        else:
            folders[name] = SourceFile(path, top.home, path, [], top.opened)
            if not AGENT_NAME.fullmatch(name):
                folders[name].error(1, 'rename this folder, with only letters, digits, "-", "_" and "."')
    return folders


def _lacks_subagents(agent: Agent, usable: Mapping[str, Agent]) -> bool:
    """Return whether too many subagents are broken. A planner needs at least one, and a graph needs all."""
    lost = [other not in usable for other in agent.subagents]
    return any(lost) and (all(lost) or agent.graph is not None)


def _usable_agents(
    drafts: Mapping[str, AgentDraft], broken: dict[str, tuple[Problem, ...]]
) -> dict[str, Agent]:
    """Return the agents that loaded, without their broken subagents.

    A parent that cannot work without those is added to `broken`.
    """
    agents = {name: draft.agent for name, draft in drafts.items() if name not in broken}
    while unusable := [agent for agent in agents.values() if _lacks_subagents(agent, agents)]:
        for agent in unusable:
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
