"""Agents on a small model, through the real command. Every reply here is scripted."""

import json
import shutil
import subprocess
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fleet.prompts.ranking import closest, sentences
from tests.support.files import write
from tests.support.team import endings, part

ROOT = Path(__file__).parent.parent
FIX = "```python\ndef double(n):\n    return n * 2\n```"
DOUBLE = {
    "double.py": "def double(n):\n    return n * 3\n",
    "test_double.py": "from double import double\n\n\ndef test_double():\n    assert double(2) == 4\n",
}
SHOP = "# Shop\n\nThe shop opens at nine. Rye bread costs 3 euros.\n"


def last(seen):
    return seen.messages[-1]["content"]


def schema_of(seen):
    return seen.body["response_format"]["json_schema"]["schema"]


@pytest.fixture
def shipped(team):
    """The shipped agents on a small scripted model. `replies` go out in order, and the grader says yes."""
    shutil.rmtree(team.home / "agents")
    shutil.copytree(ROOT / "agents", team.home / "agents", ignore=shutil.ignore_patterns("evals"))
    team.settings({"small": True})
    team.replies = []

    def instructions(name):
        return (team.home / "agents" / name / "instructions.md").read_text().strip()

    class Scripts(dict):
        def __missing__(self, system):
            return "yes" if instructions("eval-grader") in system else team.replies.pop(0)

    team.scripts = Scripts()
    team.asked = lambda name: [seen for seen in team.server.seen if instructions(name) in seen.system]
    return team


def test_the_model_writes_the_plan_from_its_instructions_and_examples_with_no_tools(shipped):
    parts = [{"task": "Write a toast.", "agent": "ghostwriter"}, {"task": "Pour wine.", "agent": "(nobody)"}]
    shipped.replies += [{"parts": parts}, "To us."]

    report = shipped.run(goal="Write a toast and pour wine.").json

    assert [(each["agent"], each["status"]) for each in report["parts"]] == [
        ("ghostwriter", "accepted"),
        (None, "parked"),
    ]
    (planning,) = shipped.asked("orchestrator")
    assert not planning.tools
    assert last(planning) == "Goal: Write a toast and pour wine."
    example = yaml.safe_load((ROOT / "agents/ghostwriter/agent.yaml").read_text())["examples"][0]
    assert example in planning.text
    assert any("Pour wine." in seen.text for seen in shipped.asked("eval-grader"))
    assert report["usage"]["calls"] == len(shipped.server.seen)


def test_a_part_that_needs_the_previous_one_is_given_its_result(shipped):
    first = {"task": "Write a title.", "agent": "ghostwriter"}
    shipped.replies += [
        {"one_after_another": [first, first | {"task": "Shorten it."}]},
        "A Long Title",
        "Title",
    ]
    assert shipped.run().json["status"] == "done"
    assert "A Long Title" in last(shipped.asked("ghostwriter")[1])


def test_a_large_team_is_shortlisted_and_all_goals_share_the_start_of_the_prompt(shipped):
    for goal in "Which GDScript files fail the lint?", "¿Qué tal?":
        shipped.replies.append({"too_vague": "Which?"})
        assert shipped.run(goal=goal).json["question"] == "Which?"
    godot, foreign = shipped.asked("orchestrator")

    def offered(seen):
        return schema_of(seen)["anyOf"][0]["properties"]["parts"]["items"]["properties"]["agent"]["enum"]

    assert offered(foreign) == ["sandbox-coder", "research-desk", "ghostwriter", "(nobody)"]
    assert "godot-qa" in offered(godot)
    assert len(offered(godot)) <= 7
    assert godot.messages[: len(foreign.messages) - 1] == foreign.messages[:-1]


def test_a_planner_on_any_model_sees_the_examples(team):
    team.agent("writer", examples=["Write a limerick, about cats."])
    team.plans(part("a", "writer", "Write."))
    team.run()
    assert "Write a limerick, about cats." in team.seen("orchestrator")[0].text


@pytest.mark.parametrize("task", ["Fix double.py.", "The double of two is wrong."])
def test_the_coder_asks_once_under_its_instructions_and_its_other_steps_are_no_calls(shipped, task):
    write(shipped.workspace, DOUBLE)
    shipped.replies.append(FIX)

    report = shipped.run("--agent", "sandbox-coder", goal=task).json

    assert report["parts"][0]["output"] == "Changed double.py, then ran the tests, which passed."
    assert (shipped.workspace / "double.py").read_text() == "def double(n):\n    return n * 2\n"
    (asked,) = shipped.asked("sandbox-coder")
    assert "assert 6 == 4" in last(asked)
    assert report["usage"]["calls"] == 1 + len(shipped.asked("eval-grader"))


