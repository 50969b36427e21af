import json
from pathlib import Path

import pytest

from fleet.evals.calibration.examples import Example, read_examples
from fleet.types.errors import FleetError
from tests.support.files import write

CHECKOUT = Path(__file__).parents[3]
LLMBAR = CHECKOUT.parent / "shared" / "data" / "llmbar" / "natural.json"
ROWS = [
    {"input": "Smile 😀", "output": "", "label": False, "source": "other fields are ignored"},
    {"name": "pair", "input": "Add", "output_1": "4", "output_2": 5, "label": 2},
]
LINES = "".join(f"{json.dumps(row)}\n\n" for row in ROWS)
YAML = """
    - {input: Smile 😀, output: "", Label: FAIL}
    - {name: pair, input: Add, output_1: 4, output_2: 5, label: 2}
"""


@pytest.mark.parametrize(
    ("name", "content"),
    [
        ("set.jsonl", LINES),
        ("set.JSONL", LINES.replace("\n", "\r\n").encode("utf-16")),
        ("set.json", json.dumps(ROWS, indent="\t").encode("utf-8-sig")),
        ("set.yml", YAML),
    ],
)
def test_every_format_gives_the_same_examples(tmp_path, name, content):
    assert read_examples(write(tmp_path, {name: content}) / name, tmp_path) == [
        Example("example 1", "Smile 😀", ("",), "fail"),
        Example("pair", "Add", ("4", "5"), "2"),
    ]


@pytest.mark.parametrize(
    ("name", "content", "error"),
    [
        ("a.jsonl", LINES + "{oops", "a.jsonl:5: not valid JSON"),
        ("a.jsonl", LINES.replace(": 2}", ": 0}"), 'a.jsonl:3: "label" must be 1 or 2'),
        ("a.json", json.dumps(ROWS)[:-1], "a.json:1: not valid JSON"),
        ("a.json", "[\n7]", "a.json:2: expected an example"),
        ("a.json", "[]", "holds no examples"),
        ("a.yaml", "", "holds no examples"),
        ("a.yaml", "- {input: a, label: pass}", 'a.yaml:1: the key "output" is missing'),
        ("a.yaml", "- input: a\n  output: b\n  label: ok", 'a.yaml:3: "label" must be pass or fail'),
    ],
)
def test_a_mistake_is_named_by_file_and_line(tmp_path, name, content, error):
    with pytest.raises(FleetError, match=error):
        read_examples(write(tmp_path, {name: content}) / name, tmp_path)


def test_the_shipped_set_is_balanced():
    labels = [each.label for each in read_examples(CHECKOUT / "evals" / "calibration.yaml", CHECKOUT)]
    assert labels.count("pass") == labels.count("fail") == 6


@pytest.mark.skipif(not LLMBAR.exists(), reason="needs LLMBar")
def test_llmbar_is_read_as_it_is():
    rows = json.loads(LLMBAR.read_bytes())
    assert [(each.outputs, each.label) for each in read_examples(LLMBAR, CHECKOUT)] == [
        ((row["output_1"], row["output_2"]), str(row["label"])) for row in rows
    ]
