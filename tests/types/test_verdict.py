import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.types.outcomes import Accepted, Part
from fleet.types.verdict import Score, Verdict


def verdict(*scores):
    return Verdict("rubric", tuple(Score(f"c{n}", "", score) for n, score in enumerate(scores)), "")


@given(st.lists(st.integers(0, 5), min_size=1, max_size=12))
def test_a_verdict_passes_at_seven_tenths_with_nothing_below_three(scores):
    assert verdict(*scores).passed == (10 * sum(scores) >= 35 * len(scores) and min(scores) >= 3)


def test_a_part_cannot_be_accepted_with_a_failing_verdict():
    with pytest.raises(ValueError, match="did not pass"):
        Accepted(Part("a", "writer", "task"), 1, "output", verdict(5, 5, 2))
