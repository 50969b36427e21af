import json
from pathlib import Path

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.evals.adapters import row_from
from fleet.evals.adapters.command import AdapterOutput
from fleet.store.secrets import Secrets

DATA = Path(__file__).parents[4] / "shared" / "data"
NO_JSON, NO_XML = "no parseable --json output", "no parseable JUnit XML"
SUITE = '<testsuite><testcase name="a"/></testsuite>'


def row(format, text, exit_code=0):
    return row_from("bot", format, AdapterOutput(text, exit_code), Secrets())


def eve(*results, **totals):
    return json.dumps({"results": [{"id": id, "verdict": verdict} for id, verdict in results], **totals})


def promptfoo(*results, **stats):
    return json.dumps({"results": {"results": results, "stats": stats}})


def verdicts(row):
    return {case.name: case.verdict for case in row.cases}


@pytest.mark.skipif(not DATA.is_dir(), reason="needs the real tools' output")
@pytest.mark.parametrize(
    ("file", "passed_failed_skipped_errored_scored"),
    {
        "eve/summary.json": (2, 1, 1, 1, 1),
        "eve/summary-repeat2.json": (4, 2, 2, 2, 2),
        "junit/jest.xml": (1, 4, 1, 0, 0),
        "junit/jest-empty.xml": (0, 0, 0, 0, 0),
        "junit/phpunit.xml": (10, 2, 0, 0, 0),
        "junit/pytest.xml": (6, 2, 2, 0, 0),
        "junit/surefire.xml": (0, 1, 1, 0, 0),
        "junit/swift.xml": (2, 1, 0, 0, 0),
        "junit/unittest.xml": (4, 1, 2, 1, 0),
        "promptfoo/out.json": (2, 1, 0, 1, 0),
    }.items(),
)
def test_real_reports_are_counted_case_by_case(file, passed_failed_skipped_errored_scored):
    found = row(file.partition("/")[0], f"starting\n{(DATA / file).read_text('utf-8')}\ndone", 1)
    assert tuple(found.counts.values()) == passed_failed_skipped_errored_scored
    assert len(verdicts(found)) == len(found.cases)


def test_eve_tells_an_error_from_a_failure_and_a_soft_miss_from_a_pass():
    miss = [{"passed": False, "message": "no rain"}]
    results = [
        {"id": "soft", "verdict": "scored", "assertions": miss},
        {"id": "hard", "verdict": "failed", "assertions": miss},
        {"id": "down", "verdict": "failed", "error": "outage"},
        {"id": "later", "verdict": "skipped", "skipReason": "no binary"},
    ]
    found = row("eve", json.dumps({"results": results, "failed": 2, "errored": 1}), 1)
    assert [(case.verdict, case.scored, case.passes, case.detail) for case in found.cases] == [
        ("passed", True, 1, "no rain"),
        ("failed", False, 0, "no rain"),
        ("errored", False, 0, "outage"),
        ("skipped", False, 0, "no binary"),
    ]


@pytest.mark.parametrize("log", ['{"level": "info"}', "[eve] {loading", '{"cut": oops', "\x1b[32mok\x1b[0m"])
def test_log_lines_around_the_json_are_passed_over(log):
    assert verdicts(row("eve", f"{log}\n{eve(('a', 'passed'))}\n{log}")) == {"a": "passed"}


def test_promptfoo_names_do_not_depend_on_the_order_of_results():
    results = [
        {"success": True, "testIdx": 0, "provider": {"id": "x"}, "testCase": {"description": "greets"}},
        {"success": False, "testIdx": 1, "provider": {"id": "x"}, "testCase": {"description": "greets"}},
        {"success": False, "testIdx": 2, "provider": {"id": "y"}, "failureReason": 2, "response": None},
    ]
    expected = {"greets [x]": "passed", "greets [x] #2": "failed", "test 3 [y]": "errored"}
    assert verdicts(row("promptfoo", promptfoo(*results))) == expected
    assert verdicts(row("promptfoo", promptfoo(*reversed(results)))) == expected


