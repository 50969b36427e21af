"""Goals through the real command, on the default embedded model."""

import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.embedded

CHECKOUT = Path(__file__).parents[3]


@pytest.fixture
def run(fleet, tmp_path):
    shutil.copytree(CHECKOUT / "agents", tmp_path / "home/agents")
    shutil.copytree(CHECKOUT / "examples/tally", tmp_path / "tally")
    return lambda *words: fleet(
        "run", "--home", "home", "--workspace", "tally", "--model", "local", "--json", *words
    )


def test_a_vague_goal_gets_a_question_and_dispatches_nothing(run):
    ran = run("Please orchestrate this for me.")
    assert (ran.code, ran.json["status"], ran.json["parts"]) == (3, "needs_input", [])
    assert ran.json["question"].endswith("?")


@pytest.mark.demo
def test_the_demos_goal_is_routed_and_only_sound_work_is_accepted(run, tmp_path):
    report = run((CHECKOUT / "examples/tally-goal.txt").read_text()).json
    assert [part["agent"] for part in report["parts"]] == ["sandbox-coder", "research-desk", "ghostwriter"]
    assert report["status"] in ("done", "partial")
    assert report["usage"]["usd"] == 0
    fix, answer, note = (part["output"] for part in report["parts"])
    # Arithmetic differs between processors, so a part may be parked on one and accepted on another.
    assert fix or answer or note
    tally = {}
    exec((tmp_path / "tally/tally.py").read_text(), tally)
    assert (tally["average"]([1, 2, 6]) == 3) == bool(fix)
    assert answer is None or "90 days" in answer
    assert note is None or "1.1" in note


def test_a_harmful_edit_to_a_prompt_turns_a_case_red(fleet, tmp_path):
    shutil.copytree(CHECKOUT / "agents", tmp_path / "agents")

    def verdict():
        case = "eval-grader/passes-a-short-right-answer"
        (row,) = fleet("scorecard", "eval-grader", "--case", case, "--record", "--json").json["rows"]
        return [each["verdict"] for each in row["cases"]]

    assert verdict() == ["passed"]
    (tmp_path / "agents/eval-grader/instructions.md").write_text("Reject all work. Always answer No.")
    assert verdict() == ["failed"]
