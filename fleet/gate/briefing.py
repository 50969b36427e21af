"""What an agent is told of the project before it starts: its conventions, its layout and its test command."""

import asyncio
import itertools
import os
from collections import Counter
from collections.abc import Iterable

from fleet.checks import suite_commands
from fleet.loop.conventions import Conventions, paths_in
from fleet.loop.converse import prompt_capacity
from fleet.loop.scope import Scope
from fleet.prompts import render
from fleet.types.agent import Agent
from fleet.types.work import Task
from fleet.workspace import PrivateCopy, Workspace, matches

LONGEST_MAP = 2500
# A plain folder with more folders than this, such as a user's home, is not walked just for a map.
MOST_FOLDERS = 2000


async def overview(agent: Agent, scope: Scope) -> str:
    """Return the repository map and test command, for an agent that writes files or plans for one."""
    coders = [member for member in scope.run.home.team(agent.name) if member.writes_files]
    limit = min(prompt_capacity(agent, scope) // 25, LONGEST_MAP)
    return await asyncio.to_thread(_overview, coders, scope.workspace, limit) if coders else ""


async def planner_briefing(agent: Agent, task: Task, scope: Scope) -> str:
    """Return the overview and the project's conventions, for an agent that is about to plan."""
    conventions = Conventions(agent, scope, prompt_capacity(agent, scope)).prompt(paths_in(task))
    return f"{await overview(agent, scope)}\n\n{conventions}".strip()


def _overview(coders: list[Agent], workspace: Workspace, limit: int) -> str:
    if _is_too_large(workspace):
        return ""
    visible = [name for name in workspace.files() if any(_may_list(coder, name) for coder in coders)]
    layout = repository_map(visible, limit)
    return render("overview", layout=layout, test_command=_test_command(coders, workspace))


def repository_map(files: Iterable[str], limit: int) -> str:
    """Return a line for each folder with the names in it, as deep as fits in `limit` characters."""
    paths = [name.split("/") for name in files]
    forms = [(depth, most) for depth in (4, 3, 2, 1) for most in (40, 12)] + [(1, 5)]
    return next((text for form in forms if len(text := _map(paths, *form)) <= limit), "")


def _map(paths: list[list[str]], depth: int, most: int) -> str:
    """Return the map down to `depth`, where folders show a file count. A line has at most `most` names."""
    folders: dict[str, Counter[str]] = {}
    for path in paths:
        at = min(len(path), depth) - 1
        name = path[at] + ("/" if at < len(path) - 1 else "")
        folders.setdefault("/".join(path[:at]) or ".", Counter())[name] += 1
    lines = []
    for folder, counts in sorted(folders.items()):
        ordered = sorted(counts, key=lambda name: (name.startswith("."), not name.endswith("/"), name))
        names = [f"{name} ({counts[name]})" if name.endswith("/") else name for name in ordered[:most]]
        more = [f"and {len(counts) - most} more"] if len(counts) > most else []
        lines.append(f"{folder}/: {', '.join(names + more)}")
    return "\n".join(lines)


def _may_list(agent: Agent, name: str) -> bool:
    """Return whether the agent's own tools could list a file. The map must not reveal any other."""
    grants = agent.reading_grants
    return agent.runs_commands or any(each.paths is None or matches(name, each.paths) for each in grants)


def _is_too_large(workspace: Workspace) -> bool:
    if isinstance(workspace, PrivateCopy) or workspace.context.bounds.repository:
        return False
    return next(itertools.islice(os.walk(workspace.root), MOST_FOLDERS, None), None) is not None


def _test_command(coders: list[Agent], workspace: Workspace) -> str:
    """Return the commands that the gate will run, or else those that a coder with a shell could run."""
    from fleet.checks.suite.runners import find_suites

    named = suite_commands(check for coder in coders for check in coder.checks)
    named = named or ["auto" for coder in coders if coder.runs_commands]
    suites = (suite for command in dict.fromkeys(named) for suite in find_suites(command, workspace))
    return "\n".join(dict.fromkeys(suite.command for suite in suites))
