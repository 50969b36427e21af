"""A toolbox over real folders."""

import asyncio

import pytest

from fleet.store.records import ToolOutcome
from fleet.tools.built_in import built_in_among
from fleet.tools.toolbox import Toolbox
from fleet.types.agent import Agent, Grant, OwnTool
from fleet.types.errors import ToolError
from fleet.types.home import HomeConfig
from fleet.types.messages import ModelSpec, ToolCall
from fleet.workspace import open_workspace
from tests.support.files import write


class Bench:
    """One agent, on a private copy of a workspace that is also the home. Calling it calls a tool."""

    def __init__(self, root, grants, own, skills, settings):
        grants = grants if isinstance(grants, dict) else dict.fromkeys(grants, Grant())
        folder = root / "agents" / "scout"
        tools = {name: OwnTool(name, folder / "tools" / "mine.py", *how) for name, how in own.items()}
        model = ModelSpec(None, "unused")
        agent = Agent(
            "scout",
            folder,
            "",
            "",
            model,
            grants=grants,
            built_in_tools=built_in_among(grants),
            own_tools=tools,
            skills=skills,
        )
        self.home = HomeConfig(root, {"scout": agent}, **settings)
        store = self.home.state / "runs" / "now"
        real = open_workspace(root, store=store, protected=self.home.protected, sandbox=self.home.sandbox)
        self.workspace = asyncio.run(real.fork("attempt"))
        self.root = self.workspace.root
        self.toolbox = Toolbox(agent, self.home, self.workspace)

    def vet(self, name, /, **arguments):
        return self.toolbox.vet(ToolCall("id", name, arguments))

    def __call__(self, name, /, **arguments):
        try:
            return asyncio.run(self.toolbox.run(self.vet(name, **arguments)))
        except ToolError as error:
            return ToolOutcome(str(error), is_error=True)

    def error(self, name, /, **arguments):
        outcome = self(name, **arguments)
        assert outcome.is_error, outcome.content
        return outcome.content


@pytest.fixture
def bench(tmp_path):
    def build(grants, files=None, own=None, skills=(), **settings):
        root = write(tmp_path / "project", {"README.md": "hello\n", **(files or {})})
        return Bench(root, grants, own or {}, skills, settings)

    return build


@pytest.fixture
def own(bench):
    """`own(source)` grants the function `mine` in that source."""

    def build(source, effect="read", network=False, grant=None, files=None, **settings):
        files = {"agents/scout/tools/mine.py": source, **(files or {})}
        return bench({"mine": grant or Grant()}, files, {"mine": (effect, network)}, **settings)

    return build
