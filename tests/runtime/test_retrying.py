import json

from tests.support.files import write
from tests.support.outside import poster, posts
from tests.support.server import Http, call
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
