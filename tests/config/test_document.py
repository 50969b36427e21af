"""YAML is read as it was typed, within stated limits."""

import contextlib
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from fleet.config.agent import agent_file, rubric_file
from fleet.config.policy import policy_file
from fleet.config.settings import FLEET_FILE
from fleet.parsing.parsers import DATA
from fleet.parsing.source import MAX_BYTES, Invalid, SourceFile
from fleet.parsing.yaml_nodes import read_yaml


def source():
    return SourceFile(Path("/home/file.yaml"), Path("/home"), Path("/home"), [])


def data(text):
    return DATA.read(read_yaml(source(), text))


def test_scalars_follow_yaml_1_2():
    typed = "[no, on, 1:30, 010, 0x10, 1e3, 2026-01-02, ~, True, '1', !!str 2]"
    assert data(typed) == ["no", "on", "1:30", 10, 16, 1000.0, "2026-01-02", None, True, "1", "2"]


def test_a_merge_gives_way_to_the_mappings_own_keys():
    assert data("a: &a {x: 1, y: 2}\nb: {y: 3, <<: *a}")["b"] == {"x": 1, "y": 3}


def test_no_break_spaces_count_as_layout_but_stay_in_text():
    assert data("a:\n\xa0\xa0-\xa0b:\xa01\xa0km") == {"a": [{"b": "1\xa0km"}]}


DOUBLING = "a0: &a0 [x, x]\n" + "".join(f"a{n}: &a{n} [*a{n - 1}, *a{n - 1}]\n" for n in range(1, 40))
STACKING = "a0: &a0 x\n" + "".join(f"a{n}: &a{n} [*a{n - 1}]\n" for n in range(1, 2000))
PAST_A_LIMIT = {
    "bytes": "#" * (MAX_BYTES + 1),
    "levels; flatten": "[" * 100_000,
    "levels": STACKING,
    "values": DOUBLING,
    "characters": f"a: &a {'x' * 100_000}\nb: [{'*a, ' * 300}]",
    "ends above": "a: &a [*a]",
}


@pytest.mark.parametrize("words", PAST_A_LIMIT)
def test_a_file_past_a_limit_is_refused(read, words):
    [problem] = read({"fleet.yaml": PAST_A_LIMIT[words]}).errors
    assert words in problem.message


WORDS = st.text("abno :#-'\"\\\né~", max_size=6)
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | WORDS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(WORDS, inner, max_size=3),
    max_leaves=8,
)


@given(VALUES)
def test_what_a_yaml_or_json_writer_wrote_is_read_back(value):
    assert data(yaml.safe_dump(value)) == value
    assert data(json.dumps(value)) == value


def keys_in(schema):
    if isinstance(schema, dict):
        return {*schema.get("properties", ())}.union(*map(keys_in, schema.values()))
    return set().union(*map(keys_in, schema)) if isinstance(schema, list) else set()


SHAPES = [FLEET_FILE, agent_file(["a"], {}), policy_file(["a"]), rubric_file(["a"])]


@pytest.mark.parametrize("shape", SHAPES)
@given(st.data())
def test_any_document_gives_a_value_or_a_problem_and_never_a_crash(shape, drawn):
    keys = st.sampled_from(sorted(keys_in(shape.schema)))
    values = st.recursive(
        st.none() | st.integers(-1, 2) | WORDS | keys,
        lambda inner: st.lists(inner, max_size=2) | st.dictionaries(keys, inner, max_size=2),
        max_leaves=4,
    )
    document = drawn.draw(st.dictionaries(st.sampled_from(list(shape.schema["properties"])), values))
    file, fields = source(), {}
    with contextlib.suppress(Invalid):
        fields = shape.read(read_yaml(file, json.dumps(document)))
    assert file.errors or fields.keys() == document.keys()
