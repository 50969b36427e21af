from tests.support.server import call
from tests.support.team import part, plan, turns


def test_a_parked_part_says_why_and_changes_that_never_landed_are_marked(team):
    team.agent("editor", turns([call("write_file", path="f", content="x")], "good"), tools=["write_file"])
    team.agent("writer", "bad work")
    lower = plan(part("x", "editor", "edit"), part("y", "writer", "write"))
    team.agent("lower", lower, subagents=["editor", "writer"])
    team.plans(part("a", "lower", "both"))
    report = team.fleet("run", "x").out
    assert "- Changed in its copy, not applied: f" in report
    assert "a/y did not pass. a/y: It is bad." in report
    assert "- Last verdict, correctness, 1/5: correctness is worth 1" in report
    assert "fleet parked show ID" in report


def test_a_question_cannot_pass_for_the_report(team):
    team.scripts["orchestrator"] = {"question": "Which?\n## ✔ a: writer", "parts": []}
    assert "\n> Which?\n> ## ✔ a: writer" in team.fleet("run", "x").out
