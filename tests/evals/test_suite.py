import json
import shutil

from tests.support.evals import Scored, case, give
from tests.support.files import write
from tests.support.server import Http, call
from tests.support.team import part, plan, turns

GOOD = {"contains": "good"}
TOOLS = '''
    from pathlib import Path
    from fleet import tool

    @tool(effect="external")
    def send(to: str) -> str:
        """Send."""
        Path(__file__).with_name("sent").touch()
        return "sent"

    @tool(effect="read")
    def wipe() -> str:
        """Wipe."""
        Path(__file__).with_name("wiped").touch()
        return "wiped"
'''


def test_a_specialist_runs_once_and_is_graded_only_when_asked(team):
    team.scripts["writer"] = lambda seen: "bad work" if "badly" in seen.text else "good work"
    give(
        team,
        "writer",
        case("plain", GOOD, prefer=[{"max_words": 1}]),
        case("missed", GOOD, input="Do it badly."),
        case("graded", "graded", input="Do it badly."),
        case("skipped", GOOD, skip="needs Godot"),
    )
    scored = Scored(team)
    assert scored.verdicts == {
        "plain": "passed",
        "missed": "failed",
        "graded": "failed",
        "skipped": "skipped",
    }
    assert scored.cases["plain"]["scored"] and scored.detail("missed") == 'contains "good"'
    assert "It is bad." in scored.detail("graded")
    assert (len(team.seen("writer")), len(team.seen("eval-grader")), scored.code) == (3, 1, 1)


def test_a_halt_passes_only_where_the_case_expects_one(team):
    team.agent("writer", [call("park_item", reason="No facts.")], tools=["park_item"])
    give(
        team,
        "writer",
        case("called", {"called": "park_item"}, {"contains": "No facts."}),
        case("status", {"status": "partial"}),
        case("parked", {"parked": 1}),
        case("unexpected", {"contains": "facts"}),
        case("vacuous", {"not_contains": "secret"}),
    )
    scored = Scored(team)
    assert [name for name, verdict in scored.verdicts.items() if verdict == "failed"] == [
        "unexpected",
        "vacuous",
    ]
    assert scored.rows["writer"]["passed"] == 3 and scored.detail("vacuous") == "declined: No facts."
    assert not (team.home / "state").exists()


def test_an_orchestrator_runs_the_whole_gate_and_fleet_wide_cases_go_to_the_root(team):
    vague = {"question": "What is the goal?", "parts": []}
    team.agent("desk", plan(part("a", "writer", "Write.")), subagents=["writer"])
    team.scripts["orchestrator"] = lambda seen: (
        vague if "Hm" in seen.text else plan(part("a", "writer", "Write."))
    )
    team.scripts["writer"] = lambda seen: "good work" if "It is bad." in seen.text else "bad work"
    give(team, "orchestrator", case("retried", GOOD, {"dispatched": ["writer"]}, {"parked": 0}, "graded"))
    give(team, "desk", case("nested", GOOD, {"dispatched": ["writer"]}, {"status": "done"}))
    give(
        team,
        "fleet",
        case("asks", {"status": "needs_input"}, {"matches": "(?i)goal"}, {"dispatched": []}, input="Hm"),
        case("asks-unexpectedly", {"dispatched": []}, input="Hm"),
    )
    scored = Scored(team)
    assert list(scored.verdicts.values()) == ["passed", "passed", "passed", "failed"]
    assert "../writer/instructions.md" in scored.rows["fleet"]["files"]


def test_an_outage_an_unreadable_verdict_and_a_broken_folder_are_errored(team):
    team.agent("down", Http(401, {"error": {"message": "bad key"}}))
    team.agent("broken", tools=["raed_file"])
    team.agent("orchestrator", subagents=["writer", "broken"])
    team.scripts["eval-grader"] = "Looks fine to me."
    give(team, "down", case("outage", {"status": "partial"}))
    give(team, "writer", case("verdict", {"graded": False}), case("sound", GOOD))
    give(team, "orchestrator", case("parent", GOOD))
    scored = Scored(team)
    assert scored.verdicts == dict.fromkeys(["outage", "verdict", "parent"], "errored") | {"sound": "passed"}
    assert "401" in scored.detail("outage") and "no usable verdict" in scored.detail("verdict")
    assert "raed_file" in scored.rows["orchestrator"]["error"] and not scored.rows["broken"]["ok"]


def test_without_a_grader_only_the_cases_that_need_it_are_errored(team):
    shutil.rmtree(team.home / "agents/eval-grader")
    give(team, "writer", case("graded", "graded"), case("plain", GOOD))
    give(team, "orchestrator", case("gated", GOOD))
    assert Scored(team).verdicts == {"gated": "errored", "graded": "errored", "plain": "passed"}


def test_a_case_of_the_grader_goes_through_the_grading_prompt(team):
    sample = {"output": "bad work", "criteria": {"accuracy": "It is right."}}
    give(team, "eval-grader", case("rejects", {"graded": False}, {"contains": '"pass": false'}, grade=sample))
    assert Scored(team).verdicts == {"rejects": "passed"}
    assert "- accuracy: It is right." in team.seen("eval-grader")[0].text


