"""Figures and addresses against the sources that an agent opened."""

import pytest
from hypothesis import HealthCheck, given, settings
from hypothesis import strategies as st

from fleet.types.work import Source

SOURCES = (
    Source("usage.csv", "Total 1234567.50 USD, up 12.46% on 2026-03-05.\nrow,100,250"),
    Source(
        "report", "#41 needs flask 2.31.0 or 4.0rc1, not 6.2. See https://a.test/docs/ and src/app/main.py."
    ),
)


@pytest.mark.parametrize(
    "output",
    [
        "It cost $1,234,567.5, or €1,234,568.",
        "Up 12.5%, about 12%, or 12.460%.",
        "7. First\n8) Second\n### 9. Third\n**17.** Fourth",
        "Issue 41 (#41) needs v2.31.0, 2.31, 2.x, 6.2.0 or 4.0rc1.",
        "See [the docs](https://a.test/docs), <https://a.test/docs/> and /docs.",
        "In `./src/app/main.py`, main.py and usage.csv, and/or Node.js, at 250/day.",
        "On 2026-03-05, the 5th of March 2026.",
        '{"note": "up\\n12.46"}',
        "Nothing is wrong.",
    ],
)
def test_facts_that_stand_in_a_source_hold(check, output):
    result = check("facts_in_sources", True, output, sources=SOURCES)
    assert result.held, result.detail


@pytest.mark.parametrize(
    "fact",
    [
        *("1,234,569", "12.4", "12.47", "13", "345", "#4", "#100", "2.31.1", "2.3.1", "4.0rc2", "4.0.0"),
        *("2026-05-03", "https://a.test/doc", "https://b.test/docs", "src/main.py", "ain.py", "/doc"),
    ],
)
def test_an_invented_fact_fails_and_is_named(check, fact):
    result = check("facts_in_sources", True, f"It is {fact}.", sources=SOURCES)
    assert not result.held
    assert f"the task: {fact}. " in result.detail


def test_a_number_in_json_is_a_fact(check):
    assert not check("facts_in_sources", True, '{"total": 99}', sources=SOURCES).held


def test_an_answer_with_no_source_fails_unless_the_check_is_off(check):
    assert "no source was opened" in check("facts_in_sources", True, "All is well.").detail
    assert not check("facts_in_sources", True, "All is well.").held
    assert check("facts_in_sources", False, "It is 7.").held


@settings(suppress_health_check=[HealthCheck.function_scoped_fixture])
@given(st.text("0123456789.,/#-: \nabrcpy()", max_size=40))
def test_a_copy_of_a_source_always_holds(check, text):
    result = check("facts_in_sources", True, f"- {text}", sources=(Source("tool", f"- {text}"),))
    assert result.held, result.detail
