"""The statistics, against known values and in simulation."""

import pytest

from benchmarks.noise import alarms
from fleet.evals.scorecard.results import ScorecardRow
from fleet.evals.scorecard.statistics import (
    Tally,
    difference_interval,
    fewest_cases,
    fisher,
    mantel_haenszel,
    sign_test,
    significant_drops,
)
from tests.support.scorecards import tried


def test_the_statistics_give_the_known_values():
    assert Tally(5, 5).interval == pytest.approx((0.5655, 1), abs=1e-4)
    assert Tally(81, 263).interval == pytest.approx((0.2553, 0.3662), abs=1e-4)
    assert fisher(Tally(3, 4), Tally(1, 4)) == pytest.approx(17 / 70)
    # Three passes lost on a variance of 2 * 0.5833: z = 2.5 / 1.0801.
    assert mantel_haenszel([(Tally(5, 5), Tally(2, 5))] * 2) == pytest.approx(0.01032, abs=1e-4)


def test_the_paired_statistics_give_the_known_values():
    assert (sign_test(5, 0), sign_test(8, 2), sign_test(0, 0)) == (1 / 32, 56 / 1024, 1)
    assert sign_test(1100, 1000) == pytest.approx(0.0154, abs=1e-4)
    assert (fewest_cases(0.05), fewest_cases(0.025), fewest_cases(1 / 32)) == (5, 6, 5)
    # Shares of 9/22 won and 3/22 lost: 6/22, give or take 1.96 * sqrt((12/22 - (6/22)^2) / 22).
    assert difference_interval([1] * 8 + [-1] * 2 + [0] * 10) == pytest.approx((-0.0141, 0.5595), abs=1e-4)


def test_pass_k_is_the_chance_that_every_trial_passes():
    reliability = ScorecardRow("bot", (tried("a", 5), tried("b", 4))).reliability
    assert (reliability["pass_rate"], reliability["k"], reliability["pass_k"]) == (0.9, 5, 0.5)


def test_a_drop_in_one_row_or_case_is_not_drowned_by_a_noisy_fleet():
    noisy = {(f"row-{n % 11}", str(n)): (Tally(10, 20), Tally(10, 20)) for n in range(200)}
    one_row = {("bot", name): (Tally(5, 5), Tally(2, 5)) for name in "abcd"}
    one_case = {("row-0", "x"): (Tally(19, 20), Tally(1, 20))}
    assert significant_drops(noisy | one_row) == set(one_row)
    assert significant_drops(noisy | one_case) == set(one_case)


@pytest.mark.parametrize("rows", [1, 12])
def test_the_diff_catches_real_drops_and_seldom_cries_wolf(rows):
    assert alarms("nothing", rows=rows, diffs=600) <= 0.05
    assert alarms("every case drops 20 points", rows=rows, diffs=100) >= 0.95
    assert alarms("one reliable case always fails", rows=rows, diffs=30) == 1
