"""Runs against a server in trouble, and replies past a limit, through the real command."""

import random
import time
from collections import Counter

from tests.support.server import DROP, HANG, Http, call
from tests.support.team import endings, fair_grader, part, tagged, turns

# A seed with no long streak of faults, which would only make the test wait.
SEED = 6
CHECKED = {"checks": [{"contains": "good"}]}


def many(team, count):
    team.plans(*(part(f"p{n}", "writer", f"Task {n}.") for n in range(count)), limits={"parts": count})


def test_a_hundred_parts_are_accepted_at_the_first_attempt_when_three_calls_in_ten_fail(team):
    tries, faults = Counter(), []

    def unreliable(script):
        def answer(seen):
            tries[name := (seen.system, tagged(seen, "task"))] += 1
            dice = random.Random(f"{SEED}/{name}/{tries[name]}")
            if dice.random() >= 0.3:
                return script(seen)
            faults.append(dice.randrange(4))
            return (Http(429), Http(500), DROP, HANG)[faults[-1]]

        return answer

    team.settings({"timeout": 0.5}, concurrency=50)
    team.agent("writer", unreliable(lambda _: "good work"))
    team.agent("eval-grader", unreliable(fair_grader))
    many(team, 100)
    report = team.run().json
    assert [(each["status"], each["attempts"]) for each in report["parts"]] == [("accepted", 1)] * 100
    assert len(faults) > 70 and len(set(faults)) == 4


def test_queueing_backing_off_and_a_hung_call_do_not_count_against_an_attempts_minutes(team):
    faults = [HANG, Http(429, headers={"Retry-After": "0.5"})]
    work = turns([call("glob", pattern="*")], "good")
    team.settings({"timeout": 1.2}, concurrency=1)
    script = lambda seen: faults.pop() if faults else work(seen)  # noqa: E731
    team.agent("writer", script, tools=["glob"], rubric=CHECKED, limits={"minutes": 0.025, "attempts": 1})
    many(team, 2)
    assert team.run().code == 0


def test_the_time_that_a_model_takes_to_answer_counts_against_an_attempts_minutes(team):
    script = lambda _: time.sleep(0.1) or [call("glob", pattern="*")]  # noqa: E731
    team.agent("writer", script, tools=["glob"], limits={"minutes": 0.001, "attempts": 1})
    assert "0.001 minutes" in team.run("--agent", "writer").json["parts"][0]["detail"]
    assert len(team.server.seen) == 1


def test_a_model_that_only_hangs_parks_its_parts_with_no_attempt_retried(team):
    team.agent(
        "writer", HANG, model={"name": "slow", "base_url": team.server.url, "timeout": 0.1, "retries": 1}
    )
    many(team, 5)
    report = team.run().json
    assert [(item["reason"], item["attempts"]) for item in report["parked"]] == [("model_error", 1)] * 5
    assert "no answer in 0.1 s" in report["parked"][0]["detail"]


def test_a_reply_past_a_limit_is_refused_and_nothing_in_it_is_run(team):
    calls = [call("write_file", path=f"f{n}", content="x") for n in range(65)]
    team.agent("busy", calls, tools=["write_file"], limits={"attempts": 1})
    team.agent("wordy", "x" * 8_000_001)
    team.plans(part("calls", "busy", "Write."), part("words", "wordy", "Talk."))
    report = team.run().json
    assert endings(report) == {"calls": "limit", "words": "model_error"}
    assert "65 tool calls, and the limit is 64" in report["parts"][0]["detail"]
    assert "limit of 8 MB" in report["parts"][1]["detail"] and len(team.seen("wordy")) == 1
    assert report["parts"][0]["patch"] is None and not any(seen.results for seen in team.seen("busy"))
