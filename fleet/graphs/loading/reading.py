"""Reading a graph.yaml, and all that can be found wrong with it as a whole."""

import contextlib
from collections.abc import Iterator, Mapping

from fleet.graphs.loading.actions import DeclaredNames
from fleet.graphs.loading.file import graph_file
from fleet.graphs.order import GraphOrder
from fleet.graphs.patterns.spec import Worker
from fleet.graphs.spec import FunctionCall, Graph, GraphNode, Pattern, Template, find_all
from fleet.parsing import yaml_nodes
from fleet.parsing.names import fold, quote, unknown
from fleet.parsing.parsers import entries
from fleet.parsing.source import Invalid, SourceFile
from fleet.tools.built_in import BUILT_IN_TOOLS
from fleet.types.agent import Agent
from fleet.types.messages import ModelSpec

MAX_NODES = 50

Fault = tuple[int, str]


def read_graph(source: SourceFile, agent: Agent, models: Mapping[str, ModelSpec]) -> Graph | None:
    """None if anything is wrong with it."""
    before = source.errors
    with contextlib.suppress(Invalid):
        top = yaml_nodes.read_yaml(source)
        tools = (*BUILT_IN_TOOLS, *agent.own_tools, *agent.mcp_tools)
        known = DeclaredNames(
            agent.subagents, tools, agent.grants, models, _keys(top, "state"), _keys(top, "nodes")
        )
        fields = graph_file(known).read(top)
        nodes, output = fields["nodes"], fields["output"]
        if not known.nodes:
            raise top.error('a graph needs at least one node under "nodes"')
        faults = [fault for node in nodes.values() for fault in _unknown_in(node, known)]
        for line, message in (*faults, *_unknown_names(output, known, ())):
            source.error(line, message)
        if source.errors == before:
            start, most = fields.get("start", (next(iter(nodes)),)), fields.get("max_nodes", MAX_NODES)
            graph = Graph(fields.get("state", {}), start, output, most, nodes, source.label)
            order = GraphOrder(graph)
            for line, message in _faults_of_order(graph, order):
                source.error(line, message)
            if source.errors == before:
                for line, message in _always_empty(graph, order):
                    source.warn(line, message)
                return graph
    return None


def _keys(top: yaml_nodes.YamlNode, section: str) -> dict[str, None]:
    """The names in a section, even of entries that turn out to be wrong."""
    found = [value for key, value in entries(top) if fold(key) == section]
    return dict.fromkeys(name for value in found for name, _ in entries(value))


def _unknown_in(node: GraphNode, known: DeclaredNames) -> Iterator[Fault]:
    own = ("item", "seen", "round") if isinstance(node.action, Pattern) else ("item",) * bool(node.each)
    for template in find_all((node.action, node.input), Template):
        for line, message in _unknown_names(template, known, own):
            yield max(line, node.line), message
    for template in find_all(node.next, Template):
        yield from _unknown_names(template, known, ())
    if isinstance(node.action, FunctionCall) and "item" in node.action.reads and not node.each:
        yield (
            node.line,
            f'{node.action.function.name} takes "item", which only a node with "each" has; add it',
        )


def _unknown_names(template: Template, known: DeclaredNames, own: tuple[str, ...]) -> Iterator[Fault]:
    offered = [*known.channels, "task", "visits", "transcripts", *own]
    for name in sorted(template.reads.difference(offered)):
        if name == "item":
            yield template.line, '"item" is known only in a node with "each"; add that, or use a channel'
        else:
            yield template.line, f'{unknown("variable", name, offered)} (channels are declared under "state")'
    for name in sorted((template.visits | template.transcripts) - {"*"}):
        if name not in known.nodes and "item" not in own:
            dashed = next((each for each in known.nodes if each.startswith(f"{name}-")), None)
            advice = f'a name with "-" goes in brackets, as in visits["{dashed}"]'
            yield template.line, advice if dashed else unknown("node", name, known.nodes)


def _faults_of_order(graph: Graph, order: GraphOrder) -> Iterator[Fault]:
    for node in graph.nodes.values():
        name = quote(node.name)
        if node.name not in order.successors:
            yield node.line, f'nothing leads to {name}; name it in "start" or in a "next", or remove it'
            continue
        for earlier in node.after:
            if earlier in order.successors and not order.precedes(earlier, node.name):
                yield node.line, f'{name} does not come after {quote(earlier)}; add it to that node\'s "next"'
    yield from _two_writers(graph, order)


def _two_writers(graph: Graph, order: GraphOrder) -> Iterator[Fault]:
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


def _always_empty(graph: Graph, order: GraphOrder) -> Iterator[Fault]:
    """A forgotten `writes` or edge fails nothing, since an unwritten channel renders empty."""
    writers: dict[str, list[str]] = {name: [] for name in graph.channels}
    for node in graph.nodes.values():
        for name in node.writes:
            writers[name].append(node.name)
    for name in sorted(graph.output.reads & writers.keys()):
        if not writers[name]:
            yield graph.output.line, f'no node writes {quote(name)}; add it to a node\'s "writes"'
    for node in graph.nodes.values():
        # A function that takes `state` is said to read everything.
        reads = () if isinstance(node.action, FunctionCall) else node.reads
        inner, loops = {each.writes for each in find_all(node.action, Worker)}, set(order.heads[node.name])
        for name in sorted((writers.keys() & reads) - inner):
            if not any(
                order.precedes(each, node.name) or loops & {*order.heads[each]} for each in writers[name]
            ):
                yield (
                    node.line,
                    f"{quote(node.name)} reads {quote(name)}, which no node before it writes; "
                    'add it to an earlier node\'s "writes", or lead its writer here with "next"',
                )
