import pytest

from fleet.config import load_home
from fleet.runtime.audit import audit_home
from fleet.tools.built_in import BUILT_IN_TOOLS

ANY_PAGE = {"web_fetch": "allow"}
READER = {"read_file": "allow"}


def own(options):
    return {"tools/own.py": f'from fleet import tool\n@tool({options})\ndef own() -> str:\n    """Own."""\n'}


def audited(team, *names):
    return audit_home(load_home(team.home, {}), names, "bubblewrap")


def levels(team, *names):
    return {finding.agent: finding.level for finding in audited(team, *names).findings}


@pytest.mark.parametrize(
    ("tools", "level"),
    [
        (READER, None),
        (ANY_PAGE, None),
        ({"bash": "allow"}, None),
        ({"glob": "allow", **ANY_PAGE}, None),
        ({**READER, "web_fetch": "deny"}, None),
        ({**READER, "web_search": "allow"}, None),
        ({**READER, **ANY_PAGE}, "warning"),
        ({"read_file": "ask", **ANY_PAGE}, "warning"),
        ({"write_file": "allow", **ANY_PAGE}, "warning"),
        ({"list_parked": "allow", **ANY_PAGE}, "warning"),
        ({"bash": {"network": True}}, "warning"),
        ({"bash": {"network": ["a.example"]}}, "note"),
        ({"bash": {"network": ["*.a.example"]}}, "warning"),
        ({**READER, "web_fetch": {"hosts": ["a.example", "*.b.example"]}}, "warning"),
        ({**READER, "web_fetch": {"hosts": ["a.example"]}}, "note"),
        ({**READER, "web_fetch": "ask"}, "note"),
        ({"bash": {"network": True, "mode": "ask"}}, "note"),
    ],
)
def test_what_counts_among_the_built_in_tools(team, tools, level):
    team.agent("writer", tools=tools)
    assert levels(team) == ({"writer": level} if level else {})


@pytest.mark.parametrize(
    ("options", "beside", "level"),
    [
        ('effect="read"', ANY_PAGE, "warning"),
        ('effect="read"', READER, None),
        ('effect="read", network=True', {}, None),
        ('effect="read", network=True', READER, "warning"),
        ('effect="write", network=True', {}, "warning"),
        ("", READER, "note"),
    ],
)
def test_an_own_tool_counts_as_it_declares(team, options, beside, level):
    team.agent("writer", tools={"own": "allow", **beside}, files=own(options))
    assert levels(team).get("writer") == level


def test_a_search_goes_only_to_its_provider(team):
    team.settings(search={"provider": "brave"})
    team.agent("writer", tools=["read_file", "web_search"])
    assert levels(team) == {"writer": "note"}


def test_with_no_sandbox_a_command_has_every_leg_if_the_agent_can_steer_it(team):
    team.settings(sandbox="none")
    team.agent("shell", tools=["bash"])
    team.agent("coder", tools=["write_file"], rubric={"checks": [{"tests_pass": "auto"}]})
    team.agent("writer", rubric={"checks": [{"run": "make"}]})
    assert levels(team) == {"shell": "warning", "coder": "warning"}


def test_legs_add_up_through_nested_subagents_and_a_fallback(team):
    team.agent("writer", tools=READER)
    team.agent("scout", tools=ANY_PAGE)
    team.agent("desk", subagents=["writer"])
    team.agent("orchestrator", subagents=["desk"], fallback="scout")
    [finding] = audited(team).findings
    assert finding.agent == "orchestrator"
    assert {leg: [power.agent for power in powers] for leg, powers in finding.risks.items()} == {
        "private": ["writer"],
        "untrusted": ["scout"],
        "outbound": ["scout"],
    }
    assert levels(team, "desk", "scout") == {}


def test_write_paths_bind_bash_but_not_what_it_reads(team):
    team.agent("writer", tools={"bash": "allow", "write_file": {"paths": ["src/**"]}})
    bash = audited(team).agents["writer"].powers[0]
    assert (bash.name, bash.reads, bash.writes) == ("bash", ("**",), ("src/**",))


def test_the_grader_gets_the_data_of_an_agent_with_criteria_only(team):
    team.agent("eval-grader", model="anthropic:judge")
    team.agent("checked", rubric={"checks": [{"contains": "x"}]})
    agents = audited(team).agents
    assert [each.host for each in agents["writer"].models][1:] == ["api.anthropic.com"]
    assert [each.agent for each in agents["checked"].models] == ["checked"]


def test_every_built_in_tool_but_parking_shows_some_reach(team):
    team.settings(search={"provider": "brave"})
    team.agent("writer", tools=list(BUILT_IN_TOOLS))
    powers = audited(team).agents["writer"].powers
    assert [power.name for power in powers if not (power.legs or power.reads)] == ["park_item"]
