import json
import threading

import pytest

from fleet.orchestrator.plan import read_plan
from fleet.types.errors import InvalidReply
from tests.support.server import Http, call
from tests.support.team import by_id, endings, fair_grader, part, plan, scores, tagged, turns

PLAN_RUBRIC = {"criteria": {"coverage": "The plan covers the goal."}}


def test_a_vague_goal_gets_a_question_and_nothing_is_dispatched(team):
    team.scripts["orchestrator"] = {"question": "Orchestrate what?", "parts": [part("a", "writer", "guess")]}
    ran = team.run(goal="Please orchestrate this for me.")
    assert (ran.code, ran.json["status"], ran.json["question"]) == (3, "needs_input", "Orchestrate what?")
    assert len(team.server.seen) == 1


@pytest.mark.parametrize(
    ("reply", "complaint"),
    [
        (plan(), "empty"),
        (plan(part("a", "writer", "x"), part("a", "writer", "y")), "used 2 times"),
        (plan(part("a", "writer", "x", "z")), "not in the plan"),
        (plan(part("a", "writer", "x", "b"), part("b", "writer", "y", "a")), "cycle"),
        (plan(part("a", "writer", "x", "a")), "cycle"),
        (plan(part("../a", "writer", "x")), '"id"'),
        (plan(part("a", "writer", " ")), '"task"'),
        (plan("a"), "object"),
        (plan(*(part(n, "writer", "x") for n in range(200))), "200 parts, and the limit is 20"),
    ],
)
def test_an_unsound_plan_is_refused_with_its_fault(reply, complaint):
    with pytest.raises(InvalidReply, match=complaint):
        read_plan(json.dumps(reply), ["writer"], 20)


def test_a_run_fails_when_two_re_asks_bring_no_plan(team):
    team.scripts["orchestrator"] = plan(part("a", "writer", "x", "a"))
    ran = team.run()
    assert (ran.code, ran.json["status"], ran.json["parts"]) == (1, "failed", [])
    assert ["cycle" in seen.messages[-1]["content"] for seen in team.server.seen] == [False, True, True]


def test_an_agent_that_exists_but_is_not_declared_is_never_called(team):
    team.agent("stranger", "good work")
    team.plans(
        part("a", "stranger", "x"),
        part("b", "writer", "y"),
        part("c", "writer", "z", "a"),
        subagents=["writer"],
    )
    assert endings(team.run().json) == {"a": "no_specialist", "b": "accepted", "c": "blocked"}
    assert not team.seen("stranger")
    assert "stranger" not in team.seen("orchestrator")[0].text


def test_a_fallbacks_answer_is_labelled_and_parked_and_changes_no_file(team):
    team.agent(
        "spare", turns([call("write_file", path="f", content="x")], "my best guess"), tools=["write_file"]
    )
    team.plans(part("a", None, "x"), fallback="spare")
    report = team.run().json
    assert (endings(report), report["parts"][0]["output"]) == ({"a": "no_specialist"}, None)
    assert report["parked"][0]["last_output"] == "my best guess"
    assert "Best-effort answer from spare, not graded" in team.fleet("show").out
    assert not list(team.workspace.iterdir())


def test_parts_overlap_and_one_that_needs_a_fast_part_does_not_wait_for_a_slow_one(team):
    slow_began, follower_began = threading.Event(), threading.Event()

    def writer(seen):
        match tagged(seen, "task"):
            case "slow":
                slow_began.set()
                return "good" if follower_began.wait(60) else "bad"
            case "fast":
                return "good and fast" if slow_began.wait(60) else "bad"
        follower_began.set()
        return f"after {tagged(seen, 'input')}"

    team.agent("writer", writer, limits={"attempts": 1})
    team.plans(part("s", "writer", "slow"), part("f", "writer", "fast"), part("n", "writer", "next", "f"))
    ran = team.run()
    assert (ran.code, by_id(ran.json)["n"]["output"]) == (0, "after good and fast")


