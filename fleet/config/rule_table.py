"""Reading the rule table: Fleet's own, a home's rows over it, and the pin on the result."""

import functools
import hashlib
import json
from dataclasses import astuple, replace
from pathlib import Path
from typing import Any

from fleet.parsing.layout import read_fields
from fleet.parsing.names import quote
from fleet.parsing.parsers import NON_NEGATIVE, TRIMMED, choice, integer, list_of, located, optional, record
from fleet.parsing.source import SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.errors import LoadError
from fleet.types.rule_table import Fact, RuleRow, RuleTable

VERSION = 1
SHIPPED = Path(__file__).with_name("rules.yaml")
# The facts whose threshold is a number of items, and those where it is a share.
COUNTS = (Fact.PILE, Fact.UNPROVEN)
SHARES = (Fact.LOW_SPEEDUP, Fact.ALL_REAL)


def _version(version: int, node: YamlNode) -> int:
    if version > VERSION:
        raise node.error(f"version {version} of the rule table needs a newer Fleet")
    return version


def _row(fields: dict[str, Any], node: YamlNode) -> dict[str, Any]:
    fact = Fact(fields["fact"])
    if (threshold := fields.get("threshold")) is not None:
        if fact not in COUNTS + SHARES:
            raise node.error(f'{fact} has no "threshold"; remove it')
        if fact in COUNTS and (threshold < 2 or threshold % 1):
            raise node.error(f'the "threshold" of {fact} counts items; give a whole number, 2 or more')
        if fact in SHARES and threshold > 1:
            raise node.error(f'the "threshold" of {fact} is a share; give a number from 0 to 1')
        fields["threshold"] = float(threshold)
    return {**fields, "fact": fact}


def _refusal(words: str | None, node: YamlNode) -> str | None:
    """YAML reads a key with nothing after it as null, and a slip must not switch a refusal off."""
    if not node.value:
        raise node.expected("the words of the refusal, or null to make the row only warn")
    return words


_REFUSAL = optional(TRIMMED).then(_refusal)
_ROW = record(
    {
        "fact": choice("fact", [fact.value for fact in Fact]),
        "shape": TRIMMED.about("The remedy."),
        "refused_edge": _REFUSAL.about("The words of the refusal. With null the row only warns."),
        "threshold": NON_NEGATIVE,
    },
    required=("fact",),
).then(_row)
RULES_FILE = record(
    {"version": integer(1).then(_version), "rows": list_of(located(_ROW))}, required=("version",)
)


def read_rule_table(own: SourceFile | None, pin: tuple[str, YamlNode] | None) -> RuleTable:
    """What a home's table leaves out is as shipped, so that it still opens when a release adds a row."""
    rows = dict(_shipped())
    given: set[Fact] = set()
    for fields, node in read_fields(own, RULES_FILE).get("rows", ()):
        if (fact := fields["fact"]) in given:
            node.error(f"{fact} has two rows; keep one")
        given.add(fact)
        rows[fact] = replace(rows[fact], **fields)
    content = json.dumps([astuple(row) for row in rows.values()])
    table = RuleTable(rows, hashlib.sha256(content.encode()).hexdigest()[:16], own.label if own else None)
    if pin and pin[0].lower() != table.hash:
        pin[1].error(
            f"the rule table has changed: it is pinned to {quote(pin[0])}, and "
            f"{table.file or 'the shipped one'} has the hash {table.hash}; restore it, or pin that hash"
        )
    return table


@functools.cache
def _shipped() -> dict[Fact, RuleRow]:
    source = SourceFile(SHIPPED, SHIPPED.parent, SHIPPED.parent, [])
    rows = read_fields(source, RULES_FILE).get("rows", ())
    if source.errors:
        raise LoadError(source.errors)
    return {fields["fact"]: RuleRow(**fields) for fields, _ in rows}
