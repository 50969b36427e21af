"""Finding the one JSON answer in a reply."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from fleet.models import find_json
from fleet.types.errors import InvalidReply

OBJECTS = st.recursive(
    st.dictionaries(st.text(), st.text() | st.integers(), min_size=1),
    lambda inner: st.dictionaries(st.text(), inner | st.lists(inner, max_size=2), min_size=1, max_size=2),
    max_leaves=4,
)
WRAPPINGS = ["%s", "```json\n%s\n```", 'For {name}, "so":\n%s\nSee {}.', '<think>Say {"a": 1}?</think> %s']


@given(OBJECTS, st.sampled_from(WRAPPINGS), st.sampled_from([None, 2]))
def test_the_one_object_is_found_in_any_wrapping(value, wrapping, indent):
    assert find_json(wrapping % json.dumps(value, indent=indent)) == value


@given(OBJECTS, st.data())
def test_no_fragment_of_a_cut_object_is_an_answer(value, data):
    text = json.dumps(value)
    with pytest.raises(InvalidReply):
        find_json(text[: data.draw(st.integers(0, len(text) - 1))])


@pytest.mark.parametrize(
    ("text", "why"),
    [
        ("", "no JSON"),
        ('<think>{"a": 1}', "no JSON"),
        ('They wrote {"pass": true}.\n```json\n{"pass": false}\n```', "more than one"),
        ('{"score": 1, "score": 5}', "twice"),
        ('{"score": NaN}', "finite"),
        ('{"score": 1e999}', "finite"),
        pytest.param('{"a":' * 100_000, "broken", id="deep"),
    ],
)
def test_anything_but_one_clear_object_is_invalid(text, why):
    with pytest.raises(InvalidReply, match=why):
        find_json(text)


@pytest.mark.parametrize(("text", "value"), [("```json\n{}\n```", {}), ('{"a": "b\nc"}', {"a": "b\nc"})])
def test_an_empty_object_and_a_real_line_break_are_read(text, value):
    assert find_json(text) == value
