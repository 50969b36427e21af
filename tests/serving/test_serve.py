import contextlib
import http.client
import json
import os
import socket
import subprocess
import threading
from urllib.parse import urlsplit

import pytest
import yaml

from fleet.config import load_home
from fleet.runtime.approvals import decide
from fleet.runtime.report import read_report
from fleet.store.approvals import Decision
from fleet.store.runs import RunFolder
from fleet.types.errors import LoadError
from tests.support.command import FLEET
from tests.support.evals import Scored, case, give
from tests.support.files import write
from tests.support.in_process import resume, start, stored
from tests.support.outside import until
from tests.support.server import Http, ScriptedServer, call
from tests.support.team import Team, by_id, endings, part, turns

TOKEN = "a-token-for-these-tests-only"
TOOLS = '''
import os
from fleet import tool

@tool(effect="read")
def shout() -> str:
    """Make noise."""
    print("noise", flush=True)
    os.system("echo more noise; cat")
    return "shouted"

@tool
def post() -> str:
    """Post."""
    return "posted"
'''


def with_tools(team, name, *replies):
    team.agent(name, turns(*replies), tools=["shout", "post"], files={"tools/own.py": TOOLS})


@contextlib.contextmanager
def serving(team, *words):
    command = [*FLEET, "serve", *words, "--home", team.home]
    env = {**os.environ, "FLEET_SERVE_TOKEN": TOKEN}
    with (team.home / "log").open("w+") as log:
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": log}
        with subprocess.Popen(command, cwd=team.workspace, env=env, text=True, **pipes) as process:
            try:
                while not (said := (team.home / "log").read_text()).endswith("\n"):
                    with contextlib.suppress(subprocess.TimeoutExpired):
                        assert process.wait(0.05) is None
                team.url = said.split()[-1]
                yield process
            finally:
                process.terminate()
                process.wait()
    assert "Traceback" not in (team.home / "log").read_text()


@pytest.fixture(scope="module")
def far(tmp_path_factory):
    """Another home, served over HTTP."""
    team = Team(tmp_path_factory.mktemp("far"), ScriptedServer, None)
    team.agent("poet", lambda seen: "a rhyme, mended" if "<verdict>" in seen.text else "a rhyme")
    team.agent("bungler", "bad work")
    with_tools(team, "poster", [call("post")], "it is posted")
    team.plans(part("x", "poet", "Rhyme."), part("y", "writer", "Write."))
    with serving(team, "poet", "bungler", "poster", "orchestrator", "--http", "--port", "0") as process:
        yield team
    assert process.returncode == 130
    team.server.stop()


@pytest.fixture
def stand_in(team, far, monkeypatch):
    monkeypatch.setenv("FAR", TOKEN)
    far.server.seen.clear()

    def add(name, rubric=None, **remote):
        settings = {
            "description": "Works far away.",
            "remote": {"url": far.url, "token_env": "FAR", **remote},
        }
        files = {"agent.yaml": settings, **({"rubric.yaml": rubric} if rubric else {})}
        write(team.home / "agents" / name, {file: yaml.safe_dump(each) for file, each in files.items()})

    return add


def test_a_goal_runs_across_two_homes_and_is_gated_in_both(team, far, stand_in):
    stand_in("bard", {"checks": [{"contains": "mended"}]}, agent="poet")
    team.plans(part("a", "writer", "Draft."), part("b", "bard", "Make it rhyme.", "a"))
    ran = team.run()
    assert ran.code == 0, ran.err
    assert (by_id(ran.json)["b"]["output"], by_id(ran.json)["b"]["attempts"]) == ("a rhyme, mended", 2)
    first, second = far.seen("poet")
    assert "Make it rhyme." in first.text and "good work" in first.text and 'contains "mended"' in second.text
    assert len(far.seen("eval-grader")) == 2
    assert TOKEN.encode() not in stored(team) + stored(far)
    assert f"stands in for poet · reaches {urlsplit(far.url).netloc}" in team.fleet("audit").out


def test_a_served_root_plans_and_gives_every_parts_output(team, stand_in):
    stand_in("firm", agent="orchestrator")
    assert start(team, "firm")["parts"][0]["output"] == "a rhyme\n\ngood work"


