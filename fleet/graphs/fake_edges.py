"""Finding fake edges, and cutting those that are certainly safe to cut.

An edge is fake if its target uses nothing that its source produces. Once it is cut, the two run together.
"""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fleet.graphs.order import START, GraphOrder
from fleet.graphs.spec import END, FAIL, EdgeRule, Graph, GraphNode, Template, find_all
from fleet.types.home import HomeConfig

Edge = tuple[str, str]


@dataclass(frozen=True, slots=True)
class FakeEdge:
    """An edge that carries no data. `cut` says whether it is removed when the graph runs."""

    source: str
    target: str
    cut: bool


def fake_edges(graph: Graph, home: HomeConfig) -> list[FakeEdge]:
    """Return every fake edge of a graph."""
    order, after = GraphOrder(graph), GraphOrder(without_fake_edges(graph, home))
    return [
        FakeEdge(source, target, cut=order.precedes(source, target) and not after.precedes(source, target))
        for source, target in edges_of(graph)
        if _has_fixed_edges(graph.nodes[source])
        and (source, target) not in order.back_edges
        and not _uses(graph.nodes[target], graph.nodes[source])
        and not graph.nodes[target].action.inspects(graph.nodes[source].action, home)
    ]


def edges_of(graph: Graph) -> list[Edge]:
    """Return the edges between nodes that can be reached, in declared order."""
    successors = GraphOrder(graph).successors
    return [(name, target) for name in graph.nodes for target in successors.get(name, ())]


def without_fake_edges(graph: Graph, home: HomeConfig) -> Graph:
    """Return the graph with the safe cuts made. Every node sees the same values, and so does the output."""
    movable = {
        name
        for name, node in graph.nodes.items()
        if _has_fixed_edges(node) and node.action.is_read_only(home)
    }
    if not any(target in movable for name in movable for target in graph.nodes[name].targets):
        return graph
    order = GraphOrder(graph)
    movable = {name for name in movable if name in order.successors and not order.heads[name]}
    # Writers to one list may run together only where that leaves the list in the same order.
    for shared in (("append", "unique", "sum", "by_writer"), ()):
        mergeable = {name for name, channel in graph.channels.items() if channel.merge in shared}
        cut = _cut(graph, order, movable, mergeable)
        after = GraphOrder(cut)
        if after.loops == order.loops and _writers(graph, after) == _writers(graph, order):
            return cut
    return graph


def _cut(graph: Graph, order: GraphOrder, movable: set[str], mergeable: set[str]) -> Graph:
    """Move each node ahead of the sources that it does not need. They then lead to what came after it."""
    targets = {name: [dict.fromkeys(rule.to) for rule in graph.nodes[name].next] for name in order.reachable}
    targets[START] = [dict.fromkeys(graph.start)]
    sources: dict[str, dict[str, None]] = defaultdict(dict)
    for source, rules in targets.items():
        for target in (target for rule in rules for target in rule):
            sources[target][source] = None

    def add_edge(source: str, rule: dict[str, None], target: str) -> None:
        rule[target] = sources[target][source] = None

    ranked = sorted(movable, key=order.rank.__getitem__)
    for place, name in enumerate(ranked):
        # Latest first, since each cut gives the node sources that are earlier still.
        for source in reversed(ranked[:place]):
            if source not in sources[name] or _must_follow(graph.nodes[name], graph.nodes[source], mergeable):
                continue
            del targets[source][0][name], sources[name][source]
            for target in targets[name][0]:
                add_edge(source, targets[source][0], target)
            for upstream in sources[source]:
                for rule in targets[upstream]:
                    if source in rule:
                        add_edge(upstream, rule, name)
    nodes = {
        name: _with_targets(node, targets[name]) if name in targets else node
        for name, node in graph.nodes.items()
    }
    return replace(graph, start=tuple(targets[START][0]), nodes=nodes)


def _with_targets(node: GraphNode, targets: Sequence[Iterable[str]]) -> GraphNode:
    rules = zip(node.next, targets, strict=True)
    return replace(node, next=tuple(EdgeRule(rule.when, tuple(to) or (END,)) for rule, to in rules))


def _has_fixed_edges(node: GraphNode) -> bool:
    """Whether a node always leads to the same places, and never to `fail`."""
    return len(node.next) == 1 and node.next[0].when is None and FAIL not in node.next[0].to


def _uses(later: GraphNode, earlier: GraphNode) -> bool:
    """Whether `later` reads what `earlier` writes, or refers to it by name."""
    templates = list(find_all(later, Template))
    reads = later.reads.union(*(each.reads for each in templates))
    named = set(later.after).union(*(each.visits | each.transcripts for each in templates))
    if later.action.parameter_reads & {"visits", "transcripts"}:
        return True
    return not reads.isdisjoint(earlier.writes) or not named.isdisjoint({earlier.name, "*"})


def _must_follow(later: GraphNode, earlier: GraphNode, mergeable: set[str]) -> bool:
    """Whether running the two together could change what either reads or writes."""
    disturbed = earlier.reads | (set(earlier.writes) - mergeable)
    return _uses(later, earlier) or not disturbed.isdisjoint(later.writes) or bool(earlier.shared_file(later))


def _writers(graph: Graph, order: GraphOrder) -> dict[str, list[str]]:
    """Return each channel's writers, in the order in which they are merged."""
    writers = defaultdict(list)
    for name in sorted(order.reachable, key=order.rank.__getitem__):
        for channel in graph.nodes[name].writes:
            writers[channel].append(name)
    return writers
