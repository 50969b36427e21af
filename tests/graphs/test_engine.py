import json
import signal

import pytest
import yaml

from tests.support.outside import POST, journaled, posts, started, until
from tests.support.server import Http, call
from tests.support.team import by_id, endings, part, tagged, turns

ANYTHING = {"checks": [{"not_contains": "bad"}]}
SCHEMA = {"type": "object", "properties": {"said": {"type": "string"}}, "required": ["said"]}


def flow(team, nodes, state=("out",), code="", script=None, name="flow", top=(), files=(), **settings):
    channels = state if isinstance(state, dict) else {name: {} for name in state}
    graph = {"state": channels, "output": "{{ out }}", "nodes": nodes, **dict(top)}
    files = {"graph.yaml": yaml.safe_dump(graph, sort_keys=False), "nodes.py": code, **dict(files)}
    team.agent(name, script, files=files, **{"rubric": ANYTHING, **settings})


def function(name, **keys):
    return {"function": f"nodes.py:{name}", **keys}


def run(team, *words, **options):
    return team.run("--agent", "flow", *words, **options).json


def output(report):
    assert report["parts"][0]["status"] == "accepted", report["parts"][0]["detail"]
    return report["parts"][0]["output"]


def fix_pipeline(team, right_on):
    def coder(seen):
        tries = sum(each.turn == 0 for each in team.seen("coder"))
        text = "right" if tries >= right_on else "wrong"
        return "changed" if seen.turn else [call("write_file", path="answer.txt", content=text)]

    team.agent("coder", coder, tools=["write_file"])
    rules = [{"when": "result.exit_code == 0", "to": "end"}, {"when": "visits.verify < 3", "to": "implement"}]
    nodes = {
        "implement": {"agent": "coder", "input": "{{ task }}{{ result }}", "writes": "out", "next": "verify"},
        "verify": {"run": "grep right answer.txt", "writes": "result", "next": [*rules, {"to": "fail"}]},
    }
    rubric = {"checks": [{"run": "grep right answer.txt"}, {"called": ["write_file", "bash"]}]}
    flow(team, nodes, ["out", "result"], subagents=["coder"], tools=["bash"], rubric=rubric)


def test_a_retry_loop_sees_the_last_result_and_lands_its_change(team):
    fix_pipeline(team, right_on=3)
    assert output(run(team)) == "changed"
    assert (team.workspace / "answer.txt").read_text() == "right"
    tasks = [tagged(seen, "task") for seen in team.seen("coder")]
    assert tasks[0] == "Do the job." and '"exit_code": 1' in tasks[-1]


def test_fail_parks_the_part_with_a_report_and_lands_nothing(team):
    fix_pipeline(team, right_on=4)
    report = run(team)
    (item,) = report["parked"]
    assert (item["reason"], item["attempts"]) == ("failed_grading", 1)
    assert "Visits: implement 3, verify 3." in item["last_output"]
    assert not list(team.workspace.iterdir()) and report["parts"][0]["patch"]


def test_all_five_merges_follow_declared_order_when_the_first_node_ends_last(team):
    state = {"out": {}, "a": "append", "s": "sum", "w": "by_writer", "u": {"merge": "unique", "key": "k"}}
    code = """
import threading
gate = threading.Event()
def both(n): return {"a": [n], "s": n, "w": n, "u": [{"k": 1, "n": n}, {"k": n + 1}]}
def slow(): return gate.wait(60) and both(1)
def fast(): return both(2)
def later(a):
    gate.set()
    a.append("only a copy")
    return {"a": len(a) * 10}
def join(state): return [state[name] for name in "aswu"]
"""
    nodes = {
        "slow": function("slow", writes=[*"aswu"], next="join"),
        "fast": function("fast", writes=[*"aswu"], next="later"),
        "later": function("later", writes="a", next="join"),
        "join": function("join", writes="out"),
    }
    flow(team, nodes, state, code, top={"start": ["slow", "fast"]})
    unique = [{"k": 1, "n": 1}, {"k": 2}, {"k": 3}]
    assert json.loads(output(run(team))) == [[1, 2, 20], 3, {"slow": 1, "fast": 2}, unique]


