import importlib.util
import json
import os
import signal
import subprocess
import sys
import time
from pathlib import Path

import pytest
import yaml

from fleet.config import load_home
from fleet.evals.scorecard.capabilities import capabilities, wider_capabilities
from fleet.runtime.approvals import decide
from fleet.runtime.audit import audit_home
from fleet.store.approvals import Decision
from fleet.types.errors import FleetError, LoadError
from tests.support import mcp_server
from tests.support.command import FLEET
from tests.support.evals import Scored, case, give
from tests.support.in_process import resume, start, stored
from tests.support.outside import until
from tests.support.server import Http, call
from tests.support.team import endings, part, turns

READ = {"effect": "read"}


def policy(**servers):
    return {"policy.yaml": yaml.safe_dump({"mcp": servers})}


class Tracker:
    def __init__(self, team):
        self.team, self.log = team, team.workspace.parent / "tracker.log"
        self.command = [sys.executable, "-S", mcp_server.__file__, str(self.log)]

    def grant(self, tools, *replies, **server):
        server = {"command": self.command, "tools": tools, **server}
        self.team.agent("writer", turns(*replies, "good work"), files=policy(tracker=server))

    def logged(self, word):
        lines = self.log.read_text().splitlines() if self.log.exists() else []
        return [line.split()[1] for line in lines if line.startswith(word)]

    def assert_ended(self, starts):
        assert len(self.logged("start")) == starts
        for pid in self.logged("start"):
            with pytest.raises(ProcessLookupError):
                os.kill(int(pid), 0)


@pytest.fixture
def tracker(team):
    return Tracker(team)


def results(team):
    return team.seen("writer")[-1].results


@pytest.mark.skipif(not importlib.util.find_spec("mcp_server_time"), reason="needs mcp-server-time")
def test_an_agent_uses_the_reference_time_server(team):
    zones = {"source_timezone": "UTC", "target_timezone": "Asia/Tokyo"}
    calls = [call("clock__convert_time", time=time, **zones) for time in ("12:00", "noon")]
    server = {"command": [sys.executable, "-m", "mcp_server_time"], "start_timeout": 120}
    files = policy(clock={**server, "tools": {"convert_time": READ}})
    team.agent("writer", turns(calls, "good work"), files=files)
    assert start(team, "writer")["status"] == "done"
    assert team.seen("writer")[0].tools == ["clock__convert_time"]
    assert "T21:00:00+09:00" in results(team)[0]
    assert "Invalid time format" in results(team)[1]


def test_only_granted_tools_with_valid_arguments_reach_a_server_that_starts_once(team, tracker):
    calls = [call("tracker__issue_read", issue=7), call("tracker__issue_read", issue="x")]
    tracker.grant(
        {"issue.read": READ, "close": "deny"}, [*calls, call("tracker__close"), call("tracker__wipe")]
    )
    team.plans(part("a", "writer", "One."), part("b", "writer", "Two."))
    assert endings(start(team)) == {"a": "accepted", "b": "accepted"}
    assert team.seen("writer")[0].tools == ["tracker__issue_read"]
    read, invalid, denied, unnamed = results(team)
    assert "issue.read 7: done" in read and "is not of type 'integer'" in invalid
    assert "not granted" in denied and "not granted" in unnamed
    assert tracker.logged("call") == ["issue.read"] * 2
    tracker.assert_ended(starts=1)


def test_a_tool_that_calls_itself_read_only_still_waits_and_runs_once(team, tracker):
    tracker.grant(["close"], [call("tracker__close", issue=7)])
    [approval] = start(team, "writer")["approvals"]
    assert tracker.logged("call") == []
    decide(team.home / "state", approval["id"], Decision(True))
    assert resume(team)["status"] == resume(team)["status"] == "done"
    assert tracker.logged("call") == ["close"]
    tracker.assert_ended(starts=2)


def test_a_graphs_node_calls_an_mcp_tool(team, tracker):
    node = {"tool": "tracker__issue_read", "arguments": {"issue": 3}, "writes": "said"}
    graph = {"state": {"said": "replace"}, "start": "read", "output": "{{ said }}", "nodes": {"read": node}}
    files = policy(tracker={"command": tracker.command, "tools": {"issue.read": READ}})
    team.agent("writer", files={"graph.yaml": yaml.safe_dump(graph), **files})
    assert start(team, "writer")["parts"][0]["output"] == "issue.read 3: done"


