from hypothesis import given
from hypothesis import strategies as st

from fleet.evals.calibration.agreement import kappa, rate


def test_a_rate_has_the_wilson_interval():
    assert rate([True] * 81 + [False] * 182)["interval"] == [0.2553, 0.3662]
    assert rate([])["value"] is None


def test_kappa_discounts_agreement_by_chance():
    table = [("y", "y")] * 20 + [("y", "n")] * 5 + [("n", "y")] * 10 + [("n", "n")] * 15
    assert kappa(table)["value"] == 0.4
    assert kappa([("y", "y")] * 9 + [("n", "y")])["value"] == 0


def test_kappa_is_not_given_when_all_labels_are_the_same():
    assert kappa([("y", "y"), ("y", "n")])["value"] is None


@given(st.lists(st.tuples(st.sampled_from("12"), st.sampled_from(["1", "2", "tie"]))))
def test_kappa_lies_in_an_interval_that_has_width(ratings):
    found = kappa([("1", "1"), ("2", "2"), *ratings])
    low, high = found["interval"]
    assert -1 <= low <= found["value"] <= high <= 1
    assert low < high