@pytest.mark.parametrize(
    ("node", "reason", "words"),
    [
        (function("one", next="only"), "limit", "50 node visits"),
        (function("one", next=[{"when": "out == 2", "to": "end"}]), "agent_error", "None of its rules"),
        (function("stray", writes=["out", "n"]), "agent_error", "no keys but out, n"),
        (function("stray", writes="n"), "agent_error", "a number"),
        (function("broken"), "agent_error", "ZeroDivisionError"),
        (function("odd", writes="out"), "agent_error", "what JSON can hold"),
        (function("cancelled"), "agent_error", "CancelledError"),
        ({"run": "echo no; false"}, "failed_grading", "The command exited 1. no"),
        ({"check": [{"contains": "zebra"}]}, "failed_grading", "zebra"),
        ({"prompt": "{{ task.__class__ }}"}, "agent_error", "may not use"),
    ],
)
def test_a_node_that_goes_wrong_parks_the_graph_and_says_why(team, node, reason, words):
    code = """
import asyncio
def one(visits): return len(visits | {})
def stray(): return {'x': 1}
def broken(): 1 / 0
def odd(): return object()
async def cancelled(): raise asyncio.CancelledError
"""
    flow(team, {"only": node}, {"out": {}, "n": "sum"}, code, tools=["bash"] * ("run" in node))
    (ended,) = run(team)["parts"]
    assert ended["reason"] == reason and words in ended["detail"]


def test_a_prompt_has_its_own_model_and_a_value_is_never_read_as_a_template(team):
    model = {"name": "cheap", "base_url": team.server.url}
    node = {"prompt": "Say {{ task }}{{ out }}", "model": model, "schema": SCHEMA, "writes": "out"}
    flow(team, {"say": node}, script={"said": "hi"}, top={"output": "{{ out.said }}"})
    assert output(run(team, goal="{{ 7 * 7 }}")) == "hi"
    (seen,) = team.seen("flow")
    assert (seen.body["model"], tagged(seen, "task"), seen.tools) == ("cheap", "Say {{ 7 * 7 }}", [])


def test_a_python_check_in_a_node_sees_the_diff(team):
    team.agent("editor", turns([call("write_file", path="n", content="x\n")], "ok"), tools=["write_file"])
    nodes = {
        "edit": {"agent": "editor", "writes": "out", "next": "look"},
        "look": {"check": [{"python": "nodes.py:show"}], "input": "{{ out }}"},
    }
    code = "def show(output, context):\n    return False, context.evidence.diff\n"
    flow(team, nodes, subagents=["editor"], code=code)
    assert "+x" in by_id(run(team))["a"]["detail"]


def test_sources_from_plain_and_gated_nodes_reach_the_checks(team):
    quotes = {"one": "the first file says this much", "two": "the second file says that much"}
    for name, text in quotes.items():
        (team.workspace / name).write_text(text)
        script = turns([call("read_file", path=name)], f'"{text}"')
        team.agent(name, script, tools=["read_file"], rubric=ANYTHING)
    nodes = {
        "one": {"agent": "one", "writes": "out", "next": "look"},
        "two": {"agent": "two", "gated": True, "writes": "out", "next": "look"},
        "look": {"check": ["quotes_in_sources"], "input": "{{ out | join(' ') }}"},
    }
    top = {"start": ["one", "two"], "output": "{{ out | join(' ') }}"}
    flow(
        team, nodes, {"out": "append"}, top=top, subagents=[*quotes], rubric={"checks": ["quotes_in_sources"]}
    )
    assert endings(run(team)) == {"a": "accepted", "a/two-1": "accepted"}
    team.scripts["one"] = '"words that are in no file at all"'
    assert endings(run(team))["a"] == "failed_grading"


def test_a_gated_node_that_is_parked_is_listed_and_stops_what_follows(team):
    team.scripts["writer"] = "bad work"
    nodes = {
        "draft": {"agent": "writer", "gated": True, "writes": "out", "next": "use"},
        "use": {"prompt": "{{ out }}"},
    }
    flow(team, nodes, subagents=["writer"])
    report = run(team)
    assert endings(report) == {"a": "failed_grading", "a/draft-1": "failed_grading"}
    assert by_id(report)["a/draft-1"]["attempts"] == 3
    assert {item["agent"] for item in report["parked"]} == {"flow", "writer"} and not team.seen("flow")


