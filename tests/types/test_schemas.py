import json

import pytest

from fleet.parsing.json_schema import first_schema_error
from fleet.types.schemas import violations

SCHEMA = {
    "$schema": "http://json-schema.org/draft-07/schema#",
    "properties": {"_name": {"pattern": r"^(?<word>\p{L}+)$"}, "_next": {"$ref": "#"}},
    "patternProperties": {r"^\p{Lu}": {"type": "integer"}},
    "additionalProperties": False,
}


@pytest.mark.parametrize(
    ("value", "wrong"),
    [
        ({"_name": "Zoë", "Étage": 1, "_next": {"_name": "чай"}}, []),
        ({"_next": {"_name": "R2"}}, ["does not match"]),
        ({"Étage": "one"}, ["is not of type"]),
        ({"étage": 1}, ["Additional properties"]),
    ],
)
def test_patterns_are_read_as_ecma_262(value, wrong):
    found = violations(SCHEMA, value)
    assert len(found) == len(wrong) and all(map(str.__contains__, found, wrong))


def test_a_users_schema_may_have_such_patterns_but_not_a_broken_one():
    assert first_schema_error(json.dumps(SCHEMA)) is None
    assert first_schema_error(json.dumps({"pattern": "("})) == (("pattern",), "'(' is not a 'regex'")
