"""Reading a graph.yaml: its channels, nodes and edges, then the errors that only the whole shows."""

import contextlib
import re
from collections.abc import Iterator, Mapping
from typing import get_args

from fleet.graphs.nodes import NODE_TYPES
from fleet.graphs.nodes.base import DeclaredNames, Fields, Parsers, TypeChooser, build_if_valid
from fleet.graphs.order import GraphOrder
from fleet.graphs.spec import (
    BUILT_IN_NAMES,
    END,
    FAIL,
    Channel,
    EdgeRule,
    Graph,
    GraphNode,
    Merge,
    Template,
    find_all,
)
from fleet.graphs.templates import CONDITION, TEMPLATE
from fleet.parsing import yaml_nodes
from fleet.parsing.names import fold, quote, unknown
from fleet.parsing.parsers import (
    BOOLEAN,
    NON_NEGATIVE,
    TRIMMED,
    Parser,
    choice,
    entries,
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
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode
from fleet.tools.built_in import BUILT_IN_TOOLS
from fleet.types.agent import Agent
from fleet.types.messages import ModelSpec

DEFAULT_MAX_NODES = 50

# A line of graph.yaml, and what is wrong on it.
LineError = tuple[int, str]

_NODE_NAME = re.compile(r"[\w-]{1,60}")
_JINJA_WORDS = ("true", "false", "none", "and", "or", "not", "in", "is", "if", "else", "self", "range")
_RESERVED = (*BUILT_IN_NAMES, "state", "input", *_JINJA_WORDS)
_MERGE = choice("merge", get_args(Merge))
# The keys of a node that become the fields of `GraphNode` unchanged.
_PLAIN_KEYS = ("input", "writes", "next", "after", "each", "width", "parallel_fraction", "files")


def read_graph(source: SourceFile, agent: Agent, models: Mapping[str, ModelSpec]) -> Graph | None:
    """Read an agent's graph. If it has errors, add them to `source` and return None."""
    before = source.errors
    with contextlib.suppress(Invalid):
        top = yaml_nodes.read_yaml(source)
        tools = (*BUILT_IN_TOOLS, *agent.own_tools, *agent.mcp_tools)
        declared = DeclaredNames(
            agent.subagents, tools, agent.grants, models, _names_in(top, "state"), _names_in(top, "nodes")
        )
        fields = graph_file(declared).read(top)
        nodes, output = fields["nodes"], fields["output"]
        if not declared.nodes:
            raise top.error('a graph needs at least one node under "nodes"')
        errors = [fault for node in nodes.values() for fault in _unknown_names_in_node(node, declared)]
        for line, message in (*errors, *_unknown_names(output, declared, ())):
            source.error(line, message)
        if source.errors == before:
            start, most = (
                fields.get("start", (next(iter(nodes)),)),
                fields.get("max_nodes", DEFAULT_MAX_NODES),
            )
            graph = Graph(fields.get("state", {}), start, output, most, nodes, source.label)
            order = GraphOrder(graph)
            for line, message in _ordering_errors(graph, order):
                source.error(line, message)
            if source.errors == before:
                for line, message in _unwritten_channels(graph, order):
                    source.warn(line, message)
                return graph
    return None


def graph_file(declared: DeclaredNames) -> Parser[Fields]:
    """Return the parser of a graph.yaml, which also gives its schema for editors."""
    return record(
        {
            "state": mapping_of(_CHANNEL).about("The channels. task and visits are built in."),
            "start": names_of(name_of("node", declared.nodes), needs="node").about(
                "Default: the first node."
            ),
            "output": TEMPLATE.about("What the graph hands back."),
            "max_nodes": integer(1).about("Node visits in one run. Default: 50."),
            "nodes": mapping_of(_node_parser(declared)),
        },
        required=("nodes", "output"),
    )


def _build_channel(fields: Fields, place: YamlNode) -> Channel:
    name = str(place.value).strip()
    if not name.isidentifier() or name.lower() in _RESERVED:
        raise place.error(f"a template could not name a channel {quote(name)}; rename it, as in my_notes")
    if "key" in fields and fields.get("merge") != "unique":
        raise place.error('"key" goes only with "merge: unique"; add that, or remove it')
    return Channel(**fields)


_LONG_CHANNEL = record({"merge": _MERGE, "key": TRIMMED.about("The field that tells items apart.")})
_SHORT_CHANNEL = Parser(lambda node: {} if node.is_null else {"merge": _MERGE.read(node)}, _MERGE.schema)
_CHANNEL = build_if_valid(short_or_long(_SHORT_CHANNEL, _LONG_CHANNEL), _build_channel)


def _node_parser(declared: DeclaredNames) -> Parser[GraphNode]:
    types, channel = TypeChooser(NODE_TYPES, declared), name_of("channel", declared.channels)
    parsers: Parsers = {
        **types.parsers,
        "input": TEMPLATE.about("A subagent's task, or what checks look at. Default: the item, or the task."),
        "writes": names_of(channel).about("The only channels that it can write."),
        "next": _edges_parser(declared).about(
            "A node, a list that starts together, or when/to rules. Default: end."
        ),
        "after": names_of(name_of("node", declared.nodes)).about("Keeps an edge that carries no data."),
        "each": channel.about("Run once for each item of this channel."),
        "width": integer(1).about("Items at a time. Default: the fleet's concurrency."),
        "parallel_fraction": NON_NEGATIVE.then(_fraction).about("The share of the work that the items are."),
        "files": GLOBS.about("The files that it writes."),
        "verifies": BOOLEAN.about("It judges other nodes' work, so it may not see their transcripts."),
        "role": choice("role", ("worker", "verifier")),
    }

    def build(fields: Fields, place: YamlNode) -> GraphNode:
        name, node_type = str(place.value).strip(), types.type_of(fields, place, "say what this does")
        if not _NODE_NAME.fullmatch(name) or name.lower() in (END, FAIL):
            raise place.error('rename this node, with letters, digits, "-" and "_", and not "end" or "fail"')
        if "input" in fields and (own := node_type.input_belongs_in):
            raise place.error(
                f'"input" does nothing beside {quote(node_type.yaml_key)}; put it in {quote(own)}'
            )
        if "each" not in fields and "parallel_fraction" in fields:
            raise place.error('"parallel_fraction" goes only with "each"; add that, or remove it')
        action = node_type.from_fields(fields, place)
        verifies = fields.get("verifies", False) or fields.get("role") == "verifier"
        given = {key: fields[key] for key in _PLAIN_KEYS if fields.get(key, ()) != ()}
        return GraphNode(name, place.line, action, verifies=verifies or action.always_verifies, **given)

    return build_if_valid(record(parsers), build)


def _fraction(value: float, node: YamlNode) -> float:
    if value > 1:
        raise node.expected("a number from 0 to 1")
    return value


def _edges_parser(declared: DeclaredNames) -> Parser[tuple[EdgeRule, ...]]:
    targets = names_of(name_of("node", dict.fromkeys((*declared.nodes, END, FAIL))), needs="node")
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


def _names_in(top: YamlNode, section: str) -> dict[str, None]:
    """Return the names in a section, even those of entries that turn out to have errors."""
    found = [value for key, value in entries(top) if fold(key) == section]
    return dict.fromkeys(name for value in found for name, _ in entries(value))


def _unknown_names_in_node(node: GraphNode, declared: DeclaredNames) -> Iterator[LineError]:
    own = ("item", "seen", "round") if node.action.is_pattern else ("item",) * bool(node.each)
    for template in find_all((node.action, node.input), Template):
        for line, message in _unknown_names(template, declared, own):
            yield max(line, node.line), message
    for template in find_all(node.next, Template):
        yield from _unknown_names(template, declared, ())
    if "item" in node.action.parameter_reads and not node.each:
        yield (
            node.line,
            f'{node.action.subject} takes "item", which only a node with "each" has; add it',
        )


def _unknown_names(template: Template, declared: DeclaredNames, own: tuple[str, ...]) -> Iterator[LineError]:
    offered = [*declared.channels, "task", "visits", "transcripts", "test_command", *own]
    for name in sorted(template.reads.difference(offered)):
        if name == "item":
            yield template.line, '"item" is known only in a node with "each"; add that, or use a channel'
        else:
            yield template.line, f'{unknown("variable", name, offered)} (channels are declared under "state")'
    for name in sorted((template.visits | template.transcripts) - {"*"}):
        if name not in declared.nodes and "item" not in own:
            dashed = next((each for each in declared.nodes if each.startswith(f"{name}-")), None)
            advice = f'a name with "-" goes in brackets, as in visits["{dashed}"]'
            yield template.line, advice if dashed else unknown("node", name, declared.nodes)


def _ordering_errors(graph: Graph, order: GraphOrder) -> Iterator[LineError]:
    for node in graph.nodes.values():
        name = quote(node.name)
        if node.name not in order.successors:
            yield node.line, f'nothing leads to {name}; name it in "start" or in a "next", or remove it'
            continue
        for earlier in node.after:
            if earlier in order.successors and not order.precedes(earlier, node.name):
                yield node.line, f'{name} does not come after {quote(earlier)}; add it to that node\'s "next"'
    yield from _conflicting_writers(graph, order)


def _conflicting_writers(graph: Graph, order: GraphOrder) -> Iterator[LineError]:
    for name, channel in graph.channels.items():
        writers = {node.name: node for node in graph.nodes.values() if name in node.writes}
        if channel.merge != "replace" or len(writers) < 2:
            continue
        if pairs := [
            sorted(pair, key=order.rank.__getitem__) for pair in order.together if pair <= writers.keys()
        ]:
            first, second = min(pairs, key=lambda pair: (order.rank[pair[1]], order.rank[pair[0]]))
            yield (
                writers[second].line,
                f"two writers one channel: {quote(first)} and {quote(second)} can run together, and both "
                f"replace {quote(name)}; give each a channel of its own, or merge it by append or by_writer",
            )


def _unwritten_channels(graph: Graph, order: GraphOrder) -> Iterator[LineError]:
    """Find channels that are read but never written first. They render empty, so no run would show it."""
    writers: dict[str, list[str]] = {name: [] for name in graph.channels}
    for node in graph.nodes.values():
        for name in node.writes:
            writers[name].append(node.name)
    for name in sorted(graph.output.reads & writers.keys()):
        if not writers[name]:
            yield graph.output.line, f'no node writes {quote(name)}; add it to a node\'s "writes"'
    for node in graph.nodes.values():
        # A function that takes `state` counts as reading everything, so functions are left out.
        reads = () if node.action.python_function else node.reads
        inner, loops = node.action.private_writes, set(order.heads[node.name])
        for name in sorted((writers.keys() & reads) - inner):
            if not any(
                order.precedes(each, node.name) or loops & {*order.heads[each]} for each in writers[name]
            ):
                yield (
                    node.line,
                    f"{quote(node.name)} reads {quote(name)}, which no node before it writes; "
                    'add it to an earlier node\'s "writes", or lead its writer here with "next"',
                )