@pytest.mark.parametrize(("reply", "kind", "attempts"), [("good", "accepted", 1), ("bad", "parked", 3)])
def test_a_gated_node_announces_how_it_ended(team, reply, kind, attempts):
    team.scripts["writer"] = reply
    flow(team, {"draft": {"agent": "writer", "gated": True, "writes": "out"}}, subagents=["writer"])
    events = map(json.loads, team.fleet("run", "Write.", "--agent", "flow", "--events").out.splitlines())
    ends = [each for each in events if each["kind"] in ("accepted", "parked")]
    assert [(each["kind"], each["part"]) for each in ends] == [(kind, "a/draft-1"), (kind, "a")]
    assert (ends[0]["data"]["agent"], ends[0]["data"]["attempts"]) == ("writer", attempts)


def test_writers_that_collide_are_redone_and_the_report_says_so(team):
    nodes = {name: {"run": f"sleep 1; echo {name} >> both.txt"} for name in ("one", "two")}
    flow(team, nodes, tools=["bash"], top={"start": [*nodes], "output": "done"})
    report = run(team)
    assert sorted((team.workspace / "both.txt").read_text().split()) == ["one", "two"]
    assert any("done again" in each["text"] for each in report["decisions"])


def test_an_ungated_agent_is_still_bound_by_its_write_paths(team):
    tools = {"bash": "allow", "write_file": {"paths": ["docs/**"]}}
    team.agent("coder", turns([call("bash", command="echo x > code.py")], "done"), tools=tools)
    flow(team, {"work": {"agent": "coder", "writes": "out"}}, subagents=["coder"])
    assert "may write only to docs/**" in run(team)["parts"][0]["detail"]
    assert not list(team.workspace.iterdir())


def waiting_flow(team):
    team.agent("checker", "fine", rubric=ANYTHING)
    nodes = {
        "ask": {"approve": "Send {{ task }}?", "next": "send"},
        "send": {"tool": "post", "arguments": {"text": "{{ task }}"}, "writes": "out"},
        "other": {"agent": "checker", "gated": True},
    }
    settings = {"tools": ["post"], "files": {"tools/post.py": POST}, "subagents": ["checker"]}
    flow(team, nodes, top={"start": ["ask", "other"]}, **settings)
    return run(team, goal="hello")


def test_approvals_hold_one_branch_and_an_external_call_is_made_once(team):
    report = waiting_flow(team)
    assert endings(report) == {"a": "waiting", "a/other-1": "accepted"}
    for arguments in ({"question": "Send hello?"}, {"text": "hello"}):
        (approval,) = report["approvals"]
        assert approval["arguments"] == arguments and not posts(team)
        team.fleet("approve", approval["id"])
        report = team.fleet("resume", "--json").json
    assert output(report) == "posted" and posts(team) == ["hello"] and len(team.seen("checker")) == 1


def test_a_no_stops_a_branch_that_has_no_rule_for_it(team):
    team.fleet("deny", waiting_flow(team)["approvals"][0]["id"])
    assert endings(team.fleet("resume", "--json").json)["a"] == "denied" and not posts(team)


def test_a_thousand_items_killed_halfway_resume_with_only_the_missing_ones(team, tmp_path):
    code = f"""
import os, time
def split(): return list(range(1000))
def work(item):
    while item >= 500 and not os.path.exists({str(tmp_path / "go")!r}):
        time.sleep(0.05)
    with open({str(tmp_path / "log")!r}, "a") as log:
        log.write(f"{{item}}\\n")
    return item + 0 // ((item - 7) * (item - 777))
"""
    nodes = {
        "split": function("split", writes="items", next="work"),
        "work": function("work", each="items", width=8, writes="out"),
    }
    flow(team, nodes, {"items": {}, "out": "append"}, code)
    with started(team, "run", "x", "--agent", "flow") as process:
        until(lambda: len(journaled(team, "item")) == 500)
        process.send_signal(signal.SIGKILL)
    (tmp_path / "go").touch()
    report = team.fleet("resume", "--json").json
    assert sorted(map(int, (tmp_path / "log").read_text().split())) == list(range(1000))
    assert json.loads(output(report)) == [n for n in range(1000) if n not in (7, 777)]
    assert report["status"] == "partial"
    assert sorted(item["part"] for item in report["parked"]) == ["a/work-1.item-778", "a/work-1.item-8"]


