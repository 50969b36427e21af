"""`fleet import`, through the real command."""

from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.config import load_home
from fleet.config.importing.front_matter import read_subagent
from fleet.parsing.source import SourceFile
from tests.support.files import write

PUBLIC = Path(__file__).parents[3] / "shared" / "data" / "claude-code-subagents"
PROMPT = "    Keep {{ this }} and {% that %}.\n\n---\ntools: Bash\n"
HOME = {
    "agents/fleet.yaml": "models: {opus: 'deepseek:big'}",
    "agents/orchestrator/instructions.md": "Plan.",
    "agents/orchestrator/agent.yaml": "subagents: []  # the team\n",
    "agents/eval-grader/instructions.md": "Grade.",
}
TOOLS = {
    "tools: Read, Grep,Glob": {"read_file", "grep", "glob"},
    "tools: Read Write": {"read_file", "write_file"},
    "tools:\n  - Edit\n  - WebSearch": {"edit_file", "web_search"},
    "tools: [Bash(*)]": {"bash"},
    "tools: Bash(git:*), Read": {"read_file"},
    "tools: Bash (git: *), Read": {"read_file"},
    "tools: [Bash(git add, Write, x), Grep]": {"grep"},
    "tools: Bash(), Write(docs/**), mcp__x__Read, Agent(Bash), NotebookEdit": set(),
    "tools: '*'": set(),
    "tools:": set(),
    "allowed-tools: Bash": set(),
    "disallowedTools: Write": set(),
    "tools: Read, Write, Edit\ndisallowedTools: Write": {"read_file", "edit_file"},
    "tools: Read, Bash\ndisallowed-tools: [Bash(rm *)]": {"read_file"},
    "tools: Read, Grep, Edit\ndisallowedTools: Read(secrets/**)": {"edit_file"},
    "tools: Read, WebFetch\ndisallowedTools: Web*": {"read_file"},
    "tools: Read, Bash, Write\npermissionMode: plan": {"read_file"},
}


def subagent(name, settings="", description="Helps."):
    return f"---\nname: {name}\ndescription: {description}\n{settings}\n---\n\n{PROMPT}".encode()


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def home(tmp_path):
    return write(tmp_path, HOME)


def test_an_agent_gets_no_tool_beyond_what_its_source_allows(fleet, home):
    write(home, {f"in/{n}.md": subagent(f"a{n}", settings) for n, settings in enumerate(TOOLS)})
    assert fleet("import", "in").code == 0
    agents = load_home(home, {}).agents
    assert {settings: set(agents[f"a{n}"].grants) for n, settings in enumerate(TOOLS)} == TOOLS


def test_settings_are_mapped_and_the_rest_is_noted_in_the_output_and_the_folder(fleet, home):
    settings = (
        "tools: WebFetch(domain:a.org), Bash(git:*)\nmodel: opus\nmaxTurns: 7\ncolor: red\nhooks: {a: b}"
    )
    files = {
        "in/a.md": subagent("a", settings, "Use when: asked.\nuser: hi\nuser: again"),
        "in/deep/b.md": subagent("b", "model: haiku").decode().replace("\n", "\r\n").encode("utf-16"),
        "in/c.md": subagent("c", "model: claude-opus-4-1"),
        "in/README.md": "# Ours",
    }
    write(home, files)
    result = fleet("import", "in", "--parent", "orchestrator", "--json").json
    assert result["skipped"] == ["in/README.md"]
    assert fleet("check", "--json").json["problems"] == []
    a, b, c, parent = map(load_home(home, {}).agents.get, ("a", "b", "c", "orchestrator"))
    assert parent.subagents == ("a", "c", "b")
    assert (a.description, a.limits.turns) == ("Use when: asked.\nuser: hi\nuser: again", 7)
    assert (a.grants["web_fetch"].hosts, a.grants["web_fetch"].mode) == (("a.org",), "ask")
    assert [agent.model.provider for agent in (a, b, c)] == ["deepseek", "local", "anthropic"]
    for agent, words in ((a, ["Bash(git:*)", "color", "hooks"]), (b, ["haiku", "names no tools"])):
        notes = next(each["notes"] for each in result["agents"] if each["name"] == agent.name)
        comments = "".join(file.read_text() for file in agent.folder.glob("*.yaml"))
        assert all(word in str(notes) and word in comments for word in words)
        assert (agent.folder / "instructions.md").read_text() == PROMPT


