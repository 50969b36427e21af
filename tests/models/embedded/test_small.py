"""The accommodations for a small model, against a scripted server."""

import json
import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.contracts.messages import Planning, Prompt, Request, ToolSpec, Working
from fleet.contracts.verdict import Verdict
from fleet.contracts.work import Feedback, Task
from fleet.models.embedded.small.splitting import is_vague, split
from tests.support.server import completion

TEAM = {"mender": "Repairs code.", "scribe": "Writes text."}
NOTES = "# Shop\n\n- The shop opens at nine. Doors shut\n  at five.\n- Dogs may not come in.\n"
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
        ("Saving a big file crashes. Fix it.", ["Saving a big file crashes. Fix it."]),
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


CROWD = TEAM | {
    "oracle": "Answers a question from files.",
    "clerk": "Files invoices. Repairs nothing.",
    "auditor": "Checks invoices.",
    "gardener": "Waters plants.",
}


@pytest.mark.parametrize(
    ("task", "agent"),
    [("By rooms.md, where is the safe?", "oracle"), ("Repair a.py.", "mender"), ("Book a taxi.", None)],
)
def test_in_a_large_team_a_clear_fit_or_none_is_routed_by_code(scripted, task, agent):
    model = scripted(str)
    assert json.loads(model.answer(Planning(task, CROWD)).text)["parts"][0]["agent"] == agent
    assert not model.server.seen


def test_in_a_large_team_the_model_chooses_among_the_closest(scripted):
    model = scripted(lambda seen: "It needs someone who can: auditor")
    assert (
        json.loads(model.answer(Planning("Go over the invoices.", CROWD)).text)["parts"][0]["agent"]
        == "auditor"
    )
    assert [name for name in CROWD if f": {name}" in model.server.seen[0].text] == ["clerk", "auditor"]


@pytest.mark.parametrize(("task", "may_park"), [("Where is the safe?", False), ("Pay the invoices.", True)])
def test_a_question_is_not_parked_while_an_agent_takes_questions(scripted, task, may_park):
    model = scripted(route)
    model.answer(Planning(task, CROWD))
    assert ('"nobody"' in model.server.seen[0].body["grammar"]) == may_park


def test_steps_of_one_piece_of_work_stay_one_part(scripted):
    reply = scripted(lambda seen: "It needs someone who can: mender").answer(
        Planning("Find the leak and fix it.", TEAM)
    )
    assert [part["task"] for part in json.loads(reply.text)["parts"]] == ["Find the leak\nfix it."]


@pytest.mark.parametrize("task", ["When does the shop in shop.md shut?", "When does the shop shut?"])
def test_a_quotation_is_chosen_among_the_sources_sentences(scripted, task):
    model = scripted(lambda seen: "Doors shut at five." if "Lines:" in last(seen) else "At five.")
    job = Working(Task(task), "Answers.", ("quotes_in_sources",))
    reply = model.work(job, **file_tools({"docs/shop.md": NOTES, "other.md": "Nothing here."}))
    assert reply.text == "At five.\n\nSource: docs/shop.md\n> Doors shut at five."
    assert '"The shop opens at nine." | "Doors shut at five."' in model.server.seen[0].body["grammar"]


def quoted(scripted, task, text, answer):
    """The reply when the model chooses the first line that it is offered, and then says `answer`."""
    model = scripted(lambda seen: last(seen).splitlines()[1] if "Lines:" in last(seen) else answer)
    return model.work(Working(Task(task), "Answers.", ("quotes_in_sources",)), **file_tools({"a.md": text}))


@pytest.mark.parametrize("answer", ["Rye bread costs 4 euros.", "Rye bread costs 3 euros in Oslo."])
def test_an_answer_that_adds_to_its_quotation_gives_way_to_it(scripted, answer):
    reply = quoted(scripted, "What does bread cost?", "Rye bread costs 3 euros.", answer)
    assert reply.text == "Rye bread costs 3 euros.\n\nSource: a.md\n> Rye bread costs 3 euros."


def test_an_answer_that_owes_nothing_to_its_quotation_is_declined(scripted):
    reply = quoted(scripted, "Who bakes the bread?", "Rye bread costs 3 euros.", "Anna bakes the bread.")
    assert "a.md does not answer this" in reply.calls[0].arguments["reason"]


def test_a_sentence_is_quoted_with_the_one_that_leans_on_it(scripted):
    reply = quoted(scripted, "What does bread cost?", "Bread cost 3 euros.\nIt is now 4.", "It is now 4.")
    assert reply.text == "It is now 4.\n\nSource: a.md\n> Bread cost 3 euros. It is now 4."


