"""The split, and how often the search and the decision keep a proposal."""

from pathlib import Path
from types import SimpleNamespace

import pytest
from hypothesis import given
from hypothesis import strategies as st

from benchmarks.improve import share_kept
from fleet.config.cases import Case
from fleet.evals.improve.decision import decide
from fleet.evals.improve.split import SHARES, side_of, split_cases
from fleet.evals.scorecard.statistics import Tally
from fleet.evals.trials.scoring import TrialResult


def named(name, task=None):
    return Case(name, Path(), 1, task or f"Do {name}.")


def test_sides_are_the_same_in_every_release():
    assert "".join(side_of(f"case-{number}")[0] for number in range(16)) == "thtshhhhtssshhht"
    assert {side_of(f"parked-{number}") for number in range(16)} == {"training"}


@given(st.sets(st.integers(0, 99)), st.randoms())
def test_a_case_keeps_its_side_whatever_the_other_cases_are(numbers, rng):
    cases = [named(f"case-{number}") for number in numbers]
    split = split_cases(cases)

    assert split == split_cases(rng.sample(cases, len(cases)))
    placed = {case.name: side for side in SHARES for case in getattr(split, side)}
    assert placed == {case.name: side_of(case.name.upper()) for case in cases}


def test_copies_of_a_held_out_task_are_left_out():
    split = split_cases(named(f"case-{n}", "Do  it." if n % 2 else "do it.\n") for n in range(16))

    assert (len(split.training), len(split.selection), len(split.held_out), len(split.repeats)) == (
        0,
        0,
        1,
        15,
    )


def test_an_error_never_counts_for_the_candidate():
    verdicts = {"old": ["errored"] * 9 + ["passed"], "new": ["passed"] * 9 + ["errored"]}
    evaluator = SimpleNamespace(run=lambda text, cases: [TrialResult(each) for each in verdicts[text]])

    decision = decide("old", "new", [named(str(number)) for number in range(10)], {}, evaluator)

    assert (decision.kept, decision.won, decision.lost) == (False, (), ("9",))


TARGETS = [("only rewords", 0, 0.05), ("memorises its training cases", 0, 0.05), ("gains 25 points", 0.8, 1)]


@pytest.mark.parametrize(("scenario", "least", "most"), TARGETS)
def test_a_short_simulation_is_within_sampling_error_of_the_targets(scenario, least, most):
    low, high = Tally(round(100 * share_kept(scenario, "noisy", tries=100)), 100).interval

    assert low <= most and least <= high


@pytest.mark.heavy
@pytest.mark.parametrize(("scenario", "least", "most"), TARGETS)
def test_the_full_simulation_meets_the_targets(scenario, least, most):
    assert least <= share_kept(scenario, "noisy") <= most