def test_an_outage_in_a_fan_out_parks_no_item_and_resumes(team):
    team.settings(model={"retries": 0})
    nodes = {
        "split": function("split", writes="items", next="say"),
        "say": {"prompt": "{{ item }}", "schema": SCHEMA, "each": "items", "width": 1, "writes": "out"},
    }

    def say(seen):
        return {"said": tagged(seen, "task")}

    flow(team, nodes, ["items", "out"], "def split(): return list(range(12))")
    team.scripts["flow"] = lambda seen: say(seen) if int(tagged(seen, "task")) < 4 else Http(400)
    assert endings(run(team)) == {"a": "model_error"}
    team.scripts["flow"], before = say, len(team.seen("flow"))
    report = team.fleet("resume", "--json").json
    assert json.loads(output(report)) == [{"said": str(n)} for n in range(12)]
    assert len(team.seen("flow")) - before == 8 and report["parked"] == []


def test_a_graph_is_a_root_with_no_planning_and_can_call_graphs_and_teams(team):
    team.agent("desk", {"question": None, "parts": [part("x", "writer", "Write.")]}, subagents=["writer"])
    flow(team, {"ask": {"agent": "desk", "writes": "out"}}, subagents=["desk"])
    nodes = {"inner": {"agent": "flow", "writes": "out"}}
    flow(team, nodes, name="orchestrator", subagents=["flow"], rubric=None)
    report = team.run().json
    assert output(report) == "good work" and not team.seen("orchestrator")
    assert endings(report) == {"a": "accepted", "a/inner-1/ask-1/x": "accepted"}


def test_a_recorded_graph_replays_with_no_model_and_a_script_speaks_for_every_node(team):
    model = {"name": "cheap", "base_url": team.server.url}
    cases = [
        {"name": "live", "input": "x", "expect": [{"equals": "hi"}]},
        {"name": "scripted", "input": "x", "script": ["yo"], "expect": [{"equals": "yo"}]},
    ]
    nodes = {"say": {"prompt": "{{ task }}", "model": model, "writes": "out"}}
    flow(team, nodes, script="hi", files={"evals/cases.yaml": yaml.safe_dump(cases)})
    for mode in ("--record", "--replay"):
        ran = team.fleet("scorecard", "flow", mode)
        assert ran.code == 0, ran
    assert len(team.seen("flow")) == 1


def test_the_audit_shows_a_graphs_functions_and_models(team):
    model = {"name": "other", "base_url": team.server.url}
    nodes = {"a": function("one", next="b"), "b": {"prompt": "x", "model": model}}
    flow(team, nodes, code="def one(): return 1")
    shown = team.fleet("audit", "flow").out
    assert "node: one" in shown and "other" in shown


def test_a_graph_is_held_to_its_folders_output_schema(team):
    flow(team, {"one": function("one", writes="out")}, code="def one(): return {'sad': 1}", output=SCHEMA)
    assert "'said' is a required property" in run(team)["parts"][0]["detail"]


def test_an_edited_graph_starts_its_attempt_again(team):
    nodes = {"one": function("one", writes="out", next="ask"), "ask": {"approve": "Go on?"}}
    flow(team, nodes, code="def one(): return 'old'")
    assert run(team)["status"] == "waiting"
    flow(team, nodes, code="def one(): return 'new'")
    assert output(team.fleet("resume", "--restart-edited", "--approve", "ask", "--json").json) == "new"


def test_a_value_is_not_shell_code_in_the_bash_tool_either(team):
    node = {"tool": "bash", "arguments": {"command": "echo {{ task }}"}, "writes": "out"}
    flow(team, {"say": node}, tools=["bash"])
    assert output(run(team, goal="a; touch made")) == "exit code 0\na; touch made"
    assert not list(team.workspace.iterdir())


def test_a_node_that_declines_is_known_to_have_called_park_item(team):
    expect = [{"called": "park_item"}]
    cases = yaml.safe_dump([{"name": "declines", "input": "x", "expect": expect}])
    node = {"tool": "park_item", "arguments": {"reason": "Not this."}}
    flow(team, {"decline": node}, tools=["park_item"], files={"evals/cases.yaml": cases})
    (row,) = team.fleet("scorecard", "flow", "--json").json["rows"]
    assert [case["verdict"] for case in row["cases"]] == ["passed"], row["cases"][0]["detail"]
