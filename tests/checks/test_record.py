"""The checks on files changed, tools run, commands, and how a run ended."""

import pytest

from fleet.checks import RunFacts
from fleet.types.checks import Check
from fleet.types.errors import Stop

FACTS = RunFacts("partial", ("coder", "writer", "coder"), 1, None)


@pytest.mark.parametrize(
    ("kind", "value", "held"),
    [
        ("status", "partial", True),
        ("status", "done", False),
        ("dispatched", ("writer", "coder"), True),
        ("dispatched", ("coder",), False),
        ("dispatched", (), False),
        ("parked", 1, True),
        ("parked", 0, False),
        ("graded", True, False),
        ("graded", False, False),
        ("called", ("bash", "grep"), True),
        ("called", ("bash", "glob"), False),
        ("not_called", ("glob",), True),
        ("not_called", ("glob", "bash"), False),
    ],
)
def test_a_check_is_decided_by_the_record(check, kind, value, held):
    assert check(kind, value, "I ran glob", FACTS, tools=("grep", "bash")).held is held


def test_a_case_can_expect_no_dispatch_and_a_failing_grade(check):
    facts = RunFacts("needs_input", (), 0, False)
    assert check("dispatched", (), facts=facts).held
    assert check("graded", False, facts=facts).held


def test_a_check_on_a_whole_run_stops_outside_an_eval_case(check):
    with pytest.raises(Stop, match="eval case"):
        check("status", "done")


def test_added_and_deleted_files_count_as_changed(attempt):
    results = attempt(
        {"LICENSE": "x", "README.md": "x"},
        {"LICENSE": None, "src/a.py": ""},
        Check("changed", ("src/**",)),
        Check("changed", ("src/**", "docs/**")),
        Check("unchanged", ("README.md",)),
        Check("unchanged", ("README.md", "LICENSE")),
    )
    assert [result.held for result in results] == [True, False, True, False]
    assert "no changed file matches docs/**" in results[1].detail
    assert "LICENSE" in results[3].detail


def test_a_command_sees_the_change_and_nothing_that_another_check_wrote(attempt):
    first, second, third = attempt(
        {"a.txt": "old"},
        {"a.txt": "new"},
        Check("run", "grep -q new a.txt && rm a.txt && touch litter"),
        Check("run", "test -f a.txt && test ! -e litter"),
        Check("run", "echo broken; exit 3"),
    )
    assert (first.held, second.held, third.held) == (True, True, False)
    assert third.detail == "it exited 3\nbroken"
