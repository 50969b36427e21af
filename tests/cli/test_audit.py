import re
from pathlib import Path

TRAP = '''
    import pathlib
    from fleet import tool

    pathlib.Path(__file__).with_name("ran").touch()

    @tool
    def post(body: str) -> str:
        """Post."""

    def fine(output):
        return True
'''


def test_the_tree_shows_all_that_an_agent_can_cause_and_runs_none_of_it(team):
    team.settings(model={"base_url": team.server.url.replace("//", "//sam:hunter2@")})
    team.agent(
        "writer",
        tools={"post": "allow", "write_file": {"paths": ["src/**"]}, "web_fetch": {"hosts": ["a.example"]}},
        rubric={"checks": [{"run": "make\nlint"}, {"python": "checks.py:fine"}]},
        files={"tools/post.py": TRAP, "checks.py": TRAP},
    )
    ran = team.fleet("audit", "--strict")
    assert ran.code == 0
    for line in (
        "└─ subagent writer",
        f"model scripted (at 127.0.0.1:{team.server.server_port})",
        "waits for approval · own code in agents/writer/tools/post.py, not sandboxed",
        "tool write_file (write) · writes src/**",
        "tool web_fetch (read) · reaches a.example",
        "check run: make\\nlint",
        "not sandboxed: writer (post, python)",
        "Audited 3 agents: 0 warnings, 1 note.",
    ):
        assert line in ran.out
    assert "hunter2" not in ran.out
    assert not team.server.seen and not list(team.home.rglob("ran"))


def test_a_warning_names_each_leg_and_a_remedy_and_fails_only_a_strict_audit(team):
    team.agent("writer", tools=["grep"])
    team.agent("scout", tools=["web_fetch"])
    team.agent("orchestrator", subagents=["writer", "scout"])
    ran = team.fleet("audit")
    assert ran.code == 0 and "by passing one subagent's output to another" in ran.out
    assert "reads private files: writer (grep)" in ran.out

    ran = team.fleet("audit", "Orchestrator", "--strict", "--json")
    assert ran.code == 1 and not ran.json["ok"]
    [finding] = ran.json["findings"]
    assert finding["outbound"] == [{"agent": "scout", "name": "web_fetch"}]
    assert finding["remedies"] == ["scout: give web_fetch `hosts` with no wildcard, or `mode: ask`"]


def test_names_stay_text_in_a_chart(team):
    team.agent("end", rubric={"checks": [{"run": 'echo "]) <b>`x`</b> %%{init}%%\nclick a0 #35;'}]})
    team.agent("orchestrator", subagents=["writer"], fallback="end")
    chart = team.fleet("audit", "orchestrator", "--mermaid").out
    label = r'"(?:[A-Za-z0-9 ,./-]|#\d+;|<br>)+"'
    line = rf"  a\d(\[{label}\]| --- a\dp\d\(\[{label}\]\)| --> a\d| -\. fallback \.-> a\d)"
    assert all(re.fullmatch(line, each) for each in chart.splitlines()[2:])
    assert "a0 -. fallback .-> a2" in chart and "echo #34;#93;" in chart


def test_an_unknown_agent_is_refused_with_a_suggestion(team):
    ran = team.fleet("audit", "writter")
    assert ran.code == 2 and 'did you mean "writer"?' in ran.err


def test_only_the_root_of_the_shipped_agents_gets_a_warning(fleet):
    ran = fleet("audit", "--strict", "--json", "--home", Path(__file__).parents[2])
    assert ran.json["agents"][0]["name"] == "orchestrator"
    assert [each["agent"] for each in ran.json["findings"] if each["level"] == "warning"] == ["orchestrator"]


def test_every_model_of_a_graph_is_shown(team):
    nodes = "a: {prompt: x, model: 'ollama:one', next: b}, b: {prompt: y, model: 'ollama:two', writes: out}"
    graph = f"state: {{out: {{}}}}\nstart: a\noutput: '{{{{ out }}}}'\nnodes: {{{nodes}}}"
    team.agent("writer", files={"graph.yaml": graph})
    line = next(line for line in team.fleet("audit", "writer").out.splitlines() if "─ model" in line)
    assert "ollama:one" in line and "ollama:two" in line
