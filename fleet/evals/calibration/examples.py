"""Reading labelled examples from JSON Lines, JSON or YAML."""

import contextlib
import json
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from fleet.parsing.names import fold
from fleet.parsing.parsers import TEXT, TRIMMED, VERBATIM, Parser, members, record
from fleet.parsing.rows import JSON_SUFFIXES, json_values
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode, read_yaml
from fleet.types.errors import FleetError, LoadError

PASS, FAIL = "pass", "fail"
FIRST, SECOND = "1", "2"

_MOST_PROBLEMS = 20


@dataclass(frozen=True, slots=True)
class Example:
    """A labelled example: one output with `pass` or `fail`, or two with `1` or `2` for the better one."""

    name: str
    input: str
    outputs: tuple[str, ...]
    label: str


def _label(spellings: dict[str, str], what: str) -> Parser[str]:
    def read(text: str, node: YamlNode) -> str:
        if fold(text) not in spellings:
            raise node.expected(what)
        return spellings[fold(text)]

    return TEXT.then(read)


_VERDICTS = dict.fromkeys((PASS, "passed", "true", "yes", "1"), PASS) | dict.fromkeys(
    (FAIL, "failed", "false", "no", "0"), FAIL
)
_SINGLE = {"input": TEXT, "output": VERBATIM, "label": _label(_VERDICTS, "pass or fail")}
_PAIR = {
    "input": TEXT,
    "output_1": VERBATIM,
    "output_2": VERBATIM,
    "label": _label({FIRST: FIRST, SECOND: SECOND}, "1 or 2, for the better output"),
}


def read_examples(path: Path, home: Path) -> list[Example]:
    """Return every example in a file. Raises `LoadError`, naming the lines to fix."""
    source = SourceFile(path.absolute(), home, home, [])
    examples = []
    with contextlib.suppress(Invalid):
        for number, node in enumerate(_nodes(source), 1):
            with contextlib.suppress(Invalid):
                examples.append(_example(node, number))
    if source.errors:
        raise LoadError(source.errors[:_MOST_PROBLEMS])
    if not examples:
        raise FleetError(f"{source.label} holds no examples. Give each an input, an output and a label.")
    return examples


def _example(node: YamlNode, number: int) -> Example:
    if not isinstance(node.value, dict):
        raise node.expected("an example, with an input, an output and a label")
    parsers = _SINGLE if {"output_1", "output_2"}.isdisjoint(map(fold, node.value)) else _PAIR
    # Public data sets carry fields of their own.
    known = {key: value for key, value in node.value.items() if fold(key) in (*parsers, "name")}
    fields = record({**parsers, "name": TRIMMED}, required=parsers).read(replace(node, value=known))
    outputs = tuple(fields[key] for key in parsers if key.startswith("output"))
    return Example(fields.get("name", f"example {number}"), fields["input"], outputs, fields["label"])


def _nodes(source: SourceFile) -> list[YamlNode]:
    is_json = source.path.suffix.lower() in JSON_SUFFIXES
    return list(_json_nodes(source)) if is_json else members(read_yaml(source))


def _json_nodes(source: SourceFile) -> Iterator[YamlNode]:
    for line, value in json_values(source):
        if not isinstance(value, dict):
            yield YamlNode(_text(value), source, line)
            continue
        fields = {
            key: YamlNode(_text(each), source, line, key=YamlNode(key, source, line))
            for key, each in value.items()
            if each is not None
        }
        yield YamlNode(fields, source, line)


def _text(value: Any) -> str:
    """Return a value as text. A structured output is graded as its JSON."""
    text = value if isinstance(value, str) else json.dumps(value, ensure_ascii=False)
    return text.encode(errors="replace").decode()
