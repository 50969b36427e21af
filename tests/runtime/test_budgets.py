"""Budgets, through the real command."""

import re
import time

import pytest

from tests.support.server import Http, completion
from tests.support.team import endings, part

PRICE = {"input": 3, "output": 15}
CHECKED = {"checks": [{"contains": "good"}]}


def billed(usage, seconds=0.0):
    def script(seen):
        time.sleep(seconds)
        answer = completion(seen, "good work")
        answer.body["usage"] = usage
        return answer

    return script


LONG = {"prompt_tokens": 1000, "completion_tokens": 4000}


def many(team, count):
    team.plans(*(part(f"p{n}", "writer", f"Task {n}.") for n in range(count)), limits={"parts": count})


def spent(usage, kind):
    return usage["usd"] if kind == "usd" else usage["input_tokens"] + usage["output_tokens"]


@pytest.mark.parametrize(("kind", "budget", "one_call"), [("tokens", 52_000, 5000), ("usd", 0.5, 0.063)])
def test_fifty_parts_pass_a_budget_by_less_than_one_call_and_resume_reopens_them(
    team, kind, budget, one_call
):
    team.settings({"price": PRICE}, concurrency=50, budget={kind: budget})
    team.agent("writer", billed(LONG, 0.02))
    many(team, 50)
    ran = team.run()
    assert budget <= spent(ran.json["usage"], kind) < budget + one_call
    assert ran.code == 1 and set(endings(ran.json).values()) == {"accepted", "budget"}
    assert len(ran.json["parked"]) == list(endings(ran.json).values()).count("budget")

    if kind == "usd":
        team.settings({"price": PRICE}, concurrency=50, budget={"usd": 50})
    report = team.fleet("resume", "--json", *(["--budget", "tokens=9000000"] * (kind == "tokens"))).json
    assert (report["status"], report["parked"]) == ("done", [])
    assert {each["attempts"] for each in report["parts"]} == {1} and len(team.seen("writer")) == 50
    assert report["usage"]["calls"] == len(team.server.seen)
    by_agent, total = report["usage_by_agent"], pytest.approx(spent(report["usage"], kind))
    assert sum(spent(each, kind) for each in by_agent.values()) == total
    assert (
        sum(spent(each["usage"], kind) for each in report["parts"]) + spent(by_agent["orchestrator"], kind)
        == total
    )


def test_an_agents_budget_stops_that_agent_alone(team):
    team.settings({"price": PRICE})
    budgets = {"counted": {"tokens": 9000}, "paid": {"usd": 0.1}, "timed": {"minutes": 0.001}, "free": {}}
    for name, budget in budgets.items():
        team.agent(name, billed(LONG, 0.1), rubric=CHECKED, budget=budget)
    team.plans(*(part(f"{name}{n}", name, f"Task {n}.") for name in budgets for n in range(4)))
    report = team.run().json
    assert {name: len(team.seen(name)) for name in budgets} == {
        "counted": 2,
        "paid": 2,
        "timed": 1,
        "free": 4,
    }
    assert [item["reason"] for item in report["parked"]] == ["budget"] * 7
    assert all(item["detail"].startswith(f"{item['agent']}'s budget") for item in report["parked"])


def test_a_runs_minutes_stop_retries_and_leave_out_the_time_between_sittings(team):
    team.agent("writer", Http(503), rubric=CHECKED)
    assert endings(team.run("--agent", "writer", "--budget", "minutes=0.005").json) == {"a": "budget"}
    [journal] = team.home.glob("state/runs/*/journal.jsonl")
    journal.write_text(
        re.sub(r'"at":([\d.]+)', lambda at: f'"at":{float(at[1]) - 3600}', journal.read_text())
    )
    team.scripts["writer"] = "good work"
    assert team.fleet("resume", "--budget", "minutes=5").code == 0


def test_usage_that_a_server_leaves_out_is_estimated_and_counts(team):
    team.agent("writer", billed(None))
    report = team.run("--agent", "writer", "--budget", "tokens=5").json
    assert endings(report) == {"a": "budget"}
    assert report["usage"]["estimated"] and report["usage"]["usd"] is None


def test_a_budget_in_usd_over_an_unknown_price_is_refused_before_any_call(team):
    ran = team.run("--budget", "usd=1")
    assert (ran.code, team.server.seen) == (2, []) and "price" in ran.err