def test_a_server_gets_only_the_named_variables_and_they_are_redacted(team, tracker, monkeypatch):
    monkeypatch.setenv("TRACKER_PAT", "pat-0123456789-ABCDEF")
    monkeypatch.setenv("UNNAMED", "x")
    tracker.grant({"env": READ}, [call("tracker__env")], env=["TRACKER_PAT"])
    start(team, "writer")
    assert '"TRACKER_PAT": "[redacted:TRACKER_PAT]"' in results(team)[0] and "UNNAMED" not in results(team)[0]
    assert b"pat-0123456789" not in stored(team)
    monkeypatch.delenv("TRACKER_PAT")
    with pytest.raises(FleetError, match="needs TRACKER_PAT"):
        start(team, "writer")


def test_a_server_that_hangs_or_dies_in_a_call_is_ended_and_started_anew(team, tracker):
    tools = {"hang": {**READ, "timeout": 0.2}, "crash": READ, "issue.read": READ}
    tracker.grant(
        tools, [call("tracker__hang")], [call("tracker__crash")], [call("tracker__issue_read", issue=1)]
    )
    assert start(team, "writer")["status"] == "done"
    hung, died, read = results(team)
    assert "no answer in 0.2 s" in hung and "the disk is full" in died and "done" in read
    tracker.assert_ended(starts=3)


@pytest.mark.parametrize(
    ("server", "words"),
    [
        ({"tools": ["clsoe"]}, 'unknown tool "clsoe"; did you mean "close"?'),
        ({"command": "no-such-program --x"}, "no-such-program: not found"),
        ({"command": [sys.executable, "-c", "raise SystemExit('no database')"]}, "It said:\nno database"),
        (
            {"command": [sys.executable, "-c", "import sys; sys.stdin.read()"], "start_timeout": 0.2},
            "in 0.2 s",
        ),
    ],
)
def test_a_server_that_cannot_give_its_tools_parks_the_part_before_any_model_call(
    team, tracker, server, words
):
    tracker.grant(**{"tools": ["close"], **server})
    [parked] = start(team, "writer")["parts"]
    assert parked["reason"] == "agent_error" and words in parked["detail"]
    assert team.seen("writer") == []


def test_an_http_server_is_sent_the_token_and_its_refusal_is_named(team, serve, monkeypatch):
    def endpoint(seen):
        if {name.lower(): value for name, value in seen.headers.items()}[
            "authorization"
        ] != "Bearer right-one":
            return Http(401)
        if "id" not in seen.body:
            return Http(202)
        answer = mcp_server.reply(seen.body["method"], seen.body.get("params") or {})
        body = {"jsonrpc": "2.0", "id": seen.body["id"], **answer}
        return Http(body=body, headers={"Content-Type": "application/json"})

    monkeypatch.setattr(mcp_server, "log", lambda line: None)
    server = {"url": serve(endpoint).url, "token_env": "PASS", "tools": {"issue.read": READ}}
    team.agent("writer", turns([call("web__issue_read", issue=3)], "good work"), files=policy(web=server))
    monkeypatch.setenv("PASS", "right-one")
    assert start(team, "writer")["status"] == "done" and "issue.read 3: done" in results(team)[0]
    monkeypatch.setenv("PASS", "wrong-one")
    assert "refused the token (HTTP 401); check PASS" in start(team, "writer")["parts"][0]["detail"]


def test_what_a_server_started_ends_with_the_run_though_the_server_exits_cleanly(team, tracker, tmp_path):
    os.mkfifo(held := tmp_path / "held")
    with open(os.open(held, os.O_RDONLY | os.O_NONBLOCK), "rb", buffering=0) as pipe:
        leaves_a_child = ["sh", "-c", 'exec 4>"$0"; sleep 90 >&4 & exec "$@" 4>&-', str(held)]
        tracker.grant({"issue.read": READ}, command=[*leaves_a_child, *tracker.command])
        assert start(team, "writer")["status"] == "done"
        # The pipe reads as ended once no process holds it.
        until(lambda: pipe.read(1) == b"", seconds=30)


def test_ctrl_c_ends_a_server_that_is_busy(team, tracker):
    tracker.grant({"hang": READ}, [call("tracker__hang")])
    words = ["run", "Go.", "--agent", "writer", "--home", team.home]
    with subprocess.Popen([*FLEET, *words], cwd=team.workspace, stderr=subprocess.PIPE, text=True) as run:
        while not tracker.logged("call") and run.poll() is None:
            time.sleep(0.05)
        run.send_signal(signal.SIGINT)
        assert "Traceback" not in run.communicate()[1]
    assert run.returncode == 130
    tracker.assert_ended(starts=1)


