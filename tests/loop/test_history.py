"""Prompts stay inside the window, and keep their start."""

import itertools
import json
import os

from hypothesis import given
from hypothesis import strategies as st

from fleet.loop.history import History
from fleet.types.messages import Reply, ToolCall, ToolResult, ToolResults
from tests.support.server import call
from tests.support.team import part, tagged, turns

ECHO = '''
from fleet import tool

@tool(effect="read")
def echo(number: int, text: str) -> str:
    """Say it back."""
    return f"{number} {text[:1500]}"
'''


def extends(later, earlier):
    return later.raw.startswith(earlier.raw.removesuffix(b"]}"))


def test_a_long_loop_with_big_arguments_stays_in_the_window_and_seldom_changes_its_start(team):
    numbers = itertools.count(1)

    def writer(seen):
        number = next(numbers)
        text = "word " * (20_000 if number == 20 else 300)
        return [call("echo", number=number, text=text)] if number <= 40 else "good"

    team.settings({"context": 16_000})
    team.agent("writer", writer, tools=["echo"], files={"tools/echo.py": ECHO}, limits={"turns": 50})
    assert team.run("--agent", "writer", goal="The task itself.").code == 0
    seen = team.seen("writer")
    assert max(len(each.raw) for each in seen) < 16_000 * 3
    assert {tagged(each, "task") for each in seen} == {"The task itself."}
    assert [each.results[-1] for each in seen[1:]] == [f"{n} {'word ' * 300}" for n in range(1, 41)]
    assert sum(extends(later, earlier) for earlier, later in itertools.pairwise(seen)) >= 32


def test_parts_of_one_agent_and_gradings_by_one_rubric_differ_only_from_the_task_on(team):
    schema = {"required": ["answer"], "type": "object"}
    script = turns([call("glob", pattern="*")], {"answer": "good"})
    team.agent("writer", script, tools=["glob"], output=schema, rubric={"criteria": {"tone": "It is kind."}})
    team.plans(part("a", "writer", "First."), part("b", "writer", "Second.", "a"))
    assert team.run().code == 0
    for name, shared in ("writer", json.dumps(json.dumps(schema))[1:-1]), ("eval-grader", "It is kind."):
        start = os.path.commonprefix([seen.raw for seen in team.seen(name)]).decode()  # noqa: RUF071
        assert shared in start and start.endswith("<task>\\n")


SIZES = st.integers(0, 50_000)


@given(st.integers(0, 14_000), st.lists(st.tuples(SIZES, SIZES, SIZES, SIZES), max_size=20))
def test_no_kind_of_long_turn_takes_a_history_out_of_its_room(task, sizes):
    history = History("t" * task, 20_000)
    for text, content, keys, result in sizes:
        arguments = {"content": "c" * content, **{f"key{n}": [n] for n in range(keys // 100)}}
        reply = Reply("r" * text, (ToolCall("1", "tool", arguments),))
        history.add(reply, ToolResults((ToolResult("1", "tool", "x" * result),)))
        task_kept, *rest = history.messages
        said = sum(len(each.text) + len(str(each.calls[0].arguments)) for each in rest[::2])
        assert task_kept.text == "t" * task
        assert task + said + sum(len(each.results[0].content) for each in rest[1::2]) <= 20_000
        assert result > 3000 or rest[-1].results[0].content == "x" * result