def test_a_resume_does_not_call_again_for_an_answer_that_it_has(team, far, stand_in):
    stand_in("poet")
    grader, team.scripts["eval-grader"] = team.scripts["eval-grader"], lambda seen: Http(401)
    assert endings(start(team, "poet")) == {"a": "model_error"}
    team.scripts["eval-grader"] = grader
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        stand_in("poet", url=f"http://127.0.0.1:{closed.getsockname()[1]}/mcp")
        assert resume(team)["status"] == "done"


def test_work_that_is_parked_there_is_parked_here_with_no_output(team, far, stand_in):
    stand_in("bungler")
    report = start(team, "bungler")
    [parked] = report["parts"]
    assert (parked["reason"], parked["attempts"]) == ("agent_error", 1)
    assert "answered parked" in parked["detail"] and "failed_grading: It is bad." in parked["detail"]
    assert report["parked"][0]["last_output"] is None and b"bad work" not in stored(team)


def test_a_call_that_waits_there_goes_on_in_the_same_run_once_approved(team, far, stand_in):
    stand_in("poster")
    [parked] = start(team, "poster")["parts"]
    assert parked["reason"] == "remote_error"
    runs = RunFolder.all(far.home / "state")
    decide(far.home / "state", parked["detail"].split("fleet approve ")[1][:8], Decision(True))
    assert resume(team)["parts"][0]["output"] == "it is posted"
    assert RunFolder.all(far.home / "state") == runs and len(far.seen("poster")) == 2


def test_a_remote_that_is_down_or_refuses_parks_the_part_until_a_resume(team, stand_in, monkeypatch):
    def cause(report):
        assert endings(report) == {"a": "remote_error"}
        return report["parts"][0]["detail"]

    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        stand_in("poet", url=f"http://127.0.0.1:{closed.getsockname()[1]}/mcp")
        assert "cannot be reached" in cause(start(team, "poet"))
    stand_in("poet", agent="writer")
    assert 'unknown agent "writer"' in cause(resume(team))
    stand_in("poet")
    monkeypatch.setenv("FAR", "not-the-token")
    assert "refused the token" in cause(resume(team))
    monkeypatch.setenv("FAR", TOKEN)
    assert resume(team)["status"] == "done"


def test_calls_run_at_the_same_time(team, far, stand_in, monkeypatch):
    both = threading.Barrier(2, timeout=60)
    monkeypatch.setitem(far.scripts, "poet", lambda seen: f"rhyme {both.wait()}")
    stand_in("poet")
    team.plans(part("a", "poet", "One."), part("b", "poet", "Two."))
    assert {each["output"] for each in start(team)["parts"]} == {"rhyme 0", "rhyme 1"}


def test_a_replay_calls_no_remote(team, far, stand_in):
    stand_in("poet")
    give(team, "poet", case("rhymes", {"contains": "rhyme"}))
    assert Scored(team, "--record").verdicts == Scored(team, "--replay").verdicts == {"rhymes": "passed"}
    assert len(far.seen("poet")) == 1


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({}, 200),
        ({"Authorization": None}, 401),
        ({"Authorization": f"Bearer {TOKEN}x"}, 401),
        ({"Authorization": "Bearer é"}, 401),
        ({"Authorization": f"Basic {TOKEN}"}, 401),
        ({"Host": "other.invalid"}, 421),
        ({"Origin": "http://other.invalid"}, 403),
        ({"Content-Length": "2000001"}, 413),
    ],
)
def test_only_a_request_with_the_token_and_within_bounds_starts_a_run(far, headers, status):
    runs = len(RunFolder.all(far.home / "state"))
    usual = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}
    headers = {**usual, "Authorization": f"Bearer {TOKEN}", **headers}
    with contextlib.closing(http.client.HTTPConnection(urlsplit(far.url).netloc)) as connection:
        connection.request("POST", "/mcp", task_for(1, "poet"), {k: v for k, v in headers.items() if v})
        response = connection.getresponse()
        response.read()
    assert response.status == status
    assert len(RunFolder.all(far.home / "state")) - runs == (status == 200)


