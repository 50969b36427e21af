import json
import random
import subprocess
import threading
from pathlib import Path

from tests.support.editing import edit, editor, run_edit, texts
from tests.support.files import write
from tests.support.killing import begin, stop_after
from tests.support.outside import journal_of, until
from tests.support.server import HANG, Http, call
from tests.support.team import by_id, endings, part, plan, tagged, turns

KEY = "sk-test-4f9a8b7c6d5e4f3a2b1c"


def listed(team):
    return team.fleet("parked", "--json").json["items"]


def test_an_accepted_patch_lands_is_never_shown_as_passed_and_an_undo_lists_it_again(team, tmp_path):
    editor(team)
    team.plans(edit("a", {"a": "1"}), edit("b", {"b": "2"}, "a", fail=True), part("c", "writer", "z", "b"))
    first = team.run().json
    failed, blocked = first["parked"]
    calls = len(team.server.seen)
    assert "never started" in team.fleet("parked", "accept", blocked["id"]).err
    assert f"fleet diff {first['run_id']} --part b" in team.fleet("parked", "show", failed["id"]).out
    preview = team.fleet("diff", "--part", "b")
    assert "+2" in preview.out and "did not pass" in preview.err and "+2" not in team.fleet("diff").out

    write(team.workspace, {"b": "mine"})
    assert team.fleet("parked", "accept", failed["id"]).code == 1 and listed(team) == [failed, blocked]
    (team.workspace / "b").unlink()
    accepted = team.fleet("parked", "accept", failed["id"][:5], "--json").json
    assert (accepted["status"], accepted["files"], accepted["unblocked"]) == ("done", ["b"], [blocked["id"]])
    assert texts(team.workspace) == {"a": "1", "b": "2"} and listed(team) == [blocked]
    assert team.fleet("parked", "accept", failed["id"], "--json").json["status"] == "unchanged"

    shown = team.fleet("show", "--json", "--html", tmp_path / "run.html").json
    b = by_id(shown)["b"]
    assert (shown["status"], b["status"], b["verdict"]["pass"]) == ("partial", "parked", False)
    assert (b["accepted_by_person"]["files"], b["changes"], b["files"]) == (["b"], "applied", [])
    for text in (team.fleet("show").out, team.fleet("runs").out, (tmp_path / "run.html").read_text()):
        assert "1 accepted, 1 accepted by a person, 1 parked" in text
    total = team.fleet("runs", "--since", "1d", "--json").json["totals"]["all"]
    assert (total["accepted"], total["accepted_by_person"], total["parked"]) == (1, 1, 1)
    assert "+2" in team.fleet("diff").out and len(team.server.seen) == calls

    assert team.fleet("undo", "--json").json["parked_again"] == [failed["id"]]
    assert texts(team.workspace) == {} and listed(team) == [blocked, failed]
    assert "fleet apply" in team.fleet("parked", "accept", failed["id"]).err
    assert team.fleet("apply", "--json").json["not_reapplied"] == [failed["id"]]
    assert texts(team.workspace) == {"a": "1"}
    assert by_id(team.fleet("show", "--json").json)["b"]["accepted_by_person"] is None

    assert team.fleet("parked", "accept", failed["id"]).code == 0
    assert team.fleet("resume", "--json").json["parked"] == [blocked]
    assert endings(team.fleet("parked", "retry", "--all", "--json").json) == {"c": "accepted"}
    given = tagged(team.seen("writer")[-1], "input")
    assert "a person accepted" in given and "bad edit" in given


def test_a_patch_is_refused_if_it_breaks_the_policy_or_its_path_has_become_protected(team):
    tools = {"write_file": {"mode": "allow", "paths": ["src/**"]}, "bash": "allow"}
    stray = turns([call("bash", command="echo x > stray")], "good")
    team.agent("shell", stray, tools=tools, limits={"attempts": 1})
    [item] = team.run("--agent", "shell").json["parked"]
    assert "beyond the policy" in team.fleet("parked", "accept", item["id"]).err

    editor(team)
    item = run_edit(team, {"keys/prod": "x"}, fail=True)["parked"][-1]
    (team.workspace / ".env").symlink_to("keys/prod")
    refused = team.fleet("parked", "accept", item["id"])
    assert refused.code == 1 and "protected" in refused.out
    assert list(texts(team.workspace)) == [".env"] and len(listed(team)) == 2


def test_work_that_stopped_in_mid_attempt_can_be_accepted_and_is_then_not_resumed(team):
    team.agent(
        "editor", turns([call("write_file", path="half", content="x")], Http(400)), tools=["write_file"]
    )
    [item] = team.run("--agent", "editor").json["parked"]
    assert item["reason"] == "model_error" and team.fleet("parked", "accept", item["id"]).code == 0
    assert texts(team.workspace) == {"half": "x"} and "fleet resume" not in team.fleet("show").out
    assert "twice" in team.fleet("resume").err
    team.fleet("undo")
    team.scripts["editor"] = "good"
    report = team.fleet("resume", "--json").json
    assert (report["status"], report["changes"], report["parked"]) == ("done", "applied", [])


def test_a_nested_item_is_accepted_after_the_one_around_it(team):
    editor(team)
    inner = plan(edit("x", {"x": "1"}), edit("y", {"y": "2"}, "x", fail=True))
    team.agent("manager", inner, subagents=["editor"], limits={"attempts": 1})
    outer, nested = team.run("--agent", "manager").json["parked"]
    assert outer["id"] in team.fleet("parked", "accept", nested["id"]).err
    assert team.fleet("parked", "accept", outer["id"]).code == 0
    assert texts(team.workspace) == {"x": "1"} and listed(team) == [nested]
    assert team.fleet("parked", "accept", nested["id"]).code == 0
    assert texts(team.workspace) == {"x": "1", "y": "2"} and listed(team) == []


