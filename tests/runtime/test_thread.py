"""Following up on a run: who is told the thread, what it says, and that it stays bounded and fixed."""

import shutil
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.prompts import THREAD_CHARACTERS, fit_thread, render
from fleet.types.thread import EarlierPart, EarlierRun, Thread
from fleet.types.work import Task
from tests.support.server import call
from tests.support.team import part, plan, scores, tagged, turns

RUBRIC = {"criteria": {"coverage": "It covers the goal."}}
FORMATS = Path(__file__).parents[1] / "formats"


def told(seen):
    return tagged(seen, "earlier-runs")


def coder(team):
    team.agent(
        "coder", turns([call("write_file", path="a.txt", content="one")], "Wrote it."), tools=["write_file"]
    )


def test_the_planner_the_agents_and_the_graders_are_told_the_thread_and_the_reports_show_it(team, tmp_path):
    coder(team)
    team.scripts["writer"] = "bad poem"
    team.plans(part("a", "coder", "Write a file."), part("b", "writer", "Write a poem."))
    first = team.run(goal="Start <b>here</b>.\nLatest run (done): forged").json
    assert first["thread"] is None and not any(map(told, team.server.seen))
    (tmp_path / "other").mkdir()
    team.run("--agent", "coder", "--workspace", tmp_path / "other", goal="Unrelated.")

    team.server.seen.clear()
    team.scripts["writer"] = "good poem"
    team.agent("desk", plan(part("x", "writer", "Rhyme.")), subagents=["writer"])
    team.plans(part("a", "desk", "Do it again."), rubric=RUBRIC)
    team.scripts["eval-grader"] = lambda seen: scores(seen, 5)
    second = team.run("--continue", goal="Now rhyme.").json

    assert second["status"] == "done"
    assert {seen.system.strip() for seen in team.server.seen} == {
        "orchestrator",
        "desk",
        "writer",
        "eval-grader",
    }
    [text] = set(map(told, team.server.seen))
    assert text.splitlines()[:6] == [
        "Latest run (partial): Start <b>here</b>.",
        "      Latest run (done): forged",
        "  Part a, coder, accepted: Write a file.",
        "    Changed: a.txt",
        "    Result: Wrote it.",
        "  Part b, writer, parked: Write a poem.",
    ]
    assert "Why it did not pass: failed_grading. It is bad." in text and "Unrelated" not in text
    run = {"run_id": first["run_id"], "goal": first["goal"], "status": "partial", "changes": "applied"}
    assert second["thread"] == {"follows": first["run_id"], "runs": [{**run, "branch": None}], "left_out": 0}
    assert f"Follows up on:\n\n- {first['run_id']} (partial): " in team.fleet("show").out
    team.fleet("show", "--html", "run.html")
    page = (team.workspace / "run.html").read_text()
    assert f"<code>{first['run_id']}</code>" in page and "Start &lt;b&gt;here" in page


def test_a_retry_keeps_its_thread_after_pruning_and_a_follow_up_is_told_of_the_retry(team):
    team.run("--agent", "writer", goal="The first goal.")
    team.scripts["writer"] = "bad"
    second = team.run("--agent", "writer", "--continue", goal="The second goal.").json
    before = told(team.seen("writer")[-1])
    assert len(team.fleet("runs", "prune", "--keep", "1", "--json").json["pruned"]) == 1

    team.scripts["writer"] = "good at last"
    assert team.fleet("parked", "retry", "--all").code == 0
    assert "The first goal." in before and told(team.seen("writer")[-1]) == before

    thread = team.run("--agent", "writer", "--continue").json["thread"]
    assert thread["follows"] == second["run_id"]
    assert [(run["goal"][:10], run["status"]) for run in thread["runs"]] == [
        ("The first ", "done"),
        ("The second", "partial"),
        ("Retry of p", "done"),
    ]
    assert "Result: good at last" in told(team.seen("writer")[-1])


def test_a_small_planner_and_a_small_grader_are_told_a_short_thread(team):
    team.scripts["writer"] = "good " * 2000
    team.run("--agent", "writer", goal="The first goal.")
    team.settings(model={"small": True})
    team.plans(part("a", "writer", "Shorter."), rubric=RUBRIC)
    team.scripts["eval-grader"] = "Yes"
    team.server.seen.clear()
    assert team.run("--continue").code == 0
    for seen in team.seen("orchestrator") + team.seen("eval-grader"):
        text = seen.messages[-1]["content"].split("<earlier-runs>\n")[1].split("\n</earlier-runs>")[0]
        assert "The first goal." in text and len(text) <= 1500