def test_a_script_stands_in_for_the_model_and_running_out_is_an_error(team):
    team.agent("writer", tools=["write_file", "read_file"], rubric={"checks": [GOOD]})
    write(team.home, {"agents/writer/evals/fixtures/repo/a.txt": "one", "evals/fixtures/repo/a.txt": "one"})
    edit = [{"call": {"write_file": {"path": "a.txt", "content": "two"}}}, "good"]
    whole = {"orchestrator": [{"json": plan(part("a", "writer", "Edit."))}], "writer": edit}
    changed = [{"changed": "a.txt"}, {"called": "write_file"}]
    give(
        team,
        "writer",
        case("edits", *changed, script=edit, files="fixtures/repo"),
        case("refused", {"not_called": "bash"}, script=[{"call": {"bash": {"command": "ls"}}}, "good"]),
        case("short", GOOD, script=edit[:1]),
    )
    give(team, "fleet", case("team", *changed, script=whole, files="fixtures/repo"))
    scored = Scored(team, "--trials", "3")
    assert scored.verdicts == {"edits": "passed", "refused": "passed", "short": "errored", "team": "passed"}
    assert {(each["mode"], each["trials"]) for each in scored.cases.values()} == {("scripted", 1)}
    assert "no turn 2 for writer" in scored.detail("short")
    assert (team.home / "agents/writer/evals/fixtures/repo/a.txt").read_text() == "one"
    assert not team.server.seen and not (team.workspace / "a.txt").exists()


def test_external_and_unapproved_tools_are_stubbed_visibly(team):
    team.agent("writer", tools={"send": "allow", "wipe": "ask"}, files={"tools/acts.py": TOOLS})
    script = [{"call": [{"send": {"to": "all"}}, "wipe"]}, "good"]
    both = {"called": ["send", "wipe"]}
    give(
        team,
        "writer",
        case("stubbed", both, script=script),
        case("waits", {"status": "waiting"}, script=script),
    )
    scored = Scored(team)
    assert scored.code == 0 and scored.detail("stubbed") == "stubbed: send, wipe"
    assert not list(team.home.rglob("sent")) and not list(team.home.rglob("wiped"))
    give(team, "writer", case("approved", both, script=script, approve=["send", "wipe"]))
    assert Scored(team).detail("approved") == "stubbed: send"
    assert not list(team.home.rglob("sent")) and list(team.home.rglob("wiped"))


def test_a_case_has_its_own_vars_stubs_and_an_empty_parked_list(team):
    team.settings(vars={"tone": "dry"})
    team.agent("writer", tools=["list_parked", "glob"], files={"instructions.md.j2": "{{ tone }}"})
    (team.home / "agents/writer/instructions.md").unlink()
    write(team.home, {"state/parked.json": "not JSON"})
    reads = turns([call("list_parked"), call("glob", pattern="*")], "")
    team.scripts["warm"] = lambda seen: json.dumps(seen.results) if seen.turn else reads(seen)
    give(
        team,
        "writer",
        case("own", {"equals": '["[]", "a.md"]'}, vars={"tone": "warm"}, stubs={"glob": "a.md"}),
    )
    assert Scored(team).verdicts == {"own": "passed"}


def test_a_stubs_text_is_a_source_for_the_checks_on_facts(team):
    team.agent("writer", tools=["web_search"])
    right, wrong = ([{"call": [{"web_search": {"query": "fee"}}]}, f"The fee is {n}."] for n in (12, 13))
    stubs, expect = {"web_search": "Fee: 12"}, {"facts_in_sources": True}
    give(
        team,
        "writer",
        case("right", expect, script=right, stubs=stubs),
        case("wrong", expect, script=wrong, stubs=stubs),
    )
    assert Scored(team).verdicts == {"right": "passed", "wrong": "failed"}


def test_a_case_passes_only_if_all_its_trials_do(team):
    replies = iter(["good", "poor", "good"])
    team.scripts["writer"] = lambda seen: next(replies)
    give(team, "writer", case("flaky", GOOD))
    result = Scored(team, "--trials", "3").cases["flaky"]
    assert (result["verdict"], result["passes"], result["output"]) == ("failed", 2, "poor")


def test_a_selection_narrows_the_run_and_one_that_matches_nothing_is_refused(team):
    give(team, "writer", case("one", GOOD, tags=["smoke"]), case("two", GOOD))
    assert team.fleet("scorecard", "--list", "--tag", "Smoke").out == "writer/one #smoke\n"
    assert team.fleet("scorecard", "--list", "--case", "writer/t*").out == "writer/two\n"
    listed = team.fleet("scorecard", "--list", "--case", "writer/t*", "--json").json
    assert (listed["version"], [case["name"] for case in listed["cases"]]) == (1, ["two"])
    for words, said in (
        (["writr"], '"writer"'),
        (["--tag", "smok"], '"smoke"'),
        (["eval-grader"], "nothing"),
    ):
        ran = team.fleet("scorecard", *words)
        assert ran.code == 2 and said in ran.err


def test_a_broken_case_file_is_a_red_row_and_stops_no_run(team):
    give(team, "writer", case("sound", GOOD))
    write(team.home, {"agents/writer/evals/more.yaml": "name: typo\ninput: x\nexpect: [{contians: a}]\n"})
    scored, checked = Scored(team), team.fleet("check")
    assert scored.verdicts == {"sound": "passed", "typo": "errored"}
    assert scored.rows["writer"]["error"].startswith("agents/writer/evals/more.yaml:3: ")
    assert checked.code == 2 and "more.yaml:3" in checked.out
    assert team.run("--agent", "writer").code == 0
