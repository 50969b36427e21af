"""A shipped agent's real tools and policy, over a workspace that a test lays out."""

import asyncio
import dataclasses
import json
import shutil
from pathlib import Path

from fleet.config import read_home
from fleet.tools.toolbox import Toolbox
from fleet.types.messages import ToolCall
from fleet.workspace import open_workspace
from tests.support.files import write

AGENTS = Path(__file__).parents[2] / "agents"


class Desk:
    """Calling it calls a tool and gives the text of the result."""

    def __init__(self, name, root, files=(), **settings):
        self.root = write(root / "work", dict(files))
        self.root.mkdir(exist_ok=True)
        shutil.copytree(AGENTS / name, root / "home/agents" / name, ignore=shutil.ignore_patterns("evals"))
        write(root / "home", {"agents/eval-grader/instructions.md": "Grade."})
        self.home = dataclasses.replace(read_home(root / "home", {}).home, vars=settings)
        store, protected = self.home.state / "runs/now", self.home.protected
        workspace = open_workspace(self.root, store=store, protected=protected, sandbox="auto")
        self.toolbox = Toolbox(self.home.agents[name], self.home, workspace)

    def outcome(self, tool, /, **arguments):
        return asyncio.run(self.toolbox.run(self.toolbox.vet(ToolCall("id", tool, arguments))))

    def __call__(self, tool, /, **arguments):
        outcome = self.outcome(tool, **arguments)
        assert not outcome.is_error, outcome.content
        return outcome.content

    def error(self, tool, /, **arguments):
        outcome = self.outcome(tool, **arguments)
        assert outcome.is_error, outcome.content
        return outcome.content


def hire(team, name, fixture, script):
    """Add the shipped agent to a team, with its instructions cut to its name so that a script knows it."""
    shutil.copytree(AGENTS / name, team.home / "agents" / name)
    shutil.copytree(AGENTS / name / "evals/fixtures" / fixture, team.workspace, dirs_exist_ok=True)
    write(team.home, {f"agents/{name}/instructions.md": name})
    team.agent("orchestrator", subagents=["writer", name])
    team.scripts[name] = script


def ending(ran):
    """The status of a run of one part, and the attempts that it took."""
    report = json.loads(ran.out)
    return report["status"], report["parts"][0]["attempts"]