def message(method, params, **id):
    return json.dumps({"jsonrpc": "2.0", "method": method, "params": params, **id}) + "\n"


def task_for(id, agent, task="Do the job."):
    return message("tools/call", {"name": agent, "arguments": {"task": task}}, id=id)


def test_over_stdio_only_the_protocol_is_printed_and_a_failure_is_an_error(team):
    with_tools(team, "writer", [call("shout")], "good work")
    team.agent("bungler", "bad work")
    hello = {"protocolVersion": "2025-06-18", "capabilities": {}, "clientInfo": {"name": "t", "version": "1"}}
    with serving(team, "writer", "bungler") as process:
        process.stdin.write(message("initialize", hello, id=0) + message("notifications/initialized", {}))
        process.stdin.write(message("tools/list", {}, id=1) + task_for(2, "writer") + task_for(3, "bungler"))
        process.stdin.write(task_for(4, "writer", "x" * 100_001) + task_for(5, "writer", 7))
        process.stdin.flush()
        replies = {
            each["id"]: each["result"] for each in (json.loads(process.stdout.readline()) for _ in range(6))
        }
        process.terminate()
        assert (process.wait(), process.stdout.read()) == (130, "")
    assert [tool["name"] for tool in replies[1]["tools"]] == ["writer", "bungler"]
    answers = [
        (each["isError"], *map(each["structuredContent"].get, ("status", "output")))
        for each in map(replies.get, range(2, 6))
    ]
    assert answers == [
        (False, "accepted", "good work"),
        (True, "parked", None),
        *[(True, "failed", None)] * 2,
    ]
    assert "more noise" in (team.home / "log").read_text()


@pytest.mark.parametrize("key", ["k", None])
def test_a_call_reports_progress_and_with_a_key_outlives_its_caller(far, monkeypatch, key):
    asked, may_answer = threading.Event(), threading.Event()
    monkeypatch.setitem(far.scripts, "poet", lambda seen: asked.set() or (may_answer.wait(60) and "a rhyme"))
    far.server.seen.clear()
    arguments = {"task": "Take your time.", **({"key": key} if key else {})}
    body = message(
        "tools/call", {"name": "poet", "arguments": arguments, "_meta": {"progressToken": 9}}, id=1
    )
    headers = {"Content-Type": "application/json", "Accept": "application/json, text/event-stream"}

    def messages():
        with contextlib.closing(http.client.HTTPConnection(urlsplit(far.url).netloc)) as connection:
            connection.request("POST", "/mcp", body, {**headers, "Authorization": f"Bearer {TOKEN}"})
            with connection.getresponse() as response:
                yield from (json.loads(line[5:]) for line in response if line.startswith(b"data:"))

    with contextlib.closing(messages()) as first:
        beats = [next(first)["params"], next(first)["params"]]
    assert [(each["progressToken"], each["progress"]) for each in beats] == [(9, 1), (9, 2)]
    assert asked.wait(60)
    folder = RunFolder.find(far.home / "state", beats[1]["message"].split()[1].rstrip(":"))
    if key:
        second = messages()
        next(second)
        may_answer.set()
        answer = list(second)[-1]["result"]["structuredContent"]
        assert (answer["run_id"], answer["output"], len(far.seen("poet"))) == (folder.id, "a rhyme", 1)
    else:
        until(lambda: read_report(folder).status == "interrupted")
        may_answer.set()


def test_http_does_not_start_without_a_token(team):
    ran = team.fleet("serve", "writer", "--http", "--port", "0")
    assert ran.code == 2 and "FLEET_SERVE_TOKEN" in ran.err


@pytest.mark.parametrize(
    ("name", "more", "words"),
    [
        ("writer", {}, '"instructions.md" has no effect'),
        ("poet", {"token": "x"}, "does not belong in this file"),
    ],
)
def test_a_stand_in_holds_no_token_and_nothing_that_would_be_ignored(team, stand_in, name, more, words):
    stand_in(name, **more)
    with pytest.raises(LoadError, match=words):
        load_home(team.home, {})
