import json

from hypothesis import given
from hypothesis import strategies as st

from fleet.loop.history import History
from fleet.types.messages import Reply, ToolCall, ToolResult, ToolResults
from tests.support.files import write
from tests.support.server import Http, call
from tests.support.team import endings, turns

MEET = """
import threading
from fleet import tool

both = threading.Barrier(2, timeout=60)

@tool(effect="read")
def meet(name: str) -> str:
    '''Wait for the other call.'''
    both.wait()
    return name
"""


def test_the_calls_of_one_turn_run_together_and_answer_in_order(team):
    script = turns([call("meet", name="one"), call("meet", name="two")], "good")
    team.agent("writer", script, tools=["meet"], files={"tools/meet.py": MEET})
    assert team.run("--agent", "writer").code == 0
    assert team.seen("writer")[1].results == ["one", "two"]


def test_a_read_after_a_write_in_one_turn_sees_the_write(team):
    script = turns([call("write_file", path="f", content="new"), call("read_file", path="f")], "good")
    team.agent("writer", script, tools=["read_file", "write_file"])
    team.run("--agent", "writer")
    assert team.seen("writer")[1].results[1] == "1\tnew"


def test_a_tool_that_is_not_granted_is_not_offered_and_never_runs(team):
    team.agent("writer", turns([call("bash", command="touch ran")], "good"), tools=["read_file"])
    team.run("--agent", "writer")
    assert team.seen("writer")[0].tools == ["read_file"]
    assert "bash" in team.seen("writer")[1].results[0]
    assert "ran no tool" in team.seen("eval-grader")[0].text
    assert not list(team.workspace.iterdir())


def test_broken_arguments_run_nothing_and_are_borne_only_so_often(team):
    broken = {"id": "", "function": {"name": "write_file", "arguments": '{"path": "f", "cont'}}
    team.agent("writer", [broken], tools=["write_file"])
    assert endings(team.run("--agent", "writer").json) == {"a": "model_error"}
    assert len(team.server.seen) == 3


def test_an_attempt_ends_at_its_limit_of_turns(team):
    team.agent("writer", [call("glob", pattern="*")], tools=["glob"], limits={"turns": 4, "attempts": 2})
    assert endings(team.run("--agent", "writer").json) == {"a": "limit"}
    assert len(team.server.seen) == 8


def test_an_attempt_ends_at_its_limit_of_minutes(team):
    script = [call("bash", command="sleep 600")]
    team.agent("writer", script, tools=["bash"], limits={"minutes": 0.005, "attempts": 1})
    assert "0.005 minutes" in team.run("--agent", "writer").json["parts"][0]["detail"]


def test_an_output_must_fit_the_agents_schema(team):
    schema = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}
    team.agent("writer", turns({"n": "one"}, 'Here:\n```json\n{"n": 1}\n```'), output=schema)
    assert json.loads(team.run("--agent", "writer").json["parts"][0]["output"]) == {"n": 1}


def test_a_long_output_is_kept_whole_on_disk_and_the_grader_is_told_of_the_excerpt(team):
    own = 'from fleet import tool\n@tool(effect="read")\ndef dump():\n "Dump."\n return "x" * 260_000'
    team.agent("writer", turns([call("dump")], "good"), tools=["dump"], files={"tools/own.py": own})
    team.run("--agent", "writer")
    [result] = team.seen("writer")[1].results
    assert len(result) < 21_000 and "left out" in result
    assert [path.stat().st_size for path in team.home.glob("state/runs/*/outputs/**/*.txt")] == [260_000]
    assert "saw only a part of a long output from: dump" in team.seen("eval-grader")[0].text


def test_a_long_file_comes_a_page_at_a_time_and_the_grader_is_told(team):
    write(team.workspace, {"big.txt": "line of text\n" * 20_000})
    team.agent("writer", turns([call("read_file", path="big.txt")], "good"), tools=["read_file"])
    team.run("--agent", "writer")
    [result] = team.seen("writer")[1].results
    assert "left out" not in result and "has 20,000 lines. Read on with start_line=" in result
    assert "saw only a part of a long output from: read_file" in team.seen("eval-grader")[0].text


def test_a_loop_shrinks_its_history_when_the_server_says_it_is_too_long(team):
    def writer(seen):
        if len(seen.raw) > 30_000:
            return Http(
                400, {"error": {"code": "context_length_exceeded", "message": "maximum context length"}}
            )
        return [call("read_file", path="page", end_line=seen.turn + 1)] if seen.turn < 8 else "good"

    write(team.workspace, {"page": "word " * 1600})
    team.agent("writer", writer, tools=["read_file"])
    assert team.run("--agent", "writer", goal="The task itself.").code == 0
    last = team.seen("writer")[-1]
    assert "The task itself." in last.text and last.results[-1] == "1\t" + "word " * 1600


@given(st.lists(st.lists(st.integers(0, 30_000), min_size=1, max_size=5), max_size=60))
def test_a_history_stays_in_its_room_with_the_task_and_whole_pairs(turns):
    history = History("the task", 20_000)
    for sizes in turns:
        calls = tuple(ToolCall(str(n), "tool", {}) for n, _ in enumerate(sizes))
        results = tuple(ToolResult(str(n), "tool", "x" * size) for n, size in enumerate(sizes))
        history.add(Reply(calls=calls), ToolResults(results))
        task, *rest = history.messages
        assert task.text == "the task" and rest[-2].calls == calls
        assert [len(reply.calls) for reply in rest[::2]] == [len(each.results) for each in rest[1::2]]
        assert sum(len(result.content) for each in rest[1::2] for result in each.results) <= 20_000


def test_an_output_with_a_number_that_json_cannot_hold_is_asked_for_again(team):
    team.agent("writer", turns('{"n": NaN}', '{"n": 1e999}', '{"n": 1}'), output={"type": "object"})
    assert team.run("--agent", "writer").json["parts"][0]["output"] == '{"n": 1}'


def test_work_set_aside_in_the_turn_that_declines_is_kept(team):
    calls = [call("park_item", reason="Not mine."), call("park_item", reason="No ink.", task="Print it.")]
    team.agent("writer", calls, tools=["park_item"])
    parked = team.run("--agent", "writer").json["parked"]
    assert {item["task"] for item in parked} == {"Do the job.", "Print it."}


def test_a_list_in_a_code_fence_fits_a_schema_for_a_list(team):
    team.agent("writer", '```json\n[{"n": 1}]\n```', output={"type": "array"})
    assert team.run("--agent", "writer").json["parts"][0]["output"] == '[{"n": 1}]'
