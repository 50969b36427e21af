import json

import pytest

from fleet.loop.repetition import RepetitionGuard
from fleet.loop.text_calls import CallAsText, refuse_call_as_text
from fleet.types.errors import Stop
from fleet.types.messages import ToolCall, ToolResult
from tests.support.in_process import start
from tests.support.server import call
from tests.support.team import endings, turns

CALL = {"name": "glob", "arguments": {"pattern": "*"}}
BARE = json.dumps(CALL)


def test_a_model_that_repeats_one_call_is_warned_and_then_stopped(team):
    team.agent("writer", [call("glob", pattern="*")], tools=["glob"])
    [parked] = start(team, "writer")["parts"]
    assert parked["reason"] == "limit" and "glob 5 times with the same arguments" in parked["detail"]
    assert len(team.seen("writer")) == 15
    assert ["will be stopped" in each for each in team.seen("writer")[4].results] == [0, 0, 1, 1]


@pytest.mark.parametrize(
    ("steps", "stopped"),
    [("ababababab", True), ("tatbtctdtetft", False), ("abcdefabcdef", False)],
    ids=["a circle", "tests after each edit", "reading files again"],
)
def test_only_work_that_brings_nothing_new_is_stopped(steps, stopped):
    guard = RepetitionGuard("coder")
    try:
        for step in steps:
            guard.check([ToolCall("", step, {})], (ToolResult("", step, "the same"),))
    except Stop:
        assert stopped
    else:
        assert not stopped


def test_a_call_whose_result_changes_may_be_repeated():
    guard = RepetitionGuard("coder")
    for percent in range(20):
        results = (ToolResult("", "status", f"{percent}%"),)
        assert guard.check([ToolCall("", "status", {})], results) == results


@pytest.mark.parametrize(
    "text",
    [
        BARE,
        f"[{BARE}]",
        f"{BARE}\n{BARE}",
        f"I will look.\n```json\n{json.dumps(CALL, indent=2)}\n```",
        f"<think>\nHm.\n</think>\n<tool_call>\n{BARE}\n</tool_call>\nNow I wait.",
        '<tool_call>{"name": "glob", "argum',
        "<tool_call>\n<function=glob>\n<parameter=pattern>*</parameter>\n</function>\n</tool_call>",
        '[TOOL_CALLS]glob[ARGS]{"pattern": "*"}',
        '{"type": "function", "function": {"name": "glob", "parameters": {}}}',
    ],
)
def test_a_call_written_as_text_is_recognised(text):
    with pytest.raises(CallAsText, match="glob as text"):
        refuse_call_as_text(text, ["glob"])


@pytest.mark.parametrize(
    "text",
    [
        '{"name": "glob", "version": "11"}',
        '{"name": "other", "arguments": {}}',
        f"A call looks like this:\n```json\n{BARE}\n```\nThe parser reads it.",
        "The parser looks for `<tool_call>` before glob.",
        '{"name": ["glob"], "arguments": {}}',
    ],
)
def test_an_answer_about_calls_is_an_answer(text):
    assert refuse_call_as_text(text, ["glob"]) is None


def test_a_call_written_as_text_is_asked_for_again_and_never_graded(team):
    team.agent("writer", turns(BARE, [call("glob", pattern="*")], "good work"), tools=["glob"])
    assert start(team, "writer")["parts"][0]["output"] == "good work"
    assert "as text" in team.seen("writer")[1].text
    team.scripts["writer"] = BARE
    report = start(team, "writer")
    assert endings(report) == {"a": "failed_grading"} and "doctor --live" in report["parts"][0]["detail"]
    assert len(team.seen("eval-grader")) == 1
