"""Choosing the cheapest model that is not measurably worse."""

import random

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.evals.comparison.choice import choose
from fleet.evals.comparison.results import ModelScore
from fleet.evals.scorecard.statistics import Tally


def score(model, passed, usd):
    rates = tuple(map(int, passed))
    return ModelScore(model, Tally(sum(rates), len(rates)), rates, usd, 0, 1, 1)


@pytest.mark.parametrize(
    ("big", "cheap", "model", "conclusive", "words"),
    [
        ("1111", "0000", None, False, "Too few cases to tell: with 4, no gap could be measurable"),
        ("11111", "00000", "big", True, "big is the only model that is not measurably worse."),
        (
            "11111",
            "10000",
            "cheap",
            False,
            "Too few cases to tell: cheap could be up to 100 points behind big",
        ),
        ("1" * 8, "1" * 8, "cheap", False, "Too few cases to tell: cheap could be up to 28 points"),
        ("1" * 50, "1" * 48 + "00", "cheap", True, "measurably worse. cheap could be up to 11 points behind"),
        ("0" * 50, "0" * 50, None, False, "no model passed any case"),
    ],
)
def test_the_choice_says_how_much_the_cases_can_show(big, cheap, model, conclusive, words):
    choice = choose([score("big", big, 2), score("cheap", cheap, 1)])
    assert (choice.model, choice.conclusive) == (model, conclusive) and words in choice.summary


def test_an_unknown_price_is_not_the_cheapest_and_a_free_model_is():
    unknown, paid, free = (score(str(usd), "1" * 20, usd) for usd in (None, 5, 0))
    assert choose([unknown, paid]).model == "5"
    assert choose([unknown, paid, free]).model == "0"
    assert choose([unknown, score("other", "1" * 20, None)]).model is None
    assert choose([unknown, score("poor", "0" * 20, 1)]).summary.startswith("None is the only model")


@given(st.lists(st.lists(st.booleans(), min_size=12, max_size=12).filter(any), min_size=2, max_size=4))
def test_every_model_that_is_cheaper_than_the_choice_is_measurably_worse(results):
    scores = [score(str(price), passed, price) for price, passed in enumerate(results)]
    choice = choose(scores)
    worse = {gap.model for gap in choice.worse}
    assert choice.model not in worse and worse >= set(map(str, range(int(choice.model))))
    assert choose(scores[::-1]).model == choice.model


def choices(chances, cases, tries=300):
    """The choices among models with these chances of passing a case. The first is the cheapest."""
    draw = random.Random(1).random
    for _ in range(tries):
        yield choose([score(str(n), [draw() < p for _ in range(cases)], n) for n, p in enumerate(chances)])


def test_an_equal_model_is_seldom_called_worse_and_a_poor_one_is_seldom_endorsed():
    assert sum(each.model != "0" for each in choices([0.7] * 4, 50)) <= 15
    for cases in (6, 15, 50):
        assert sum(each.model == "0" and each.conclusive for each in choices([0.65, 0.9], cases)) <= 15
