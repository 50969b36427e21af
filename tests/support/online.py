"""A shipped agent that reaches the network, in a home of its own whose `vars` name servers on loopback."""

import asyncio
import shutil
from pathlib import Path

from fleet.config import load_home
from fleet.tools.toolbox import Toolbox
from fleet.types.messages import ToolCall
from fleet.workspace import open_workspace
from tests.support.team import scores

AGENTS = Path(__file__).parents[2] / "agents"


def install(team, name, variables):
    shutil.copytree(AGENTS / name, team.home / "agents" / name, dirs_exist_ok=True)
    team.settings(vars=variables)


def use(team, name, variables, tool, env=(), **arguments):
    """The outcome of one call, made as the runtime makes it."""
    install(team, name, variables)
    home = load_home(team.home, dict(env))
    workspace = open_workspace(team.workspace, store=home.state / "run", protected=(), sandbox="auto")
    toolbox = Toolbox(home.agents[name], home, workspace)
    return asyncio.run(toolbox.run(toolbox.vet(ToolCall("id", tool, arguments))))


def run(team, name, variables, script, **options):
    """`fleet run` with the agent's real tools and checks, and a scripted model and grader."""
    install(team, name, variables)
    team.server.script = lambda seen: script(seen) if seen.tools else scores(seen, 5)
    return team.run("--agent", name, **options)
