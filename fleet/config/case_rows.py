"""Expanding a case that has `rows` into one case for each row of a data file.

Templates are filled in after the YAML is parsed, so a cell is never read as YAML or as a template.
"""

import hashlib
import json
import re
import shlex
import unicodedata
from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from typing import Any

import jinja2

from fleet.graphs.spec import Template
from fleet.graphs.templates import TEMPLATE, as_text, fill
from fleet.parsing.names import fold, quote
from fleet.parsing.parsers import TRIMMED, entries
from fleet.parsing.references import referenced_file
from fleet.parsing.rows import CSV_SUFFIXES, JSON_SUFFIXES, Row, column_key, read_rows
from fleet.parsing.source import SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.errors import Stop

Escape = Callable[[str], str]

# The keys that set the task. The cells that they use identify a row, so correcting a label renames nothing.
_TASK_KEYS = ("input", "files", "vars", "stubs", "grade")
# How a cell is kept as text in a check whose value is a pattern or a command.
_ESCAPES: dict[str, Escape] = {
    "matches": re.escape,
    "not_matches": re.escape,
    "run": shlex.quote,
    "tests_pass": shlex.quote,
}


@dataclass(frozen=True, slots=True)
class CaseTable:
    """A case that is a template, and the rows that fill it in.

    `templates` are keyed by their text. `task_columns` identify a row, and are empty if `name` does that.
    """

    node: YamlNode
    keys: dict[str, YamlNode]
    templates: dict[str, Template]
    task_columns: list[str]
    data: SourceFile
    rows: list[Row]

    def case(self, row: Row) -> YamlNode:
        """Return a row's case, as if it had been written by hand. Raises `Invalid`."""
        filled = {
            key: self._filled(value, row, str, in_checks=key in ("expect", "prefer"))
            for key, value in self.keys.items()
        }
        if self.task_columns and (name := filled.get("name")):
            filled["name"] = name.with_text(f"{TRIMMED.read(name)}-{_identity(row, self.task_columns)}")
        return replace(self.node, value=filled)

    def _filled(self, node: YamlNode, row: Row, escape: Escape, *, in_checks: bool) -> YamlNode:
        if isinstance(node.value, list):
            return replace(
                node, value=[self._filled(x, row, escape, in_checks=in_checks) for x in node.value]
            )
        if isinstance(node.value, dict):
            escapes = _ESCAPES if in_checks else {}
            members = {
                key: self._filled(member, row, escapes.get(fold(key), escape), in_checks=False)
                for key, member in node.value.items()
            }
            return replace(node, value=members)
        if not (template := self.templates.get(node.value)):
            return node
        # An error in a value that came from a row is reported at the row.
        here = YamlNode("", self.data, row.line, plain=True, key=node.key)
        try:
            value = _render(template, row, escape)
        except Stop as stop:
            raise here.error(stop.detail) from None
        if isinstance(value, list):
            return replace(
                here, value=[replace(here, value=each, plain=False) for each in value], plain=False
            )
        return replace(here, value=value, plain=False) if value.strip() else here


def read_table(node: YamlNode) -> CaseTable:
    """Read a case that has `rows`, and its data file. Raises `Invalid`."""
    keys = {fold(key): value for key, value in entries(node)}
    data = _data_file(keys.pop("rows"))
    used = {key: list(_templates(value)) for key, value in keys.items()}
    templates = {template.text: template for found in used.values() for template in found}

    def columns(*of_keys: str) -> list[str]:
        return sorted(
            {column_key(name) for key in of_keys for each in used.get(key, ()) for name in each.reads}
        )

    if not (task_columns := columns(*_TASK_KEYS)):
        raise keys.get("input", node).error(
            'every row would get the same task; use a column in "input", as in "{{ text }}"'
        )
    rows = read_rows(data, columns(*used))
    return CaseTable(node, keys, templates, [] if columns("name") else task_columns, data, rows)


def _identity(row: Row, columns: list[str]) -> str:
    """Return a short hash of a row's cells. It ignores what an editor or an export changes unseen."""
    texts = (unicodedata.normalize("NFC", _text(row.cells.get(column))) for column in columns)
    cells = [text.replace("\xa0", " ").strip() for text in texts]
    return hashlib.sha256(json.dumps(cells).encode()).hexdigest()[:10]


def _data_file(node: YamlNode) -> SourceFile:
    name = TRIMMED.read(node)
    if not name.lower().endswith((*CSV_SUFFIXES, *JSON_SUFFIXES)):
        raise node.expected("a file that ends in .csv, .tsv, .jsonl or .json")
    beside = node.source.path.parent / name.replace("\\", "/")
    data = referenced_file(str(beside) if beside.is_file() else name, node)
    owner, path = node.source.base.resolve().parent, data.path.resolve()
    in_agent = owner != node.source.home.resolve() and path.is_relative_to(owner)
    if in_agent and not path.is_relative_to(node.source.base.resolve()):
        node.warn(
            f"move {quote(name)} into evals/; as a file of the agent, any edit makes every recording stale"
        )
    return data


def _templates(node: YamlNode) -> Iterator[Template]:
    if not isinstance(node.value, str):
        for member in node.value.values() if isinstance(node.value, dict) else node.value:
            yield from _templates(member)
    elif "{{" in node.value or "{%" in node.value:
        yield TEMPLATE.read(node)


def _render(template: Template, row: Row, escape: Escape) -> str | list[str]:
    """Fill in a template. One that gives nothing but a JSON list gives that list's members."""
    inserted = []

    def show(value: Any) -> str:
        if isinstance(value, jinja2.Undefined):
            raise ValueError("this row has no such value; add it, or give a default")
        inserted.append(value)
        # Jinja's `safe` filter marks a value with `__html__`.
        return _text(value) if hasattr(value, "__html__") else escape(_text(value))

    text = fill(template, {name: row.cells.get(column_key(name)) for name in template.reads}, show)
    if len(inserted) == 1 and isinstance(members := inserted[0], list) and text == show(members):
        return list(map(show, members))
    return text


def _text(value: Any) -> str:
    """Return a value as text that can be stored, which half of a surrogate pair in JSON cannot."""
    return as_text(value).encode(errors="replace").decode()
