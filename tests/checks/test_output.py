"""The checks on an output's text."""

import pytest

from fleet.types.errors import Reason, Stop

NUMBERED = {"type": "object", "properties": {"n": {"type": "integer"}}, "required": ["n"]}


@pytest.mark.parametrize(
    ("kind", "value", "good", "bad", "label", "detail"),
    [
        ("contains", ("bug",), "a bug", "a Bug", 'contains "bug"', 'lacks "bug"'),
        ("contains", ("a", "z"), "z a", "a", 'contains "a", "z"', 'lacks "z"'),
        ("not_contains", ("x", "TODO"), "done", "a TODO", 'not_contains "x", "TODO"', 'contains "TODO"'),
        ("equals", "no", " no\n", "not", 'equals "no"', 'is "not"'),
        ("matches", ("(?i)goal", r"\d"), "Goal 1", "Goal", r"matches /(?i)goal/, /\d/", r"matches /\d/"),
        ("not_matches", (r"\d+",), "none", "it is 42", r"not_matches /\d+/", 'contains "42"'),
        ("not_matches", ("^$",), "text \ud800", "", "not_matches /^$/", 'contains ""'),
        ("max_words", 2, "one\ntwo", "one two three", "max_words 2", "3"),
        ("json_schema", NUMBERED, 'So:\n```json\n{"n": 1}\n```', '{"n": "1"}', "json_schema", "$.n"),
        ("json_schema", NUMBERED, '{"n": 1}', 'Either {"n": 1} or {"n": 2}', "json_schema", "not one JSON"),
        ("json_schema", {"type": "array"}, "[1]", "null", "json_schema", "array"),
        ("json_schema", {"type": "number"}, "1.5", "NaN", "json_schema", "NaN"),
        ("json_schema", {"pattern": "^a"}, '"ab"', '"ba"', "json_schema", "does not match"),
    ],
)
def test_a_check_holds_or_says_what_it_found(check, kind, value, good, bad, label, detail):
    assert check(kind, value, good).held
    missed = check(kind, value, bad)
    assert (missed.held, missed.label) == (False, label)
    assert detail in missed.detail


@pytest.mark.parametrize(
    ("kind", "value"), [("not_matches", ("(a+)+$",)), ("json_schema", {"pattern": "(a|aa)+$"})]
)
def test_a_pattern_that_backtracks_without_end_is_stopped_and_does_not_hold(check, kind, value):
    result = check(kind, value, f'"{"a" * 80}!"')
    assert not result.held
    assert "still matching" in result.detail


def test_a_remote_ref_is_never_fetched(check, tmp_path):
    other = tmp_path / "other.json"
    other.write_text("{}")
    with pytest.raises(Stop, match="Unresolvable") as stopped:
        check("json_schema", {"$ref": other.as_uri()}, "{}")
    assert stopped.value.reason is Reason.AGENT_ERROR


def test_a_local_ref_is_followed(check):
    schema = {"$defs": {"n": {"type": "integer"}}, "items": {"$ref": "#/$defs/n"}}
    assert [check("json_schema", schema, output).held for output in ("[1]", '["1"]')] == [True, False]


def test_json_nested_without_end_is_a_miss(check):
    assert not check("json_schema", {}, "[" * 100_000).held