def test_an_undo_joins_the_failure_to_a_later_parking_of_the_same_work(team):
    editor(team)
    first = run_edit(team, {"f": "x"}, fail=True)
    team.fleet("parked", "accept", first["parked"][0]["id"])
    second = run_edit(team, {"f": "x"}, fail=True)
    refused = team.fleet("parked", "accept", first["parked"][0]["id"])
    assert refused.code == 2 and "changed no files" in refused.err
    assert team.fleet("undo").code == 0
    [item] = listed(team)
    assert (item["times_parked"], item["run_id"]) == (2, second["run_id"])
    assert item["earlier"][0]["run_id"] == first["run_id"] and Path(item["earlier"][0]["patch"]).exists()


def test_after_a_kill_an_acceptance_and_its_undo_are_finished_and_the_failure_is_kept(team):
    chance = random.Random(0)
    editor(team)
    files = {f"f{number}": "x" for number in range(12)}
    report = run_edit(team, files, fail=True)
    [item] = report["parked"]
    accept, undo = ["parked", "accept", item["id"]], ["undo", report["run_id"]]
    for lines in (1, 2, 3):
        for words, expected in ((accept, (files, [])), (undo, ({}, [item]))):
            stop_after(team, words, lines, delay=chance.uniform(0, 0.003) * (lines == 2))
            assert team.fleet(*words).code == 0
            assert (texts(team.workspace), listed(team)) == expected

    # As if it were killed between the last file and the list.
    saved = (team.home / "state/parked.json").read_text()
    team.fleet(*accept)
    (team.home / "state/parked.json").write_text(saved)
    journal = journal_of(team)
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-2]))
    assert "parked accept" in team.fleet("parked", "retry", "--all").err
    assert team.fleet(*accept).code == 0 and listed(team) == []


def test_on_a_branch_an_accepted_patch_is_a_commit_and_undo_and_apply_are_left_to_git(team):
    def git(*words):
        return subprocess.check_output(["git", *words], cwd=team.workspace, text=True)

    git("init", "-q")
    git("config", "user.name", "Test")
    git("config", "user.email", "test@example.com")
    git("commit", "-q", "--allow-empty", "-m", "Start")
    editor(team)
    team.plans(edit("a", {"a": "1"}), edit("b", {"b": "2"}, "a", fail=True))
    [item] = team.run("--branch", "work").json["parked"]
    team.fleet("parked", "accept", item["id"])
    # As if it were killed just after the branch moved.
    journal = journal_of(team)
    journal.write_text("".join(journal.read_text().splitlines(keepends=True)[:-2]))
    write(team.home, {"state/parked.json": json.dumps({"items": [item]})})
    commit = team.fleet("parked", "accept", item["id"], "--json").json["commit"]

    verdicts = git("log", "--format=%(trailers:key=Fleet-Verdict,valueonly)", "work").split()
    assert verdicts == ["accepted-by-person", "passed"] and git("rev-parse", "work").strip() == commit
    assert by_id(team.fleet("show", "--json").json)["b"]["commit"] == commit and listed(team) == []
    assert [each["path"] for each in team.fleet("diff", "--json").json["files"]] == ["a", "b"]
    assert f"git revert {commit[:12]}" in team.fleet("undo").err
    assert "git merge work" in team.fleet("apply").err and texts(team.workspace) == {}


def test_a_patch_with_a_redaction_marker_is_refused(team):
    editor(team)
    [item] = run_edit(team, {"f": "name = [redacted:APP_NAME]"}, fail=True)["parked"]
    write(team.home, {".env": 'APP_NAME="Acme Shop"\n'})
    assert "redaction marker" in team.fleet("parked", "accept", item["id"]).err
    assert texts(team.workspace) == {}


def test_a_hint_reaches_only_its_item_survives_a_resume_and_can_be_replaced(team):
    write(team.home, {".env": f"SHOP_KEY={KEY}\n"})
    team.agent("writer", "bad", limits={"attempts": 1})
    team.plans(part("a", "writer", "First."), part("b", "writer", "Second.", "a"))
    item = team.run().json["parked"][0]
    assert "hint is empty" in team.fleet("parked", "retry", item["id"], "--hint", " ").err
    again = team.fleet("parked", "retry", item["id"], "--hint", f"Use {KEY}.", "--json").json
    assert "Use [redacted:SHOP_KEY]." in tagged(team.seen("writer")[-1], "task")
    assert again["parked"][0]["task"] == "First." and KEY not in json.dumps(again)

    def killed(*words):
        asked = threading.Event()
        team.scripts["writer"] = lambda seen: asked.set() or HANG
        with begin(team, *words) as command:
            until(asked.is_set)
            command.process.kill()
            command.process.join()
        return tagged(team.seen("writer")[-1], "task")

    assert "Be brief." in killed("parked", "retry", item["id"], "--hint", "Be brief.")
    assert "Be brief." in killed("resume")
    replaced = killed("parked", "retry", item["id"], "--hint", "Be {{ bold }}.")
    assert "Be {{ bold }}." in replaced and "brief" not in replaced
    team.scripts["writer"] = "good"
    assert team.fleet("resume", "--json").json["parked"] == []
    assert [tagged(seen, "task") for seen in team.seen("writer")[-2:]] == [replaced, "Second."]
    assert "bold" in team.seen("eval-grader")[-2].text


def test_the_report_names_the_item_to_accept_and_a_parts_id_is_not_taken_for_one(team):
    editor(team)
    [item] = run_edit(team, {"new": "x"}, fail=True)["parked"]
    assert f"fleet parked accept {item['id']}" in team.fleet("show").out
    assert "too short" in team.fleet("parked", "accept", item["id"][0]).err and listed(team) == [item]
