import json
from dataclasses import replace

import pytest

from fleet.runtime.doctor.diagnose import diagnose
from tests.support.server import DROP, Http, Stream, call, completion, event

CALL = [call("weather", city="Lima")]


def capable(seen):
    if not seen.tools:
        return {"city": "Lima"}
    return f"It is {seen.results[0]}." if seen.results else CALL


def probes(team, script):
    team.server.script = script
    findings = diagnose(team.home, {}, None, call=False, live=True, workspace=team.workspace, test=None)
    return {each.name.removeprefix("scripted, "): (each.status, " ".join(each.details)) for each in findings}


def test_a_capable_model_passes_in_three_calls_whose_cost_is_given(team):
    def caching(seen):
        answer = capable(seen)
        http = completion(seen, calls=answer) if answer is CALL else completion(seen, json.dumps(answer))
        http.body["usage"] = {"prompt_tokens": 90, "completion_tokens": 10, "prompt_cache_hit_tokens": 5}
        return http

    team.server.script = caching
    team.settings(model={"price": {"input": 10, "output": 10}, "context": 8000})
    ran = team.fleet("doctor", "--live")
    assert ran.code == 0 and len(team.server.seen) == 3
    for name in ("tool call", "tool result", "structured reply", "streaming", "usage", "cache: 15", "window"):
        assert f"✔ scripted, {name}" in ran.out
    assert "cost of this test: 300 tokens, $0.0030" in ran.out


@pytest.mark.parametrize(
    ("when", "reply", "probe", "mend"),
    [
        (
            lambda seen: seen.tools,
            '{"name": "weather", "arguments": {}}',
            "tool call",
            "as text. Have the server",
        ),
        (lambda seen: seen.tools, "It is sunny.", "tool call", "small: true"),
        (lambda seen: seen.tools, [call("weather")], "tool call", "did not fit"),
        (lambda seen: seen.tools, Http(400, {"error": "does not support tools"}), "tool call", "not support"),
        (lambda seen: seen.tools, Http(400, {"error": "unknown field: tools"}), "tool call", "small: true"),
        (lambda seen: seen.results, "It is sunny.", "tool result", "chat template"),
        (lambda seen: not seen.tools, "Lima.", "structured reply", "stronger model"),
    ],
)
def test_what_does_not_work_is_named_with_what_mends_it(team, when, reply, probe, mend):
    team.agent("writer", tools=["read_file"])
    found = probes(team, lambda seen: reply if when(seen) else capable(seen))
    assert [name for name, (status, _) in found.items() if status == "miss"] == [probe]
    assert mend in found[probe][1]


def test_streams_that_always_break_off_are_named_with_the_setting_that_avoids_them(team):
    start = event({"choices": [{"index": 0, "delta": {"content": '{"city": "Li'}}]})
    status, detail = probes(team, lambda _: Stream([start, b""]))["scripted"]
    assert status == "miss" and "settings: {stream: false}" in detail


def test_the_last_line_keeps_a_models_misses_apart(team):
    team.agent("writer", tools=["read_file"])
    team.server.script = lambda _: "Hello."
    ran = team.fleet("doctor", "--live")
    assert ran.out.endswith("Not ready: scripted, tool call; scripted, structured reply.\n")


def test_one_dropped_connection_is_no_miss(team):
    found = probes(team, lambda seen: DROP if len(team.server.seen) == 1 else capable(seen))
    assert found["structured reply"][0] == "ready"


def test_what_stops_no_run_is_a_note(team):
    def plain(seen):
        http = completion(seen, '{"city": "Lima"}')
        return replace(http, body={**http.body, "usage": None}, events=None)

    team.settings(model={"settings": {"top_k": 1}})
    found = probes(team, lambda seen: Http(400, "unknown: top_k") if "top_k" in seen.body else plain(seen))
    assert "rejects the setting top_k" in found["notices"][1]
    notes = {"tool call": "small", "streaming": "`timeout`", "usage": "estimates", "window": "`context`"}
    for name, mend in {**notes, "cost of this test": "`price`"}.items():
        assert found[name][0] == "note" and mend in found[name][1]


def test_each_fallback_is_tested_by_itself_and_a_model_that_is_out_of_credit_only_once(team, serve):
    broke = serve(lambda _: Http(402))
    models = {
        "default": {"name": "first", "base_url": broke.url, "fallback": ["spare"]},
        "spare": {"name": "scripted", "base_url": team.server.url},
    }
    (team.home / "agents/fleet.yaml").write_text(json.dumps({"models": models}))
    found = probes(team, capable)
    assert found["first"][0] == "miss" and "Add credit" in found["first"][1] and len(broke.seen) == 1
    assert found["tool result"][0] == "ready"