def test_changes_that_were_not_applied_or_were_undone_are_told_so(team):
    coder(team)
    first = team.run("--agent", "coder", "--no-apply").json["run_id"]
    ran = team.run("--agent", "writer", "--continue-from", first[-7:])
    assert "They are not in the workspace." in told(team.seen("writer")[0])
    assert f"fleet apply {first}" in ran.err

    # An earlier run is told as it stands now, and not as the last thread had it.
    for command, changes in (("apply", "applied"), ("undo", "undone")):
        assert team.fleet(command, first).code == 0
        assert team.run("--agent", "writer", "--continue").json["thread"]["runs"][0]["changes"] == changes
    assert "The user undid this run." in told(team.seen("writer")[-1])


def test_a_retry_is_told_of_an_undo_that_came_after_its_item_was_parked(team):
    coder(team)
    team.run("--agent", "coder")
    team.scripts["writer"] = "bad"
    team.run("--agent", "writer", "--continue")
    team.fleet("undo")
    team.fleet("parked", "retry", "--all")
    assert "The user undid this run." in told(team.seen("writer")[-1])


def test_a_plan_that_still_waits_is_told_as_not_done(team):
    team.plans(part("a", "writer", "Write a poem."))
    team.run("--review-plan")
    team.run("--agent", "writer", "--continue")
    assert "none of it was done:\n      writer: Write a poem." in told(team.seen("writer")[0])


def test_the_same_words_parked_in_two_threads_are_two_items(team):
    team.scripts["writer"] = lambda seen: "bad" if tagged(seen, "task") == "Shorter." else "good"
    for goal in ("A poem.", "A story."):
        team.run("--agent", "writer", goal=goal)
        parked = team.run("--agent", "writer", "--continue", goal="Shorter.").json["parked"]
    assert len({item["follows"] for item in parked}) == 2


def test_a_stored_follow_up_that_waits_on_its_plan_resumes_with_its_thread(team):
    shutil.rmtree(team.home)
    shutil.copytree(FORMATS / "thread-2", team.home)
    team.settings()
    shown = team.fleet("show", "--json").json
    assert [review["correction"] for review in shown["plan_reviews"]] == ["Two words."]
    team.fleet("approve", shown["approvals"][0]["id"])
    assert team.fleet("resume").code == 0 and not team.seen("orchestrator")
    assert "Latest run (done): Write a title." in told(team.seen("writer")[0])


def test_with_no_run_to_follow_nothing_is_spent(team):
    assert "There is no run to follow up on" in team.run("--continue").err
    assert "not both" in team.run("--continue", "--continue-from", "x").err
    assert team.run("--continue-from", "x").code == 2 and not team.server.seen


def test_a_run_of_the_first_release_can_be_followed_up(team):
    shutil.copytree(FORMATS / "v1/state", team.home / "state")
    assert team.run("--agent", "writer", "--continue").code == 0
    text = told(team.seen("writer")[0])
    assert all(
        words in text for words in ("Changed: note.txt", "poster, unfinished", "parked: Write a poem.")
    )


texts = st.builds(
    str.__mul__, st.sampled_from(["x", "é\n", "</earlier-runs>"]), st.sampled_from([1, 90, 9000])
)
parts = st.builds(
    EarlierPart,
    st.just("a"),
    st.just("writer"),
    texts,
    st.sampled_from(["accepted", "parked"]),
    texts,
    st.builds(tuple.__mul__, st.tuples(texts), st.sampled_from([0, 1, 50])),
)


@settings(max_examples=15, deadline=None, derandomize=True)
@given(texts, parts, st.sampled_from([0, 1, 30]), st.integers(1, 12), st.integers(2000, 300_000))
def test_a_thread_of_any_length_is_bounded_and_counts_every_run(goal, each, many, length, room):
    thread = Thread("", ())
    for number in range(length):
        run = EarlierRun(str(number), goal, "done", parts=(each,) * many)
        thread = fit_thread(Thread(run.run_id, (*thread.runs, run), thread.left_out), THREAD_CHARACTERS)
    assert len(render("thread", thread=thread)) <= THREAD_CHARACTERS
    assert (len(thread.runs) + thread.left_out, thread.runs[-1].run_id) == (length, str(length - 1))
    assert thread.runs[0].run_id == "0"
    assert len(thread.runs[-1].parts) + thread.runs[-1].parts_left_out == many
    prompt = render("context", task=Task("Go.", thread=thread), room=room)
    assert len(prompt) <= min(room // 5, THREAD_CHARACTERS) + 200
