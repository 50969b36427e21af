"""A schema that is let through without the library is one that the library takes."""

import json

from hypothesis import given, settings
from hypothesis import strategies as st

from fleet.parsing.json_schema import first_schema_error, is_simple

KEYWORDS = st.sampled_from(
    [
        *("type", "title", "description", "enum", "required", "properties", "items", "additionalProperties"),
        *("minItems", "maxItems", "minLength", "maxLength", "minimum", "maximum", "$ref", "requird"),
    ]
)
SCALARS = st.sampled_from(["object", "string", "strng", "", 0, 3, -1, 1.5, True, None])
VALUES = st.recursive(
    SCALARS | st.lists(SCALARS, max_size=3), lambda inner: st.dictionaries(KEYWORDS, inner, max_size=2)
)


@settings(max_examples=600, derandomize=True, deadline=None)
@given(KEYWORDS, VALUES)
def test_a_plain_schema_has_no_fault(keyword, value):
    schema = {keyword: value}
    assert not is_simple(schema) or first_schema_error(json.dumps(schema)) is None


def test_a_usual_schema_is_plain():
    names = {"type": "array", "items": {"type": "string"}, "maxItems": 3}
    assert is_simple({"type": "object", "properties": {"names": names}, "required": ["names"]})
