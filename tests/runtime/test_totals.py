"""`fleet runs --since`: totals by agent and by day, in which an unknown cost stays unknown."""

import json

import pytest

from tests.support.team import part


def began(team, report, at):
    header = team.home / "state/runs" / report["run_id"] / "run.json"
    header.write_text(json.dumps({**json.loads(header.read_text()), "started_at": at}))


def test_totals_go_by_agent_and_local_day_and_never_count_an_unknown_cost_as_zero(team):
    def since(date, *words):
        return team.fleet("runs", "--since", date, *words, env={"TZ": "JST-9"})

    unpriced = team.run("--agent", "writer").json
    team.settings(model={"price": {"input": 1, "output": 2}})
    team.agent("poet", "bad")
    team.plans(part("a", "writer", "Write."), part("b", "poet", "Rhyme."), part("c", None, "Phone."))
    priced = team.run().json
    began(team, unpriced, "2020-03-01T10:00:00Z")
    began(team, priced, "2020-03-01T20:00:00Z")

    found = since("2020-03-02", "--json").json
    assert [run["run_id"] for run in found["runs"]] == [priced["run_id"]]
    assert found["totals"]["all"]["usage"] == pytest.approx(priced["usage"])

    totals = since("2020-03-01", "--limit", "1", "--json").json["totals"]
    counts = {
        name: (each["runs"], each["accepted"], each["parked"]) for name, each in totals["by_agent"].items()
    }
    assert counts == {
        "(no agent)": (1, 0, 1),
        "eval-grader": (2, 0, 0),
        "orchestrator": (1, 0, 0),
        "poet": (1, 0, 1),
        "writer": (2, 2, 0),
    }
    usd = pytest.approx(priced["usage"]["usd"])
    assert {day: each["usage"]["usd"] for day, each in totals["by_day"].items()} == {
        "2020-03-01": None,
        "2020-03-02": usd,
    }
    assert (totals["all"]["usage"]["usd"], totals["all"]["known_usd"]) == (None, usd)
    assert f"price unknown (at least ${priced['usage']['usd']:.4f})" in since("2020-03-01").out

    (team.home / "state/runs" / priced["run_id"] / "run.json").write_text("{")
    totals = since("1d", "--json").json["totals"]
    assert (totals["damaged"], totals["all"]["usage"]["usd"]) == ([priced["run_id"]], None)
    assert "No run has begun since 2999-01-01" in since("2999-01-01").out
    assert "is not a date such as" in since("last week").err