def test_a_replay_starts_no_server_and_an_eval_makes_no_external_call(team, tracker):
    calls = [call("tracker__issue_read", issue=7), call("tracker__close", issue=7)]
    tracker.grant({"issue.read": READ, "close": "allow"}, calls)
    give(team, "writer", case("reads", {"called": "tracker__issue_read"}))
    assert Scored(team, "--record").verdicts == Scored(team, "--replay").verdicts == {"reads": "passed"}
    recording = json.loads((team.home / "agents/writer/evals/recordings/reads.json").read_text())
    assert "Read an issue." in str(recording)
    assert tracker.logged("call") == ["issue.read"]
    tracker.assert_ended(starts=1)


def test_an_audit_shows_the_command_and_starts_nothing(team, tracker):
    tracker.grant(["close"])
    assert [each.level for each in audit_home(load_home(team.home, {}), (), None).findings] == ["note"]
    tracker.grant({"close": READ})
    said = team.fleet("audit").out
    assert Path(mcp_server.__file__).name in said and "give tracker__close `mode: ask`" in said
    tracker.assert_ended(starts=0)


def test_a_new_command_or_a_weaker_effect_widens_an_agent(team, tracker):
    def held(tools, **server):
        tracker.grant(tools, **server)
        home = load_home(team.home, {})
        return capabilities(home.agents["writer"], home)

    before = held(["close"])
    assert wider_capabilities(before, held(["close"])) == ()
    assert wider_capabilities(before, held(["close"], command="other")) == (
        "server name=tracker other (new)",
    )
    assert len(wider_capabilities(before, held({"close": READ}))) == 1


def test_a_missing_extra_names_the_command_that_installs_it(team, tracker, monkeypatch):
    tracker.grant(["close"])
    monkeypatch.setitem(sys.modules, "mcp", None)
    with pytest.raises(FleetError, match=r"pip install .+\[mcp\]"):
        start(team, "writer")


@pytest.mark.parametrize(
    ("agent", "server", "words"),
    [
        ("writer", "{command: x}", '"tools" is missing'),
        ("writer", "{command: x, url: 'http://h', tools: a}", 'either a "command" or a "url"'),
        ("writer", "{command: x, tools: [a.b, a_b]}", 'already called "t__a_b"'),
        ("writer", "{command: x, tools: {a: {effect: write}}}", 'its writes are "external"'),
        ("writer", "{command: x, env: {A: hunter2}, tools: a}", "only the names"),
        ("writer", "{url: 'http://me:hunter2@h', tools: a}", "does not belong here"),
        ("writer", "{url: 'http://h', env: A, tools: a}", '"env" has no effect'),
        ("writer", f"{{command: x, tools: {'a' * 62}}}", "over 64 characters"),
        ("orchestrator", "{command: x, tools: a}", "only plans and delegates"),
        ("eval-grader", "{command: x, tools: a}", "may have no tools"),
    ],
)
def test_a_mistake_in_a_server_is_one_load_error(team, agent, server, words):
    (team.home / "agents" / agent / "policy.yaml").write_text(f"mcp:\n  t: {server}")
    with pytest.raises(LoadError) as raised:
        load_home(team.home, {})
    [problem] = raised.value.problems
    assert words in problem.message and problem.line == 2 and "hunter2" not in problem.message


def test_a_tool_whose_schemas_have_ecma_262_patterns_is_called(team, tracker):
    calls = [call("tracker__find", issue="Zoë"), call("tracker__find", issue="7")]
    tracker.grant({"find": READ, "note": READ}, [*calls, call("tracker__note", issue="x")])
    start(team, "writer")
    found, invalid, noted = results(team)
    assert (found, noted) == ("find Zoë: done", "note x: done") and "does not match" in invalid


def test_a_result_that_breaks_its_output_schema_is_a_tool_error(team, tracker):
    tracker.grant({"echo": READ}, [call("tracker__echo", issue=issue) for issue in ("Zoë", "7", 7)])
    start(team, "writer")
    fits, wrong_pattern, wrong_type = results(team)
    assert fits == "echo Zoë: done"
    assert "does not fit its output schema: $.issue: '7' does not match" in wrong_pattern
    assert "is not of type 'string'" in wrong_type
    tracker.assert_ended(starts=1)
