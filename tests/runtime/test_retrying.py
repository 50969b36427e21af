import json
import os
import signal
import threading

import pytest

from benchmarks import sequences
from tests.support.files import write
from tests.support.images import PNG
from tests.support.killing import begin
from tests.support.outside import journaled, poster, posts, until
from tests.support.server import HANG, Http, call
from tests.support.team import endings, fair_grader, part, plan, scores, tagged, turns

ONCE = {"attempts": 1}


def test_a_retry_has_the_items_inputs_actions_verdict_and_workspace_and_frees_what_it_blocked(team, tmp_path):
    poster(team, turns([call("post", text="hi")], "bad"), limits=ONCE)
    team.plans(part("a", "writer", "x"), part("b", "poster", "y", "a"), part("c", "writer", "z", "b"))
    (tmp_path / "elsewhere").mkdir()
    first = team.run("--approve", "post", "--workspace", tmp_path / "elsewhere").json
    again = team.fleet("parked", "retry", first["parked"][0]["id"][:6], "--json")
    assert again.code == 1 and [item["times_parked"] for item in again.json["parked"]] == [2, 2]

    team.scripts["poster"] = turns([call("post", text="hi")], "good post")
    report = team.fleet("parked", "retry", first["parked"][0]["id"], "--json").json
    assert (endings(report), report["parked"]) == ({"b": "accepted", "c": "accepted"}, [])
    assert (report["workspace"], posts(team)) == (first["workspace"], ["hi"])
    told = team.seen("poster")[-1]
    assert tagged(told, "input") == "good work" and "It is bad." in tagged(told, "verdict")
    assert tagged(team.seen("writer")[-1], "input") == "good post"


def test_nested_work_is_retried_once_with_its_parent_and_repeats_no_external_call(team):
    poster(team, turns([call("post", text="hi")], "good"))
    team.agent("writer", "bad", limits=ONCE)
    inner = plan(part("x", "poster", "x"), part("y", "writer", "y"))
    team.agent("manager", inner, subagents=["poster", "writer"])
    assert len(team.run("--agent", "manager", "--approve", "post").json["parked"]) == 2
    team.scripts |= {"writer": "good", "manager": plan(part("p", "poster", "p"), part("q", "writer", "q"))}
    report = team.fleet("parked", "retry", "--all", "--json").json
    assert (list(endings(report)), report["status"], report["parked"]) == (["a", "a/p", "a/q"], "done", [])
    assert posts(team) == ["hi"]


def test_an_item_with_no_agent_goes_to_the_root_and_stays_one_item(team):
    write(team.home, {"state/parked.json": json.dumps({"items": [{"task": "Renew it", "owner": "ops"}]})})
    team.scripts["orchestrator"] = "no plan"
    (item,) = team.fleet("parked", "retry", "--all", "--json").json["parked"]
    assert (item["agent"], item["owner"], item["times_parked"]) == (None, "ops", 2)
    team.plans(part("a", "writer", "x"))
    report = team.fleet("parked", "retry", "--all", "--json").json
    assert (report["status"], report["parked"]) == ("done", [])
    assert tagged(team.seen("orchestrator")[-1], "goal") == "Renew it"


def test_an_item_blocked_by_two_gets_both_outputs_when_they_are_retried_apart(team):
    team.agent("writer", "bad", limits=ONCE)
    team.plans(part("a", "writer", "x"), part("b", "writer", "y"), part("c", "writer", "z", "a", "b"))
    ids = {item["part"]: item["id"] for item in team.run().json["parked"]}
    team.scripts["writer"] = lambda seen: f"good {tagged(seen, 'task')}"
    assert endings(team.fleet("parked", "retry", ids["a"], "--json").json) == {"a": "accepted"}
    assert team.fleet("parked", "retry", ids["b"], "--json").json["parked"] == []
    assert all(output in team.seen("writer")[-1].text for output in ("good x", "good y"))


def test_a_run_does_not_reopen_work_that_a_retry_has_done(team):
    first = team.run("--agent", "writer", "--budget", "tokens=1").json
    assert team.fleet("parked", "retry", "--all").code == 0
    ran = team.fleet("resume", first["run_id"], "--budget", "tokens=100000")
    assert ran.code == 2 and "twice" in ran.err
    # The first release stored no sources.
    header = max(team.home.glob("state/runs/*/run.json"))
    header.write_text(header.read_text().replace('"sources"', '"unknown"'))
    assert "twice" in team.fleet("resume", first["run_id"]).err


def test_retried_work_is_not_reopened_when_parts_share_a_task_nor_after_pruning(team):
    team.plans(part("a", "writer", "x"), part("b", "writer", "x"))
    first = team.run("--budget", "tokens=1").json
    (second,) = (item for item in first["parked"] if item["task"] != "x")
    assert team.fleet("parked", "retry", second["id"]).code == 0
    assert team.fleet("runs", "prune", "--keep", "0", "--json").json["pruned"] == []
    ran = team.fleet("resume", first["run_id"], "--budget", "tokens=100000")
    assert ran.code == 2 and "twice" in ran.err


