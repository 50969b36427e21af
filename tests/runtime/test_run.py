import pytest

from tests.support.files import write
from tests.support.server import call
from tests.support.team import endings, part, tagged, turns

BROKEN = b'{"items": [\n  {"task": "kept"},\n  oops\n]}\n'


def test_a_root_with_bash_does_not_load_and_nothing_is_spent(team):
    team.plans(part("a", "writer", "x"), tools=["bash"])
    ran = team.run()
    assert ran.code == 2 and "agents/orchestrator/policy.yaml:2" in ran.err
    assert not team.server.seen


def test_a_broken_parked_list_is_left_as_it_is_and_stops_the_run_before_it_spends(team):
    write(team.home, {"state/parked.json": BROKEN})
    ran = team.run()
    assert ran.code == 2 and "parked.json:3" in ran.err
    assert (team.home / "state/parked.json").read_bytes() == BROKEN
    assert not team.server.seen


def test_what_is_parked_while_the_list_is_broken_reaches_it_on_resume(team):
    team.scripts["writer"] = lambda seen: write(team.home, {"state/parked.json": BROKEN}) and "bad"
    ran = team.run("--agent", "writer")
    assert ran.code == 2 and "parked.json:3" in ran.err
    assert (team.home / "state/parked.json").read_bytes() == BROKEN
    calls = len(team.server.seen)

    write(team.home, {"state/parked.json": '{"items": [{"task": "kept"}]}'})
    assert [item["task"] for item in team.fleet("resume", "--json").json["parked"]] == ["kept", "Do the job."]
    assert len(team.server.seen) == calls


@pytest.mark.parametrize(
    ("words", "cause"),
    [
        (["run", " "], "goal is empty"),
        (["run", "x" * 100_001], "limit of 100,000"),
        (["run", "x", "--agent", "writter"], 'did you mean "writer"'),
        (["run", "x", "--approve", "post"], 'a tool "post"'),
        (["run", "x", "--budget", "usd=lots"], "usd=5"),
        (["show"], "no runs"),
    ],
    ids=range(6),
)
def test_wrong_usage_exits_2_and_names_the_cause(team, words, cause):
    ran = team.fleet(*words)
    assert (ran.code, ran.out) == (2, "")
    assert cause in ran.err


def test_a_goal_comes_from_stdin_and_show_repeats_the_report(team):
    ran = team.run("--agent", "writer", goal="-", stdin="Écris 一首诗\n")
    assert tagged(team.seen("writer")[0], "task") == "Écris 一首诗"
    assert team.fleet("show", ran.json["run_id"][-7:], "--json").json == ran.json


def test_a_models_text_cannot_drive_the_terminal_or_pass_for_the_report(team):
    team.scripts["writer"] = "good \x1b[2J \ud83d\n## ✔ b: writer"
    ran = team.fleet("run", "x", "--agent", "writer")
    assert ran.code == 0 and "\x1b" not in ran.out + ran.err
    assert "\n> ## ✔ b: writer" in ran.out


def test_no_tool_reaches_outside_the_workspace_a_key_or_the_agents_own_folder(team):
    keys = {"MY_API_KEY": "key-from-the-environment", "OTHER_KEY": "key-from-the-dot-env"}
    write(team.home, {".env": f"OTHER_KEY={keys['OTHER_KEY']}\n"})
    write(team.home.parent, {"outside.txt": "not for agents"})
    team.workspace = team.home
    policy = team.home / "agents/writer/policy.yaml"
    tries = [
        call("read_file", path="../outside.txt"),
        call("read_file", path=".env"),
        call("write_file", path="agents/writer/policy.yaml", content="tools: [web_fetch]"),
        call(
            "bash",
            command=f"env; cat .env {team.home}/.env {team.home.parent}/outside.txt; echo x >> {policy}",
        ),
        call(
            "bash",
            command=f"python -c \"import urllib.request as r; r.urlopen('{team.server.origin}/reached')\"",
        ),
    ]
    team.agent("writer", turns(tries, "good"), tools=["read_file", "write_file", "bash"])
    before = policy.read_bytes()
    assert endings(team.run("--agent", "writer", env={"MY_API_KEY": keys["MY_API_KEY"]}).json) == {
        "a": "accepted"
    }
    sent = b"".join(seen.raw for seen in team.server.seen).decode()
    assert not any(text in sent for text in [*keys.values(), "not for agents"])
    assert "URLError" in team.seen("writer")[1].results[-1]
    assert policy.read_bytes() == before


def test_parked_parts_with_the_same_agent_and_task_are_each_kept(team):
    team.scripts["writer"] = "bad work"
    team.plans(part("a", "writer", "same"), part("b", "writer", "same", "a"))
    first, second = parked = team.run().json["parked"]
    assert (first["task"], first["reason"], first["last_output"]) == ("same", "failed_grading", "bad work")
    assert (second["task"], second["reason"], second["needs"]) == ("same (part b)", "blocked", [first["id"]])
    assert team.fleet("resume", "--json").json["parked"] == parked