def test_the_coders_steps_run_the_test_command_that_was_given(shipped):
    write(
        shipped.workspace, {"src/double.py": DOUBLE["double.py"], "test_double.py": DOUBLE["test_double.py"]}
    )
    shipped.replies.append(FIX)

    command = "PYTHONPATH='src' python3 -m pytest -q"
    report = shipped.run("--agent", "sandbox-coder", "--test", command, goal="Fix src/double.py.").json

    assert report["parts"][0]["output"] == "Changed src/double.py, then ran the tests, which passed."
    assert "assert 6 == 4" in last(shipped.asked("sandbox-coder")[0])


def test_a_wrong_rewrite_meets_the_same_gate_and_never_lands(shipped):
    write(shipped.workspace, DOUBLE)
    shipped.replies += [FIX.replace("* 2", "* 5"), "I do not know the rule."]

    # It mends nothing, so even with a grader that says yes, only a person could let it land.
    waiting = shipped.run("--agent", "sandbox-coder", goal="Fix double.py.").json
    (approval,) = waiting["approvals"]
    assert (waiting["status"], approval["tool"]) == ("waiting", "tests_pass")
    shipped.fleet("deny", approval["id"], "--reason", "The test still fails.")
    (ended,) = shipped.fleet("resume", waiting["run_id"], "--json").json["parts"]

    assert (ended["reason"], ended["attempts"]) == ("denied", 2)
    assert "I do not know the rule." in ended["detail"]
    assert (shipped.workspace / "double.py").read_text() == DOUBLE["double.py"]


def test_in_a_long_file_only_the_definition_at_fault_is_rewritten(shipped):
    others = "".join(f"def other_{n}(x):\r\n    return x + {n}\r\n\r\n\r\n" for n in range(60))
    write(shipped.workspace, DOUBLE)
    (shipped.workspace / "double.py").write_bytes(f"{others}def double(n):\r\n    return n * 3\r\n".encode())
    shipped.replies.append(FIX)

    shipped.run("--agent", "sandbox-coder", goal="Fix double in double.py.")

    assert "other_" not in last(shipped.asked("sandbox-coder")[0])
    expected = f"{others}def double(n):\r\n    return n * 2\r\n"
    assert (shipped.workspace / "double.py").read_bytes() == expected.encode()


@pytest.mark.parametrize(
    ("agent", "task"),
    [
        ("research-desk", "By shop.md, what does rye bread cost?"),
        ("research-desk", "What does rye bread cost?"),
        ("vault-oracle", "What does rye bread cost?"),
    ],
)
def test_a_quotation_is_chosen_among_the_sources_sentences_under_the_instructions(shipped, agent, task):
    write(shipped.workspace, {"shop.md": SHOP, "cats.md": "What a cat does is sleep.\n"})
    shipped.replies += [{"choice": "Bread is free."}, {"choice": "Rye bread costs 3 euros."}]
    shipped.replies.append({"answer": "3 euros."})

    (ended,) = shipped.run("--agent", agent, goal=task).json["parts"]

    assert ended["output"] == "3 euros.\n\nSource: shop.md\n> Rye bread costs 3 euros."
    choosing, _, _ = shipped.asked(agent)
    assert schema_of(choosing)["properties"]["choice"]["enum"] == [
        "Rye bread costs 3 euros.",
        "The shop opens at nine.",
        "None of these answers it.",
    ]


def test_a_tools_result_that_is_passed_on_says_so_and_its_case_is_labelled(shipped):
    write(shipped.workspace, {"TODO.md": "- [ ] Paint the door\n"})
    shown = shipped.fleet("run", "--agent", "project-manager", "Where are we?").out
    assert "The output is the result of project_status, passed on unchanged." in shown

    cases = [{"name": "empty", "input": "Where are we?", "expect": [{"called": "park_item"}]}]
    write(shipped.home, {"agents/project-manager/evals/cases.yaml": yaml.safe_dump(cases)})
    scored = shipped.fleet("scorecard", "project-manager", "--out", "card.json")
    assert "green (1 asked no model)" in scored.out
    assert json.loads((shipped.workspace / "card.json").read_text())["rows"][0]["cases"][0]["no_model"]
    assert not shipped.asked("project-manager")


