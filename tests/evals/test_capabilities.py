"""Which changes to a policy are wider."""

import os

import pytest

from fleet.config import load_home
from fleet.evals.scorecard.capabilities import capabilities, wider_capabilities

TOOL = '''
from fleet import tool

@tool(effect="{}")
def post(body: str) -> str:
    """Post it."""
'''


@pytest.fixture
def granted(team):
    def read(tools=None, name="writer", **settings):
        team.agent(name, tools=tools, **settings)
        home = load_home(team.home, os.environ)
        return capabilities(home.agents[name], home)

    return read


def paths(*globs):
    return {"write_file": {"paths": list(globs)}}


def hosts(*names):
    return {"web_fetch": {"hosts": list(names)}}


@pytest.mark.parametrize(
    ("narrow", "wide"),
    [
        (["grep"], ["grep", "bash"]),
        ({"bash": "ask"}, {"bash": "allow"}),
        ({"bash": "allow"}, {"bash": {"network": True}}),
        ({"bash": "allow"}, {"bash": {"network": ["a.example"]}}),
        ({"bash": {"network": ["a.example"]}}, {"bash": {"network": ["a.example", "b.example"]}}),
        ({"bash": {"network": ["localhost"], "paths": "src"}}, {"bash": {"network": True, "paths": "src"}}),
        (paths("src/**"), ["write_file"]),
        (paths("src/**"), paths("src/**", "my docs/**")),
        (paths("src/*"), paths("src/**")),
        (paths("src/a/**"), paths("src")),
        (paths("src/*.py"), paths("src/**/*.py")),
        (paths("src/a.py"), paths("src/*.py")),
        (paths("src/?"), paths("src/*")),
        (hosts("a.example"), ["web_fetch"]),
        (hosts("a.example"), hosts("a.example", "b.example")),
        (hosts("docs.a.example"), hosts("*.a.example")),
        (hosts("a.example:8080"), hosts("a.example")),
    ],
)
def test_widening_is_told_and_narrowing_is_not(granted, narrow, wide):
    narrow, wide = granted(narrow), granted(wide)
    assert wider_capabilities(narrow, wide)
    assert not wider_capabilities(wide, narrow)


@pytest.mark.parametrize("host", ["localhost", "127.0.0.1:8080", "[::1]"])
def test_a_private_host_is_wider_than_any_public_one(granted, host):
    assert wider_capabilities(granted(["web_fetch"]), granted(hosts(host)))


def test_dropping_the_tool_whose_paths_bound_bash_is_wider(granted):
    bound = granted({"bash": "allow", **paths("src/**")})
    assert wider_capabilities(bound, granted(["bash"])) == ("bash (was: bash path=src/**)",)


def test_a_tool_that_starts_to_reach_outside_or_stops_waiting_is_wider(granted):
    read, external = (granted(["post"], files={"tools/a.py": TOOL.format(e)}) for e in ("read", "external"))
    assert wider_capabilities(read, external)
    assert wider_capabilities(external, read)


def test_a_new_subagent_is_wider(team, granted):
    team.agent("scout")
    one = granted(name="orchestrator", subagents=["writer"])
    two = granted(name="orchestrator", subagents=["writer", "scout"])
    assert wider_capabilities(one, two) == ("subagent name=scout (new)",)
    assert not wider_capabilities(two, one)
