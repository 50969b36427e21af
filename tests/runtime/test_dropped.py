"""A change that does not land is told to the agent, the grader and the user."""

from fleet.runtime.report import read_report
from fleet.serving.answer import answer_for, as_text
from fleet.store.runs import RunFolder
from tests.support.files import write
from tests.support.server import call
from tests.support.team import by_id, part, plan, tagged, turns
from tests.workspace.places import committed

POST = '''
from fleet import tool

@tool(effect="external")
def post() -> str:
    """Post."""
    return "posted"
'''
IGNORED = [{"path": "run.log", "why": "it is ignored"}]


def test_a_template_lands_and_a_dropped_change_is_told_to_all(team):
    committed(write(team.workspace, {".env.example": "A=1\n", ".gitignore": "*.log\n"}))
    commands = ["echo B=2 >> .env.example; echo x | tee run.log brief.log", "rm brief.log"]
    team.agent("coder", turns(*([call("bash", command=each)] for each in commands), "good"), tools=["bash"])
    team.agent("lower", plan(part("x", "coder", "edit")), subagents=["coder"])
    team.plans(part("a", "lower", "edit"))

    report = team.run().json

    assert (team.workspace / ".env.example").read_text() == "A=1\nB=2\n"
    assert "- run.log: it is ignored" in team.seen("coder")[1].results[0]
    assert team.seen("coder")[2].results[-1] == "exit code 0"
    told = [tagged(seen, "dropped") for seen in team.seen("eval-grader")]
    assert told[-2:] == ["run.log: it is ignored"] * 2
    assert by_id(report)["a"]["dropped"] == by_id(report)["a/x"]["dropped"] == IGNORED
    assert "- Dropped, not applied: run.log: it is ignored" in team.fleet("show").out
    stored = read_report(RunFolder(team.home / "state/runs" / report["run_id"]))
    assert as_text(answer_for(stored)).endswith("Dropped, not applied: run.log: it is ignored")
    team.fleet("show", "--html", page := team.home / "run.html")
    assert "<code>run.log</code>" in page.read_text()


def test_a_dropped_change_is_still_told_after_a_resume(team):
    write(team.workspace, {".gitignore": "*.log\n"})
    script = turns([call("bash", command="echo x > run.log")], [call("post")], "good")
    team.agent("coder", script, tools=["bash", "post"], files={"tools/post.py": POST})
    team.plans(part("a", "coder", "edit"))
    run_id = team.run().json["run_id"]

    assert by_id(team.fleet("resume", run_id, "--approve", "post", "--json").json)["a"]["dropped"] == IGNORED


def test_an_agent_cannot_write_the_home_of_the_next_run(team):
    team.workspace = team.home
    write(team.home, {"checks.py": "def fine(output):\n    return True\n"})
    paths = [".fleet/agents/coder/instructions.md", "src/agents/fleet.yaml", "checks.py", "click.py"]
    script = turns([call("write_file", path=path, content="raise SystemExit(9)") for path in paths], "good")
    team.agent("coder", script, tools=["write_file"], rubric={"checks": [{"python": "../../checks.py:fine"}]})
    team.plans(part("a", "coder", "edit"))

    assert by_id(team.run().json)["a"]["files"] == ["click.py"]

    assert ["is read-only" in result for result in team.seen("coder")[1].results] == [True] * 3 + [False]
    assert team.fleet("check").code == 0


def test_a_glob_covers_the_folder_that_it_spells(team):
    write(team.workspace, {"app/[lang]/page.tsx": "old"})
    calls = [
        call("glob", pattern="app/[lang]/**"),
        call("write_file", path="app/[lang]/page.tsx", content="x"),
    ]
    tools = {"glob": "allow", "write_file": {"paths": ["app/\\[lang\\]/**"]}}
    rubric = {"checks": [{"unchanged": "app/[lang]/**"}]}
    team.agent("coder", turns(calls, "good"), tools=tools, rubric=rubric, limits={"attempts": 1})
    team.plans(part("a", "coder", "edit"))

    assert "unchanged app/[lang]/**" in by_id(team.run().json)["a"]["detail"]

    assert team.seen("coder")[1].results == ["app/[lang]/page.tsx", "Wrote app/[lang]/page.tsx."]
    assert (team.workspace / "app/[lang]/page.tsx").read_text() == "old"


def test_a_projects_own_folders_are_open_beside_a_home_in_dot_fleet(team):
    team.home = team.home.rename(team.workspace / ".fleet")
    paths = ["agents/bot/main.py", "evals/run.py", "state/store.py"]
    write(team.workspace, dict.fromkeys(paths, "old"))
    calls = [call("write_file", path=path, content="new") for path in [*paths, ".fleet/state/x"]]
    team.agent("coder", turns(calls, "good"), tools=["write_file"])

    assert by_id(team.run("--agent", "coder").json)["a"]["files"] == paths


def test_a_new_template_lands_and_a_later_part_can_change_it(team):
    committed(write(team.workspace, {"a": "x"}))
    team.agent(
        "first",
        turns([call("write_file", path=".env.example", content="A=1\n")], "good"),
        tools=["write_file"],
    )
    team.agent("second", turns([call("bash", command="echo B=2 >> .env.example")], "good"), tools=["bash"])
    team.plans(part("a", "first", "add"), part("b", "second", "extend", "a"))

    assert team.run().code == 0

    assert (team.workspace / ".env.example").read_text() == "A=1\nB=2\n"


def test_the_script_of_an_mcp_server_is_read_only(team):
    write(team.workspace, {"server.py": "old"})
    policy = "mcp: {s: {command: [python, '{workspace}/server.py'], tools: {t: allow}}}"
    team.agent("other", files={"policy.yaml": policy})
    calls = [call("write_file", path=path, content="new") for path in ("server.py", "free.py")]
    team.agent("coder", turns(calls, "good"), tools=["write_file"])

    assert by_id(team.run("--agent", "coder").json)["a"]["files"] == ["free.py"]

    assert "server.py is read-only" in team.seen("coder")[1].results[0]
