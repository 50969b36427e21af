"""Streamed replies through the real command: what is shown, what is counted and what never runs."""

import itertools
import json
import time

from tests.support.server import DROP, HANG, Stream, call, chat_events, completion, event
from tests.support.team import endings
from tests.support.terminal import on_screen

KEY = "sk-live-Zq81mXw04TnB7cKd93Ls"
CHECKED = {"checks": [{"contains": "good"}]}


def events_of(seen, **reply):
    return chat_events(completion(seen, **reply).body)


def delta(**fields):
    return event({"choices": [{"delta": fields}]})


def slowly(pieces, pause):
    for piece in pieces:
        yield piece
        time.sleep(pause)


def test_a_call_in_a_broken_stream_never_runs_and_the_try_is_counted(team):
    def script(seen):
        if len(team.seen("writer")) > 1:
            return "good"
        whole_call = events_of(seen, calls=[call("write_file", path="a.txt", content="x" * 4000)])[:-3]
        return Stream([*whole_call, DROP])

    team.agent("writer", script, tools=["write_file"], rubric=CHECKED)
    report = team.run("--agent", "writer").json
    used = report["usage_by_agent"]["writer"]
    assert (report["status"], report["parts"][0]["files"]) == ("done", [])
    assert (used["calls"], used["estimated"]) == (2, True) and used["output_tokens"] > 1000
    assert team.seen("writer")[1].raw == team.seen("writer")[0].raw


def test_streams_that_keep_breaking_spend_the_budget(team):
    team.settings(budget={"tokens": 2500})
    team.agent("writer", lambda _: Stream([delta(content="x" * 4000), DROP]))
    report = team.run("--agent", "writer").json
    assert list(endings(report).values()) == ["budget"]
    assert report["usage"]["calls"] == len(team.seen("writer")) == 3
    assert team.fleet("show", report["run_id"], "--json").json["usage"] == report["usage"]


def test_requests_that_time_out_are_counted(team):
    price = {"input": 1000, "output": 1000}
    model = {"name": "slow", "base_url": team.server.url, "timeout": 0.1, "retries": 1, "price": price}
    team.agent("writer", HANG, model=model)
    used = team.run("--agent", "writer").json["usage"]
    assert (used["calls"], used["estimated"]) == (2, True) and used["usd"] > 0


def test_a_reply_that_never_ends_stops_at_the_attempts_minutes(team):
    endless = lambda _: Stream(slowly(itertools.repeat(delta(content="more ")), 0.02))  # noqa: E731
    team.settings({"timeout": 1})
    team.agent("writer", endless, limits={"minutes": 0.005, "attempts": 1})
    report = team.run("--agent", "writer").json
    assert "0.005 minutes" in report["parts"][0]["detail"]
    assert (report["usage"]["calls"], len(team.seen("writer"))) == (1, 1)


def test_text_and_arguments_are_shown_as_they_arrive_without_a_key_that_spans_chunks(team, monkeypatch):
    monkeypatch.setenv("SERVICE_API_KEY", KEY)

    def script(seen):
        if seen.turn:
            return "good"
        pieces = [delta(content=text) for text in (f"It is {KEY[:12]}", KEY[12:20], f"{KEY[20:]}, so")]
        rest = events_of(seen, calls=[call("glob", pattern="*.md")])
        return Stream(slowly([*pieces, b"".join(rest[:-3]), b"".join(rest[-3:])], 0.4))

    team.agent("writer", script, tools=["glob"], rubric=CHECKED)
    ran = team.fleet("run", "Look.", "--agent", "writer", "--events")
    told = [json.loads(line) for line in ran.out.splitlines()]
    shown = [(each["data"]["tool"], each["data"]["text"]) for each in told if each["kind"] == "writing"]
    assert ran.code == 0 and KEY[:7] not in ran.out + ran.err and KEY[-7:] not in ran.out + ran.err
    assert any(tool is None and text.startswith("It is ") for tool, text in shown)
    assert shown[-1] == ("glob", '{"pattern": "*.md"}')


def test_the_live_view_shows_a_calls_arguments_before_its_reply_has_ended(team):
    begun = {"index": 0, "function": {"name": "write_file", "arguments": '{"content": "Dear'}}
    team.agent("writer", lambda _: Stream([delta(tool_calls=[begun]), HANG]), tools=["write_file"])
    with on_screen(team, "run", "Write.", "--agent", "writer") as screen:
        screen.until(r"a writer +write_file ")
        assert 'write_file {"content": "Dear' in screen.text