def test_junit_reports_may_be_joined_and_hold_colour_codes():
    failing = '<testsuite><testcase name="b"><failure>\x1b[31mno\x1b[0m</failure></testcase></testsuite>'
    found = row("junit", f'<?xml version="1.0"?>{SUITE}\n<?xml version="1.0"?>{failing}')
    assert [(case.name, case.detail) for case in found.cases] == [("a", None), ("b", "no")]


@pytest.mark.parametrize(
    ("format", "text", "error"),
    [
        ("eve", "", NO_JSON),
        ("eve", eve(("a", "passed"))[:-2], NO_JSON),
        ("eve", eve(("a", "great")), "results.0.verdict"),
        ("eve", eve(("a", "passed")) + eve(("a", "failed")), "2 reports"),
        ("eve", '{"a":' * 100_000, NO_JSON),
        ("eve", '{"a" ' * 100_000, NO_JSON),
        ("eve", promptfoo({"success": True}), "check `format`"),
        ("eve", eve(), "no tests"),
        ("eve", eve(("a", "passed"), passed=1, failed=1), "totals say failed: 1"),
        ("eve", eve(("a", "passed"), errored=1), "totals say errored: 1"),
        ("promptfoo", eve(("a", "passed")), "check `format`"),
        ("promptfoo", promptfoo({"success": True}, successes=2), "totals say passed: 2"),
        ("junit", "<html>502</html>", NO_XML),
        ("junit", SUITE[:-3], NO_XML),
        ("junit", SUITE + SUITE[:-3], NO_XML),
        ("junit", "<testsuites/>", "no tests"),
        ("junit", SUITE.replace("<testsuite>", '<testsuite errors="1">'), "totals say errors: 1"),
        ("junit", '<!DOCTYPE t [<!ENTITY e "a">]>' + SUITE.replace('"a"', '"&e;"'), "DOCTYPE"),
        ("junit", '<!-- <testsuite> --><!DOCTYPE t [<!ENTITY e "a">]>' + SUITE, NO_XML),
    ],
    ids=lambda value: value[:30],
)
def test_a_report_that_cannot_be_trusted_is_one_red_row(format, text, error):
    found = row(format, text)
    assert (found.red, found.cases) == (True, ())
    assert error in found.error


def test_a_non_zero_exit_is_never_green():
    assert row("junit", SUITE).ok
    found = row("junit", SUITE, 3)
    assert (found.red, found.exit, found.error) == (True, 3, "exited 3, though no case failed")


@given(st.lists(st.sampled_from(["a", "a #2", "a #3", "a #2 #2", " a", ""]), min_size=1))
def test_repeated_ids_stay_distinct(ids):
    assert len(verdicts(row("eve", eve(*((id, "passed") for id in ids))))) == len(ids)


@given(st.sampled_from(["eve", "promptfoo", "junit"]), st.integers(0, 60), st.text(max_size=5))
def test_a_damaged_report_still_gives_a_row(format, at, junk):
    text = {"eve": eve(("a", "passed")), "promptfoo": promptfoo({"success": True}), "junit": SUITE}[format]
    found = row(format, text[:at] + junk + text[at + 1 :])
    assert found.cases or found.error


@pytest.mark.parametrize("code", ["&#27;[31m", "&#x1B;[1;31m", "&#x001b;[0K", "&#0;", "&#x8;"])
def test_junit_may_escape_its_colour_codes(code):
    failure = f'<failure message="{code}red&#10;&#x41;">{code}</failure>'
    [found] = row("junit", f'<testsuite><testcase name="a">{failure}</testcase></testsuite>', 1).cases
    assert (found.verdict, found.detail.split()) == ("failed", ["red", "A"])


def test_a_junit_case_with_a_failure_and_an_error_is_errored():
    report = '<testsuite failures="1" errors="1"><testcase name="a"><failure/><error/></testcase></testsuite>'
    assert verdicts(row("junit", report, 1)) == {"a": "errored"}
