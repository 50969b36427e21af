"""A user's own function as a check."""

import pytest

from fleet.types.checks import Check, FunctionRef
from fleet.types.errors import Reason, Stop


@pytest.fixture
def function(tmp_path):
    def define(source):
        (tmp_path / "checks.py").write_text(source)
        return FunctionRef(tmp_path / "checks.py", "judge")

    return define


@pytest.mark.parametrize(
    ("source", "held", "detail"),
    [
        ("def judge(output): return output == 'hi'", True, ""),
        ("def judge(output): return False", False, "the function returned False"),
        ("async def judge(output): return False, 'too ' + output", False, "too hi"),
        ("def judge(output): assert output == 'bye', 'no farewell'", False, "no farewell"),
        ("def judge(output, ctx): return True, ctx.task + ctx.evidence.tools[0]", True, "the taskgrep"),
    ],
)
def test_the_function_decides(check, function, source, held, detail):
    result = check("python", function(source), "hi", tools=("grep",))
    assert (result.label, result.held, result.detail) == ("python checks.py:judge", held, detail)


@pytest.mark.parametrize(
    ("body", "said"),
    [
        ("pass", "returned None"),
        ("return 'it is wrong'", "returned 'it is wrong'"),
        ("return 1 / 0", "ZeroDivisionError"),
        ("raise SystemExit(0)", "SystemExit"),
    ],
)
def test_a_function_that_gives_no_answer_stops_the_attempt(check, function, body, said):
    with pytest.raises(Stop, match=said) as stopped:
        check("python", function(f"def judge(output): {body}"))
    assert stopped.value.reason is Reason.AGENT_ERROR


def test_the_function_sees_the_change_but_cannot_spoil_it(attempt, function):
    judge = function(
        "def judge(output, ctx):\n"
        "    file = ctx.workspace / 'a.txt'\n"
        "    text = file.read_text()\n"
        "    file.unlink()\n"
        "    return text == 'new'\n"
    )
    results = attempt({"a.txt": "old"}, {"a.txt": "new"}, Check("python", judge), Check("python", judge))
    assert [result.held for result in results] == [True, True]