def test_a_bad_file_is_refused_by_line_and_nothing_is_overwritten(fleet, home):
    refused = {
        "in/grader.md": subagent("Eval-Grader"),
        "in/twin.md": subagent("good"),
        "in/dots.md": subagent(".."),
        "in/twice.md": subagent("b", "tools: Read\ntools: Bash"),
        "in/bracket.md": subagent("c", "tools: Bash\ndisallowedTools: [Bash"),
        "in/scope.md": subagent("d", "tools: Bash(git, Write"),
        "in/typo.md": subagent("e", "tools: Bash\ndisalowedTools: Bash"),
        "in/prose.md": subagent("h", "tools: All tools except Bash"),
        "in/open.md": "---\nname: f\n",
        "in/turns.md": subagent("g", "maxTurns: many"),
    }
    before = contents(write(home, refused | {"in/good.md": subagent("good")}))
    ran = fleet("import", "in", "--json")
    assert (ran.code, {problem["file"] for problem in ran.json["problems"]}) == (2, set(refused))
    assert before.items() <= contents(home).items()
    assert {path.parent.name for path in contents(home).keys() - before.keys()} == {"good"}


def test_text_in_a_source_cannot_leave_agents_or_add_a_grant(fleet, home):
    write(home, {"a.md": subagent("../../out", r'tools: "X(\u2028tools: [bash]\e\n)"')})
    assert "--parent orchestrator" in fleet("import", "a.md").out
    assert load_home(home, {}).agents["out"].grants == {}


def test_a_dry_run_or_a_wrong_parent_writes_nothing(fleet, home):
    before = contents(write(home, {"a.md": subagent("a")}))
    assert "Would import 1 agent" in fleet("import", "a.md", "--dry-run", "--parent", "orchestrator").out
    assert fleet("import", "a.md", "--parent", "eval-grader").code == 2
    assert contents(home) == before


@given(st.from_regex(r"[a-z]+: [a-zé:\"'\\,\[ ]*[a-z]", fullmatch=True))
def test_a_description_with_a_colon_is_read_as_it_was_typed(tmp_path_factory, description):
    folder = write(tmp_path_factory.mktemp("in"), {"a.md": subagent("a", "tools: Read", description)})
    settings = read_subagent(SourceFile(folder / "a.md", folder, folder, [])).settings
    assert (settings["description"].value, settings["tools"].value) == (description, "Read")


@pytest.mark.skipif(not PUBLIC.is_dir(), reason="needs the public subagent files")
def test_public_subagents_import_and_pass_the_check(fleet, home):
    agents = fleet("import", PUBLIC, "--parent", "orchestrator", "--json").json["agents"]
    assert (len(agents), fleet("check", "--json", "--model", "openai:gpt-5").json["problems"]) == (38, [])
    # Some of these prompts are too long for the embedded model, and that is all that is wrong there.
    assert all(
        "is shown only the first" in each["message"] for each in fleet("check", "--json").json["problems"]
    )
    for agent in agents:
        prompt = (home / "agents" / agent["name"] / "instructions.md").read_text()
        assert Path(agent["source"]).read_text().split("\n---\n", 1)[1].strip() == prompt.strip()


def test_front_matter_may_end_with_a_long_row_of_dashes(fleet, home):
    write(home, {"in/a.md": f"---\nname: a\ndescription: Helps.\ntools: Read\n{'-' * 40}\nHelp.\n---\nMore."})
    assert fleet("import", "in").code == 0
    agent = load_home(home, {}).agents["a"]
    assert (agent.instructions, set(agent.grants)) == ("Help.\n---\nMore.", {"read_file"})


@pytest.mark.parametrize("tools", ["Bash", "Bash(git diff:*)"])
def test_an_agent_that_would_run_git_is_pointed_to_the_git_tool(fleet, home, tools):
    write(home, {"in/a.md": subagent("a", f"tools: {tools}")})
    assert '"git: allow"' in " ".join(fleet("import", "in").out.split())


def test_a_skills_description_may_hold_a_colon(home):
    skill = "---\nname: maps\ndescription: Use when: a map is asked for.\n---\nBody\n"
    write(home, {"agents/scout/instructions.md": "Look.", "agents/scout/skills/maps/SKILL.md": skill})
    assert load_home(home, {}).agents["scout"].skills[0].description == "Use when: a map is asked for."
