"""How a run's options are amended by a resume, and which of them a retry keeps."""

from dataclasses import replace

from fleet.types.agent import Budget
from fleet.types.images import Image
from fleet.types.run_request import OPTIONS, RunRequest

STORED = RunRequest(
    "A goal.",
    "/project",
    apply=False,
    attachments=(Image("a.png", "image/png", ""),),
    approve=("post",),
    budget=Budget(usd=1, tokens=5),
    max_items=3,
    test="make test",
)


def test_an_option_that_is_not_given_keeps_its_stored_value():
    assert STORED.amended({}) == STORED
    assert STORED.amended({option.keyword: option.default for option in OPTIONS.values()}) == STORED


def test_approvals_and_budgets_are_merged_and_other_options_are_replaced():
    given = {"approve": ["send", "post"], "budget": Budget(usd=2), "max_items": 9, "test": " tox "}
    assert STORED.amended(given) == replace(
        STORED, approve=("post", "send"), budget=Budget(usd=2, tokens=5), max_items=9, test="tox"
    )


def test_a_retry_keeps_no_approvals_and_keeps_limits_only_when_it_is_resumed():
    assert STORED.for_retry(resumed=True) == replace(STORED, approve=())
    assert STORED.for_retry(resumed=False) == replace(STORED, approve=(), budget=Budget(), max_items=None)