def test_the_root_is_given_the_goal_and_what_its_plan_left_out(team):
    team.scripts["eval-grader"] = lambda seen: (
        scores(seen, 1, summary="It omits the poem.") if tagged(seen, "plan") else fair_grader(seen)
    )
    team.plans(part("a", "writer", "x"), rubric={"criteria": {"coverage": "The plan covers the goal."}})
    assert team.run(goal="Write a note and a poem.").code == 1
    team.scripts["eval-grader"] = lambda seen: scores(seen, 5)
    report = team.fleet("parked", "retry", "--all", "--json").json
    assert (report["status"], report["parked"]) == ("done", [])
    asked = tagged(team.seen("orchestrator")[-1], "goal")
    assert "The goal: Write a note and a poem." in asked and "Left out: It omits the poem." in asked


def test_a_retry_does_not_strand_a_part_that_waits_in_the_same_run(team):
    poster(team, turns([call("post", text="hi")], "good"))
    team.agent("writer", Http(401))
    team.plans(part("a", "poster", "x"), part("b", "writer", "y"))
    first = team.run().json
    team.scripts["writer"] = "good"
    ran = team.fleet("parked", "retry", "--all")
    assert ran.code == 2 and f"fleet resume {first['run_id']}" in ran.err
    report = team.fleet("resume", "--approve", "post", "--json").json
    assert (report["status"], report["parked"], posts(team)) == ("done", [], ["hi"])


def test_with_nothing_parked_a_retry_reports_no_run(team):
    report = {"version": 1, "run_id": None, "status": "done", "parts": [], "parked": []}
    assert team.fleet("parked", "retry", "--all", "--json").json == report
    assert team.fleet("parked", "retry", "--all", "--events").json["data"] == report


def test_the_same_task_for_two_goals_or_workspaces_is_retried_and_cleared_apart(team, tmp_path):
    other = write(tmp_path / "other", {"README": ""})
    team.agent("writer", "bad", limits=ONCE, tools=["write_file"])
    team.plans(part("a", "writer", "Make the tests pass."))
    team.run(goal="One."), team.run(goal="Two."), team.run("--workspace", other, goal="One.")
    parked = team.run(goal="One.").json["parked"]
    assert [(item["goal"], item["workspace"], item["times_parked"]) for item in parked] == [
        ("One.", str(team.workspace), 2),
        ("Two.", str(team.workspace), 1),
        ("One.", str(other), 1),
    ]
    assert team.fleet("parked").out.splitlines()[0].split()[-2:] == ["GOAL", "WORKSPACE"]

    assert team.fleet("parked", "retry", "--all").code == 1
    again = team.fleet("parked", "--json").json["items"]
    assert [(item["id"], item["times_parked"] - 1) for item in again] == [
        (item["id"], item["times_parked"]) for item in parked
    ]
    team.scripts["writer"] = turns([call("write_file", path="fix", content="")], "good")
    left = team.fleet("parked", "retry", parked[2]["id"], "--json").json["parked"]
    assert left == again[:2] and (other / "fix").exists() and not (team.workspace / "fix").exists()


def test_the_same_goal_with_another_image_is_other_work_and_is_retried_with_it(team):
    team.agent("writer", "bad", limits=ONCE, rubric={"checks": [{"contains": "good"}]})
    for content in PNG, PNG + b"more", PNG:
        write(team.workspace, {"shot.png": content})
        parked = team.run("--agent", "writer", "--attach", "shot.png").json["parked"]
    assert [item["times_parked"] for item in parked] == [2, 1]
    team.scripts["writer"] = "good"
    assert team.fleet("parked", "retry", "--all").code == 0
    shown = [
        json.dumps(seen.messages).partition("base64,")[2].partition('"')[0] for seen in team.seen("writer")
    ]
    assert shown[0] != shown[1] and shown[3:] == shown[:2]


def test_two_goals_that_the_first_release_merged_into_one_item_are_each_retried(team):
    item = {"id": "a1", "agent": "writer", "task": "x", "goal": "Two.", "run_id": "2", "times_parked": 2}
    items = [{**item, "earlier": [{"goal": "One.", "run_id": "1"}]}]
    write(team.home, {"state/parked.json": json.dumps({"version": 1, "items": items})})
    (left,) = team.fleet("parked", "retry", "--all", "--json").json["parked"]
    assert (left["goal"], left["times_parked"]) == ("One.", 1)
    assert team.fleet("parked", "retry", "--all", "--json").json["parked"] == []


RETRY = "parked", "retry", "--all", "--approve", "post", "--json"


def park_two_posts(team, slow):
    """On a retry, each item posts its task. `slow` then gives the second one's last reply."""
    poster(team, "bad", limits=ONCE)
    team.plans(part("a", "poster", "one"), part("b", "poster", "two"))
    parked = {item["task"]: item["id"] for item in team.run().json["parked"]}

    def script(seen):
        task = tagged(seen, "task")
        return [call("post", text=task)] if not seen.turn else slow() if task == "two" else "good"

    team.scripts["poster"] = script
    return parked