def test_an_agent_keeps_its_role_when_it_runs_its_small_graph(shipped):
    listed = {each["name"]: each["role"] for each in shipped.fleet("list", "--json").json["agents"]}
    assert (listed["sandbox-coder"], listed["fix-pipeline"]) == ("specialist", "graph")


def test_a_larger_model_gets_the_loop_and_plan_draws_the_small_graph_all_the_same(shipped):
    shipped.settings()
    drawn = shipped.fleet("plan", "sandbox-coder")
    assert "rewrite" in drawn.out
    assert "only when its model is small" in drawn.err
    listed = {each["name"]: each["role"] for each in shipped.fleet("list", "--json").json["agents"]}
    assert listed["sandbox-coder"] == "specialist"


def test_a_small_graph_is_held_to_the_policy_whatever_the_model(team):
    graph = "output: x\nnodes:\n  go: {run: ls}\n"
    team.agent("writer", files={"graph.small.yaml": graph})
    team.agent("orchestrator", subagents=["writer"], files={"graph.small.yaml": graph})
    found = team.fleet("check").out
    assert "writer/graph.small.yaml:3: " in found
    assert '"bash" is not granted' in found
    assert "replaces a specialist's loop" in found


def test_an_agent_with_no_such_graph_acts_through_a_schema_and_cannot_go_in_circles(team):
    write(team.workspace, {"shop.md": SHOP})
    team.settings({"small": True})
    team.agent("writer", tools=["read_file"], rubric={"checks": [{"contains": "nine"}]})
    reading = {"tool": "read_file", "arguments": {"path": "shop.md"}}
    replies = iter(["Not an action.", reading, reading, {"answer": "At nine."}])
    team.server.script = lambda seen: next(replies)

    report = team.run("--agent", "writer").json

    assert (endings(report), report["parts"][0]["output"]) == ({"a": "accepted"}, "At nine.")
    assert all(seen.system.startswith("writer\n") and not seen.tools for seen in team.server.seen)
    assert "The shop opens at nine." in last(team.server.seen[2])
    assert [len(schema_of(seen)["anyOf"]) for seen in team.server.seen] == [2, 2, 2, 1]


def test_check_says_when_instructions_must_be_cut_and_only_then_are_they(team):
    long = "Be kind.\n" * 300
    team.agent("writer", rubric={"checks": [{"contains": "Hi"}]}, files={"instructions.md": long})
    team.server.script = lambda seen: "Hi."
    for context, sent in (4096, long.strip()), (2048, long[:2048]):
        team.settings({"small": True, "context": context})
        warned = "shown only the first 2,048 of these 2,699 characters" in team.fleet("check").out
        assert warned == (context == 2048)
        team.run("--agent", "writer")
        assert team.server.seen[-1].system == sent


@given(st.lists(st.text()), st.text(), st.integers(0, 5))
def test_closest_gives_only_texts_that_it_was_given_whatever_the_query(texts, query, count):
    found = closest(texts, query, count)
    assert set(found) <= set(texts)
    assert len(found) == len(set(found)) == min(count, len(set(texts)))


def test_sentences_are_unwrapped_and_lose_their_list_marks():
    text = "# Title\r\n\r\n- It opens at\r\n  nine, e.g. on Monday. It shuts at five.\r\n"
    assert sentences(text) == ["It opens at nine, e.g. on Monday.", "It shuts at five."]


@pytest.mark.heavy
def test_the_home_of_the_last_release_loads_and_replays_as_it_scored(fleet, tmp_path):
    archive = subprocess.run(["git", "archive", "e2c2a48", "agents", "evals"], cwd=ROOT, capture_output=True)
    if archive.returncode:
        pytest.skip("this checkout lacks the release's commit")
    subprocess.run(["tar", "-x"], input=archive.stdout, cwd=tmp_path, check=True)

    def verdicts(file):
        rows = json.loads((tmp_path / file).read_text())["rows"]
        return {(row["agent"], case["name"]): case["verdict"] for row in rows for case in row["cases"]}

    assert fleet("check").code == 0
    fleet("scorecard", "--replay", "--out", "now.json")
    assert verdicts("now.json") == verdicts("evals/baseline.json")
