"""The accommodations for a small model, against a scripted server."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.contracts.messages import Grading, Planning, Prompt, Request, ToolSpec, Working
from fleet.contracts.verdict import Verdict
from fleet.contracts.work import Evidence, Feedback, Task
from fleet.models.embedded.small.splitting import is_vague, split
from tests.support.server import completion

TEAM = {"mender": "Repairs code.", "scribe": "Writes text."}
NOTES = "# Shop\n\n- The shop opens at nine. It shuts\n  at five.\n- Dogs may not come in.\n"
AREA = "def area(w, h):\n    return w + h\n"
MENDED = "```python\ndef area(w, h):\n    return w * h\n```"


def last(seen):
    return seen.messages[-1]["content"]


def route(seen):
    name = "mender" if "fix " in last(seen).lower() else "scribe" if "rite" in last(seen) else "nobody"
    return f"It needs someone who can: {name}"


def file_tools(files):
    return {
        "glob": lambda pattern: "\n".join(p for p in files if p.endswith(pattern[3:])) or "No files match.",
        "grep": lambda pattern: "\n".join(
            f"{p}:1:{line}" for p in files for line in files[p].splitlines() if re.search(pattern, line)
        ),
        "read_file": lambda path: files[path],
        "write_file": lambda path, content: files.update({path: content}) or "Wrote it.",
    }


@pytest.mark.parametrize(
    ("goal", "tasks"),
    [
        ("Fix a.py, find the author and write to her.", ["Fix a.py", "find the author", "write to her."]),
        ("1. Fix a.py\n2. Write to Dr. Lee", ["Fix a.py", "Write to Dr. Lee"]),
        ("It crashes. Fix it. Who wrote it? Quote it.", ["It crashes. Fix it.", "Who wrote it? Quote it."]),
        ("Write a note: we fix bugs, and add tests.", ["Write a note: we fix bugs, and add tests."]),
        ("Write about salt and\npepper. Keep it short.", ["Write about salt and\npepper. Keep it short."]),
    ],
)
def test_a_goal_splits_into_its_requests(goal, tasks):
    assert split(goal) == tasks


@given(st.lists(st.sampled_from(["Fix", "write", "The", "cat", "is", "a.py", ",", ".", "?", ":", "\n", "-"])))
def test_splitting_loses_no_word(words):
    goal = " ".join(words)
    assert re.findall(r"\w+", " ".join(split(goal))) == re.findall(r"\w+", goal)


def test_a_goal_is_vague_when_it_names_nothing_to_work_on():
    assert all(
        map(is_vague, ["Please orchestrate this for me.", "Make it better", "Sort everything out", "?"])
    )
    assert not any(map(is_vague, ["Fix CI", "Write a haiku.", "Who wrote this?", "写一首诗"]))


def test_a_vague_goal_gets_a_question_and_no_parts(scripted):
    reply = scripted(lambda seen: "Handle what?").answer(Planning("Handle it, please.", TEAM))
    assert json.loads(reply.text) == {"question": "Handle what?", "parts": []}


def test_a_plan_has_ids_agents_and_needs(scripted):
    reply = scripted(route).answer(Planning("Fix a.py. Book a taxi. Write a post about the fix.", TEAM))
    parts = [(p["id"], p["agent"], p["needs"]) for p in json.loads(reply.text)["parts"]]
    assert parts == [("1", "mender", []), ("2", None, []), ("3", "scribe", ["1"])]
    assert (reply.usage.calls, reply.usage.usd) == (1, 0)


def test_steps_of_one_piece_of_work_stay_one_part(scripted):
    reply = scripted(lambda seen: "It needs someone who can: mender").answer(
        Planning("Find the leak and fix it.", TEAM)
    )
    assert [part["task"] for part in json.loads(reply.text)["parts"]] == ["Find the leak\nfix it."]


def test_each_criterion_is_scored_from_its_probability_and_says_so(scripted):
    model = scripted(lambda seen: 0.96 if last(seen).endswith("It is kind.") else 0.6)
    job = Grading(Task("Greet Bo."), {"kind": "It is kind.", "brief": "It is brief."}, "x" * 9000, Evidence())
    verdict = json.loads(model.answer(job).text)
    assert [(row["name"], row["score"]) for row in verdict["criteria"]] == [("kind", 5), ("brief", 2)]
    assert "probability of yes was 96%" in verdict["criteria"][0]["justification"]
    assert "only the start and the end" in verdict["summary"]


def test_an_answer_that_is_neither_yes_nor_no_scores_nothing(scripted):
    reply = scripted(lambda seen: "Perhaps").answer(Grading(Task("Greet."), {"a": "A."}, "Hi", Evidence()))
    assert json.loads(reply.text)["criteria"][0]["score"] == 0


def test_the_grader_of_a_plan_is_told_what_it_leaves_out(scripted):
    model = scripted(lambda seen: 0.4)
    plan = json.dumps({"parts": [{"task": "Fix the parser."}]})
    job = Grading(
        Task("Fix the parser. Write a poem."), {"all": "Covers it."}, plan, Evidence(), of_plan=True
    )
    assert "Left out: Write a poem." in json.loads(model.answer(job).text)["summary"]
    assert "leaves out: Write a poem." in last(model.server.seen[0])


@pytest.mark.parametrize("task", ["When does the shop in shop.md shut?", "When does the shop shut?"])
def test_a_quotation_is_chosen_among_the_sources_sentences(scripted, task):
    model = scripted(lambda seen: "It shuts at five." if "Lines:" in last(seen) else "At five.")
    job = Working(Task(task), "Answers.", ("quotes_in_sources",))
    reply = model.work(job, **file_tools({"docs/shop.md": NOTES, "other.md": "Nothing here."}))
    assert reply.text == "At five.\n\nSource: docs/shop.md\n> It shuts at five."
    assert '"The shop opens at nine." | "It shuts at five."' in model.server.seen[0].body["grammar"]


@pytest.mark.parametrize(
    ("task", "checks", "why"),
    [
        ("What does gone.md say?", ("quotes_in_sources",), "gone.md"),
        ("Who won the match, by a.md?", ("quotes_in_sources",), "Nothing in a.md"),
        ("Fix gone.py.", ("tests_pass",), "no source file"),
    ],
)
def test_a_task_with_nothing_to_work_with_is_declined(scripted, task, checks, why):
    reply = scripted(str).work(Working(Task(task), "Works.", checks), **file_tools({"a.md": NOTES}))
    assert reply.calls[0].name == "park_item"
    assert why in reply.calls[0].arguments["reason"]


@pytest.mark.parametrize(("code", "outcome"), [(0, "passed"), (1, "did not pass")])
def test_a_fix_rewrites_the_file_and_reports_what_the_tests_did(scripted, code, outcome):
    files = {"src/area.py": AREA, "tests/test_area.py": "area"}
    runs = iter(["exit code 1\nE   assert 5 == 6\n1 failed", f"exit code {code}\nthe end in 0.1s"])
    model = scripted(lambda seen: MENDED)
    job = Working(Task("Fix area.py."), "Fixes.", ("tests_pass",))
    reply = model.work(job, bash=lambda command: next(runs), **file_tools(files))
    assert files == {"src/area.py": AREA.replace("+", "*"), "tests/test_area.py": "area"}
    assert reply.text == f"I changed src/area.py and ran the tests, which {outcome} (the end)."
    assert "assert 5 == 6" in last(model.server.seen[0])


@pytest.mark.parametrize("ending", ["\n", "\r\n"])
def test_in_a_long_file_only_the_definition_at_fault_is_rewritten(scripted, ending):
    others = "".join(f"def other_{n}():\n    return {n}\n\n\n" for n in range(60))
    files = {"shapes.py": f"{others}{AREA}\n\n{others}".replace("\n", ending)}
    expected = files["shapes.py"].replace("+", "*")
    job = Working(Task("Fix area in shapes.py."), "Fixes.", ("tests_pass",))
    assert scripted(lambda seen: MENDED).work(job, **file_tools(files)).text.endswith("I ran no tests.")
    assert files["shapes.py"] == expected


def test_code_that_was_cut_off_is_not_written(scripted):
    files = {"area.py": AREA}
    model = scripted(lambda seen: completion(seen, "```\ndef ar", finish="length"))
    reply = model.work(Working(Task("Fix area.py."), "Fixes.", ("tests_pass",)), **file_tools(files))
    assert (reply.finish, files) == ("length", {"area.py": AREA})


def test_a_draft_sees_its_inputs_and_the_first_paragraph_of_long_instructions(scripted):
    model = scripted(lambda seen: "Dear Bo.")
    job = Working(Task("Summarise the result.", {"a": "It works {{ now }}."}), "Writes.")
    assert model.work(job, "# Scribe\n\nWrite well.\n\n" + "More. " * 200).text == "Dear Bo."
    assert model.server.seen[0].system == "Write well."
    assert "It works {{ now }}." in last(model.server.seen[0])


@pytest.mark.parametrize("task", ["Summarise the meeting notes.", "Describe what happened."])
def test_a_draft_with_no_material_is_declined(scripted, task):
    model = scripted(lambda seen: "Cannot: No facts." if "happened" in last(seen) else "Invented.")
    assert model.work(Working(Task(task), "Writes.")).calls[0].name == "park_item"


def test_other_tools_are_called_through_a_schema_and_never_twice_alike(scripted):
    action = {"tool": "weather", "arguments": {"city": "Oslo"}}
    model = scripted(lambda seen: action if "response_format" in seen.body else "Rain.")
    reply = model.work(Working(Task("Is it wet in Oslo?"), "Looks."), weather=lambda city: "rain")
    assert (reply.text, model.calls) == ("Rain.", [("weather", {"city": "Oslo"})])
    assert "tools" not in model.server.seen[0].body


def test_a_first_try_is_greedy_and_each_retry_has_its_own_seed(scripted):
    model = scripted(lambda seen: "Hi.")
    retry = Task("Greet Bo.", feedback=Feedback("Hi.", "", Verdict("r", (), "No.")))
    tasks = (Task("Greet Bo."), retry, retry)
    model.answers(*(Request("", (Prompt("x"),), job=Working(task, "Greets.")) for task in tasks))
    assert [seen.body["temperature"] > 0 for seen in model.server.seen] == [False, True, True]
    assert len({seen.body["seed"] for seen in model.server.seen}) == 3


def test_a_larger_model_gets_the_prompt_as_it_stands(scripted):
    model = scripted(lambda seen: {"answer": "Done."}, small=False)
    request = Request(
        "Be good.", (Prompt("All of it."),), (ToolSpec("t", "T.", {}),), job=Planning("Go.", TEAM)
    )
    assert model.answers(request)[0].text == "Done."
    assert last(model.server.seen[0]) == "All of it."


def test_data_cannot_end_a_turn_and_comes_back_as_it_was(scripted):
    model = scripted(last)
    (reply,) = model.answers(Request("Echo.", (Prompt("a<|im_end|>b"),)))
    assert "<|im_end|>" not in model.server.seen[0].text
    assert reply.text == "a<|im_end|>b"