def takes(name, about="", required=False):
    properties = {name: {"type": "string", "description": about}}
    return {"type": "object", "properties": properties, "required": [name] * required}


def test_an_agents_own_search_finds_the_source_and_its_remarks_are_not_quoted(scripted):
    model = scripted(lambda seen: "Dogs may not come in." if "Lines:" in last(seen) else "No.")
    reply = model.work(
        Working(Task("Are dogs welcome?"), "Answers.", ("quotes_in_sources", "facts_in_sources")),
        "Call `seek`.",
        {"seek": takes("query", required=True), "read_page": takes("title", required=True)},
        seek=lambda query: "From my shop.md, under Shop:\nDogs may not come in.\n\nNo page has: welcome.",
        read_page=lambda title: {"my shop.md": NOTES}[title],
    )
    assert reply.text == "No.\n\nSource: my shop.md\n> Dogs may not come in."
    assert "No page has" not in model.server.seen[0].text


def report(model, task, about="A file."):
    return model.work(
        Working(task, "Counts.", ("facts_in_sources",)),
        "Call `count`, or `count_hours` for time.",
        {"count": takes("what", about)},
        send_total=lambda: "Sent.",
        count_hours=lambda: "Hours: 2.",
        count=lambda what="all": {"all": "All: 9.", "a.csv": "A: 4.", "b.csv": "B: 5.", "http://c": "C."}[
            what
        ],
    )


@pytest.mark.parametrize(
    ("task", "about", "text"),
    [
        ("How many?", "A file.", "All: 9."),
        ("How many are in a.csv and b.csv?", "A file.", "A: 4.\n\nB: 5."),
        ("How many are in a.csv?", "A folder.", "All: 9."),
        ("How many are at http://c?", "An address.", "C."),
        ("How many hours?", "A file.", "Hours: 2."),
    ],
)
def test_the_main_tools_findings_are_the_answer_and_the_model_is_not_asked(scripted, task, about, text):
    model = scripted(str)
    assert report(model, Task(task), about).text == text
    assert not model.server.seen


def test_a_task_is_declined_in_the_words_of_the_main_tool_that_failed(scripted):
    reply = report(scripted(str), Task("How many are in a.csv and gone.csv?"))
    assert reply.calls[0].arguments == {"reason": "'gone.csv' does not exist."}


@pytest.mark.parametrize(
    "task", [Task("Send the number."), Task("How many?", feedback=Feedback("", "", Verdict("r", (), "No.")))]
)
def test_the_model_goes_on_from_the_findings_for_a_second_tool_or_a_retry(scripted, task):
    model = scripted(lambda seen: {"answer": "Nine."})
    assert report(model, task).text == "Nine."
    assert "All: 9." in model.server.seen[0].text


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


@pytest.mark.parametrize(
    ("schema", "ending"),
    [
        (None, "Task: Summarise the items."),
        ({"properties": {"gist": {"description": "A line."}, "sure": {}}}, "keys:\n- gist: A line.\n- sure"),
    ],
)
def test_a_step_with_no_tools_gets_its_prompt_and_keys_and_no_examples(scripted, schema, ending):
    model = scripted(lambda seen: "{}")
    model.answer(Working(Task("Summarise the items."), "Sums up.", output_schema=schema))
    (seen,) = model.server.seen
    assert last(seen).endswith(ending)
    assert "Cannot:" not in seen.text
    assert ("response_format" in seen.body) == bool(schema)


def test_a_first_try_is_greedy_and_each_retry_has_its_own_seed(scripted):
    model = scripted(lambda seen: "Hi.")
    retry = Task("Greet Bo.", feedback=Feedback("Hi.", "", Verdict("r", (), "No.")))
    tasks = (Task("Greet Bo."), retry, retry)
    model.answers(*(Request("", (Prompt("x"),), job=Working(task, "Greets.")) for task in tasks))
    assert [seen.body["temperature"] > 0 for seen in model.server.seen] == [False, True, True]
    assert len({seen.body["seed"] for seen in model.server.seen}) == 3


@pytest.mark.parametrize("job", [Working(Task("Greet Bo."), "Greets."), Planning("Handle it.", TEAM), None])
def test_each_trial_of_the_same_work_has_its_own_seed_and_other_work_starts_greedy(scripted, job):
    model = scripted(lambda seen: "Hi.")
    model.answers(*(Request(system, (Prompt("x"),), job=job) for system in "AAAB"))
    assert [seen.body["seed"] for seen in model.server.seen] == [0, 10, 20, 0]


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