def stop_a_retry(team, how):
    """It stops with the first item accepted and the second posted. Then the model answers again."""
    replies = [HANG]
    parked = park_two_posts(team, lambda: replies.pop() if replies else "good")
    with begin(team, *RETRY) as first:
        until(lambda: not replies and journaled(team, "part"))
        os.kill(first.process.pid, how)
        first.wait()
    return parked


@pytest.mark.parametrize("how", [signal.SIGINT, signal.SIGKILL])
def test_a_retry_given_again_after_a_stop_finishes_the_first_and_posts_once(team, how):
    stop_a_retry(team, how)
    write(team.home, {"agents/poster/instructions.md": "poster\n\n"})
    ran = team.fleet(*RETRY)
    assert (ran.code, ran.json["parked"], sorted(posts(team))) == (0, [], ["one", "two"])
    assert [run["status"] for run in team.fleet("runs", "--json").json["runs"]] == ["done", "partial"]


def test_a_retry_given_again_leaves_out_what_was_dropped_meanwhile(team):
    team.fleet("parked", "drop", stop_a_retry(team, signal.SIGKILL)["two"])
    asked = len(team.server.seen)
    report = team.fleet(*RETRY).json
    assert (endings(report), report["parked"]) == ({"a": "accepted", "b": "declined"}, [])
    assert len(team.server.seen) == asked


def test_of_two_retries_at_once_one_is_refused(team):
    release = threading.Event()
    park_two_posts(team, lambda: release.wait(120) and "good")
    with begin(team, *RETRY) as first, begin(team, *RETRY) as second:
        until(lambda: not (first.process.is_alive() and second.process.is_alive()))
        release.set()
        assert sorted((first.wait().code, second.wait().code)) == [0, 2]
    assert sorted(posts(team)) == ["one", "two"]


def test_a_retry_that_passed_while_the_list_was_broken_is_not_done_again(team):
    listed = team.home / "state/parked.json"
    park_two_posts(team, lambda: listed.write_text("{") and "good")
    whole = listed.read_text()
    assert team.fleet(*RETRY).code == 2
    listed.write_text(whole)
    assert (team.fleet(*RETRY).json["parked"], sorted(posts(team))) == ([], ["one", "two"])


def test_a_run_does_not_reopen_a_blocked_part_that_was_retried_without_its_blocker(team):
    poster(team, turns([call("post", text="hi")], "good"))
    team.agent("writer", Http(401))
    team.plans(part("a", "writer", "x"), part("b", "poster", "y", "a"))
    first = team.run("--approve", "post").json
    team.fleet("parked", "drop", first["parked"][0]["id"])
    assert team.fleet(*RETRY).code == 0
    team.scripts["writer"] = "good"
    assert (team.fleet("resume", first["run_id"]).code, posts(team)) == (2, ["hi"])


def test_a_retry_knows_the_calls_of_every_run_that_parked_the_work(team):
    poster(team, turns([call("post", text="hi")], "bad"), limits=ONCE)
    team.run("--agent", "poster", "--approve", "post")
    team.scripts["poster"] = "bad"
    team.run("--agent", "poster")
    team.scripts["poster"] = turns([call("post", text="hi")], "good")
    assert (team.fleet(*RETRY).json["parked"], posts(team)) == ([], ["hi"])


def test_retrying_an_item_of_a_fan_out_repeats_no_call_of_its_graph(team):
    with_items = {"list": {"prompt": "List.", "writes": "items", "next": "each"}}
    each = {"each": {"agent": "poster", "each": "items", "gated": True, "writes": "out"}}
    graph = {"state": {"items": {}, "out": {}}, "output": "{{ out }}", "nodes": with_items | each}
    team.agent("flow", "good\nbad", subagents=["poster"], files={"graph.yaml": json.dumps(graph)})

    def script(seen):
        return {"said": tagged(seen, "task")} if seen.turn else [call("post", text=tagged(seen, "task"))]

    poster(team, script, limits=ONCE, output={"type": "object"})
    assert len(team.run("--agent", "flow", "--approve", "post").json["parked"]) == 1
    team.scripts["poster"] = turns([call("post", text="good"), call("post", text="bad")], {})
    assert (team.fleet(*RETRY).json["parked"], sorted(posts(team))) == ([], ["bad", "good"])


@pytest.mark.parametrize("go_on", [("resume",), ("parked", "retry", "--all")])
def test_a_goal_that_got_no_plan_is_parked_until_it_is_done(team, go_on):
    team.scripts["orchestrator"] = Http(401)
    first = team.run().json
    assert [(item["agent"], item["task"], item["reason"]) for item in first["parked"]] == [
        (None, "Do the job.", "model_error")
    ]
    team.plans(part("a", "writer", "x"))
    assert team.fleet(*go_on, "--json").json["parked"] == []
    team.fleet("resume", first["run_id"])
    assert len(team.seen("writer")) == 1


@pytest.mark.parametrize("seed", range(2))
def test_the_promise_holds_through_a_random_sequence_of_commands(seed):
    assert sequences.play(seed, steps=12)["run"]
