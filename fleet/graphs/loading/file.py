"""The shape of a graph.yaml: its channels, nodes and edges."""

import re
from typing import Any, get_args

from fleet.graphs.loading.actions import DeclaredNames, action_keys, basic_action, kind_of
from fleet.graphs.loading.shapes import built, shapes
from fleet.graphs.loading.templates import CONDITION, TEMPLATE
from fleet.graphs.patterns.spec import Skeptics
from fleet.graphs.spec import BUILT_IN_NAMES, END, FAIL, Channel, EdgeRule, Merge, RunChecks
from fleet.graphs.spec import GraphNode as GraphNode
from fleet.parsing.names import quote
from fleet.parsing.parsers import (
    BOOLEAN,
    NON_NEGATIVE,
    TRIMMED,
    Parser,
    choice,
    integer,
    list_of,
    mapping_of,
    members,
    name_of,
    names_of,
    record,
    short_or_long,
)
from fleet.parsing.references import GLOBS
from fleet.parsing.yaml_nodes import YamlNode

_NODE_NAME = re.compile(r"[\w-]{1,60}")
_JINJA_WORDS = ("true", "false", "none", "and", "or", "not", "in", "is", "if", "else", "self", "range")
_RESERVED = (*BUILT_IN_NAMES, "state", "input", *_JINJA_WORDS)
_MERGE = choice("merge", get_args(Merge))
_AS_GIVEN = ("input", "writes", "next", "after", "each", "width", "parallel_fraction", "files")


def graph_file(known: DeclaredNames) -> Parser[dict[str, Any]]:
    return record(
        {
            "state": mapping_of(_CHANNEL).about("The channels. task and visits are built in."),
            "start": names_of(name_of("node", known.nodes), needs="node").about("Default: the first node."),
            "output": TEMPLATE.about("What the graph hands back."),
            "max_nodes": integer(1).about("Node visits in one run. Default: 50."),
            "nodes": mapping_of(_node(known)),
        },
        required=("nodes", "output"),
    )


def _channel(fields: dict[str, Any], place: YamlNode) -> Channel:
    name = str(place.value).strip()
    if not name.isidentifier() or name.lower() in _RESERVED:
        raise place.error(f"a template could not name a channel {quote(name)}; rename it, as in my_notes")
    if "key" in fields and fields.get("merge") != "unique":
        raise place.error('"key" goes only with "merge: unique"; add that, or remove it')
    return Channel(**fields)


_LONG_CHANNEL = record({"merge": _MERGE, "key": TRIMMED.about("The field that tells items apart.")})
_SHORT_CHANNEL = Parser(lambda node: {} if node.is_null else {"merge": _MERGE.read(node)}, _MERGE.schema)
_CHANNEL = built(short_or_long(_SHORT_CHANNEL, _LONG_CHANNEL), _channel)


def _node(known: DeclaredNames) -> Parser[GraphNode]:
    ready_made, channel = shapes(known), name_of("channel", known.channels)
    keys = {
        **action_keys(known),
        **ready_made,
        "input": TEMPLATE.about("A subagent's task, or what checks look at. Default: the item, or the task."),
        "writes": names_of(channel).about("The only channels that it can write."),
        "next": _edges(known).about("A node, a list that starts together, or when/to rules. Default: end."),
        "after": names_of(name_of("node", known.nodes)).about("Keeps an edge that carries no data."),
        "each": channel.about("Run once for each item of this channel."),
        "width": integer(1).about("Items at a time. Default: the fleet's concurrency."),
        "parallel_fraction": NON_NEGATIVE.then(_fraction).about("The share of the work that the items are."),
        "files": GLOBS.about("The files that it writes."),
        "verifies": BOOLEAN.about("It judges other nodes' work, so it may not see their transcripts."),
        "role": choice("role", ("worker", "verifier")),
    }

    def build(fields: dict[str, Any], place: YamlNode) -> GraphNode:
        name, kind = str(place.value).strip(), kind_of(fields, place, ready_made)
        if not _NODE_NAME.fullmatch(name) or name.lower() in (END, FAIL):
            raise place.error('rename this node, with letters, digits, "-" and "_", and not "end" or "fail"')
        if "input" in fields and kind in ("prompt", "run", "tool", "approve"):
            own = "arguments" if kind == "tool" else kind
            raise place.error(f'"input" does nothing beside {quote(kind)}; put it in {quote(own)}')
        if "each" not in fields and "parallel_fraction" in fields:
            raise place.error('"parallel_fraction" goes only with "each"; add that, or remove it')
        action = fields[kind] if kind in ready_made else basic_action(fields, place)
        verifies = fields.get("verifies", False) or fields.get("role") == "verifier"
        given = {key: fields[key] for key in _AS_GIVEN if fields.get(key, ()) != ()}
        return GraphNode(
            name, place.line, action, verifies=verifies or isinstance(action, RunChecks | Skeptics), **given
        )

    return built(record(keys), build)


def _fraction(value: float, node: YamlNode) -> float:
    if value > 1:
        raise node.expected("a number from 0 to 1")
    return value


def _edges(known: DeclaredNames) -> Parser[tuple[EdgeRule, ...]]:
    targets = names_of(name_of("node", dict.fromkeys((*known.nodes, END, FAIL))), needs="node")
    rule = record({"when": CONDITION, "to": targets}, required=("to",))
    rules = list_of(rule.then(lambda fields, _: EdgeRule(fields.get("when"), fields["to"])))

    def read(node: YamlNode) -> tuple[EdgeRule, ...]:
        if not any(isinstance(each.value, dict) for each in members(node)):
            return () if node.is_null else (EdgeRule(None, targets.read(node)),)
        before, found = node.source.errors, rules.read(node)
        if node.source.errors == before and any(each.when is None for each in found[:-1]):
            raise node.error('a rule with no "when" always matches; put it last')
        return found

    return Parser(read, {"anyOf": [targets.schema, rules.schema]})