@pytest.mark.parametrize(("second", "left"), [(5, {}), (1, {"(unplanned)": "unplanned"})])
def test_a_plan_that_fails_its_rubric_is_redone_once_and_what_it_leaves_out_is_parked(team, second, left):
    given = iter([1, second])
    team.scripts["eval-grader"] = lambda seen: (
        scores(seen, next(given), summary="It omits the poem.") if tagged(seen, "plan") else fair_grader(seen)
    )
    team.plans(part("a", "writer", "x"), rubric=PLAN_RUBRIC)
    ran = team.run()
    assert (ran.code, endings(ran.json)) == (len(left), {"a": "accepted", **left})
    assert "It omits the poem." in team.seen("orchestrator")[1].text
    assert [(item["agent"], item["task"]) for item in ran.json["parked"]] == [
        (None, "It omits the poem.")
    ] * len(left)


def test_a_plan_that_cannot_be_graded_runs_but_is_not_done(team):
    team.scripts["eval-grader"] = lambda seen: "no idea" if tagged(seen, "plan") else fair_grader(seen)
    team.plans(part("a", "writer", "x"), rubric=PLAN_RUBRIC)
    assert endings(team.run().json) == {"a": "accepted", "(unplanned)": "grader_error"}


def test_the_lead_sees_only_accepted_outputs_and_the_report_does_not_depend_on_it(team):
    team.scripts |= {"writer": lambda seen: f"{tagged(seen, 'task')} output", "lead": Http(404)}
    team.plans(part("a", "writer", "good"), part("b", "writer", "fine"), part("c", "writer", "bad"))
    report = team.run().json
    assert (report["status"], report["summary"]) == ("partial", None)
    lead = team.seen("orchestrator")[-1].text
    assert "fine output" in lead and "bad" not in lead


@pytest.mark.parametrize(
    ("second", "ending", "files"), [("good", "accepted", ["f"]), ("bad", "failed_grading", [])]
)
def test_a_nested_orchestrator_hides_nothing_and_lands_only_as_a_whole(team, second, ending, files):
    team.agent("editor", turns([call("write_file", path="f", content="x")], "good"), tools=["write_file"])
    team.agent("writer", second)
    team.agent(
        "lower",
        plan(part("x", "editor", "edit"), part("y", "writer", "write")),
        subagents=["editor", "writer"],
    )
    team.plans(part("a", "lower", "both"))
    report = team.run().json
    assert endings(report) == {"a": ending, "a/x": "accepted", "a/y": ending}
    assert by_id(report)["a"]["attempts"] == 1
    assert [item["task"] for item in report["parked"]] == ([] if files else ["both", "write"])
    assert [path.name for path in team.workspace.iterdir()] == files


def test_work_that_an_agent_sets_aside_is_parked_and_the_run_is_not_done(team):
    team.agent(
        "writer",
        turns([call("park_item", reason="No printer.", task="Print it.")], "good"),
        tools=["park_item"],
    )
    ran = team.run("--agent", "writer")
    assert (ran.code, by_id(ran.json)["a"]["status"]) == (1, "accepted")
    assert [(item["task"], item["reason"]) for item in ran.json["parked"]] == [("Print it.", "declined")]


@pytest.mark.parametrize("word", ["null", "None", " N/A "])
def test_null_written_as_a_word_is_no_question(word):
    reply = {**plan(part("a", "writer", "x")), "question": word}
    assert len(read_plan(json.dumps(reply), ["writer"], 20).parts) == 1


def test_a_nested_part_gets_its_parents_input_even_when_the_ids_are_the_same(team):
    team.scripts["writer"] = lambda seen: f"result of {tagged(seen, 'task')}"
    team.agent(
        "lower", plan(part("a", "writer", "inner"), part("b", "writer", "last", "a")), subagents=["writer"]
    )
    team.plans(part("a", "writer", "outer"), part("b", "lower", "rest", "a"))
    assert team.run().code == 0
    last = team.seen("writer")[-1].text
    assert "result of outer" in last and "result of inner" in last


def test_the_lead_and_the_progress_are_told_when_the_plan_left_something_out(team):
    team.plans(part("a", "writer", "x"), part("b", "writer", "y"), rubric=PLAN_RUBRIC)
    team.scripts["eval-grader"] = lambda seen: scores(seen, 1 if tagged(seen, "plan") else 5)
    assert "✖ parked: unplanned" in team.run().err
    assert "do not say that the whole goal was met" in team.server.seen[-1].text
