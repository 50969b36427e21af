"""Fake edges: finding them, and cutting those that are certainly safe to cut."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace

from fleet.gate.copies import needs_copy
from fleet.graphs.order import START, GraphOrder
from fleet.graphs.rules.facts import shared_path
from fleet.graphs.spec import (
    END,
    FAIL,
    AgentCall,
    EdgeRule,
    FunctionCall,
    Graph,
    GraphNode,
    PromptCall,
    RunChecks,
    RunCommand,
    Template,
    find_all,
)
from fleet.types.home import HomeConfig

Edge = tuple[str, str]


@dataclass(frozen=True, slots=True)
class FakeEdge:
    source: str
    target: str
    cut: bool


def fake_edges(graph: Graph, home: HomeConfig) -> list[FakeEdge]:
    order, after = GraphOrder(graph), GraphOrder(without_fake_edges(graph, home))
    return [
        FakeEdge(source, target, cut=order.precedes(source, target) and not after.precedes(source, target))
        for source, target in edges_of(graph)
        if _is_fixed(graph.nodes[source])
        and (source, target) not in order.back_edges
        and not _uses(graph.nodes[target], graph.nodes[source])
        and not _tests_its_work(graph.nodes[target], graph.nodes[source], home)
    ]


def edges_of(graph: Graph) -> list[Edge]:
    """The edges between nodes that can be reached, in declared order."""
    successors = GraphOrder(graph).successors
    return [(name, target) for name in graph.nodes for target in successors.get(name, ())]


def without_fake_edges(graph: Graph, home: HomeConfig) -> Graph:
    """The graph as it runs. Every node sees the same values in it, and the last state is the same."""
    movable = {name for name, node in graph.nodes.items() if _is_fixed(node) and _only_reads(node, home)}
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
    """Move each node up past those that it does not need. They then lead to whatever came after it."""
    ways = {name: [dict.fromkeys(rule.to) for rule in graph.nodes[name].next] for name in order.reachable}
    ways[START] = [dict.fromkeys(graph.start)]
    sources: dict[str, dict[str, None]] = defaultdict(dict)
    for source, rules in ways.items():
        for target in (target for rule in rules for target in rule):
            sources[target][source] = None

    def lead(source: str, rule: dict[str, None], target: str) -> None:
        rule[target] = sources[target][source] = None

    ranked = sorted(movable, key=order.rank.__getitem__)
    for place, name in enumerate(ranked):
        # Latest first, since each cut gives the node sources that are earlier still.
        for source in reversed(ranked[:place]):
            if source not in sources[name] or _must_follow(graph.nodes[name], graph.nodes[source], mergeable):
                continue
            del ways[source][0][name], sources[name][source]
            for target in ways[name][0]:
                lead(source, ways[source][0], target)
            for above in sources[source]:
                for rule in ways[above]:
                    if source in rule:
                        lead(above, rule, name)
    nodes = {name: _led(node, ways[name]) if name in ways else node for name, node in graph.nodes.items()}
    return replace(graph, start=tuple(ways[START][0]), nodes=nodes)


def _led(node: GraphNode, ways: Sequence[Iterable[str]]) -> GraphNode:
    rules = zip(node.next, ways, strict=True)
    return replace(node, next=tuple(EdgeRule(rule.when, tuple(to) or (END,)) for rule, to in rules))


def _is_fixed(node: GraphNode) -> bool:
    return len(node.next) == 1 and node.next[0].when is None and FAIL not in node.next[0].to


def _only_reads(node: GraphNode, home: HomeConfig) -> bool:
    if isinstance(node.action, AgentCall):
        team = home.team(node.action.agent)
        parks = any(tool.parks_work for member in team for tool in member.built_in_tools.values())
        return (
            not parks
            and not any(member.remote for member in team)
            and all(
                member.effect_of(tool) == "read" and grant.mode == "allow"
                for member in team
                for tool, grant in member.grants.items()
            )
        )
    return isinstance(node.action, PromptCall)


def _uses(later: GraphNode, earlier: GraphNode) -> bool:
    templates = list(find_all(later, Template))
    reads = later.reads.union(*(each.reads for each in templates))
    named = set(later.after).union(*(each.visits | each.transcripts for each in templates))
    if isinstance(later.action, FunctionCall) and later.action.reads & {"visits", "transcripts"}:
        return True
    return not reads.isdisjoint(earlier.writes) or not named.isdisjoint({earlier.name, "*"})


def _tests_its_work(later: GraphNode, earlier: GraphNode, home: HomeConfig) -> bool:
    """A check reads the evidence of all before it, and a command the files that an agent changed."""
    wrote_files = isinstance(earlier.action, AgentCall) and needs_copy(
        home.agents[earlier.action.agent], home
    )
    return isinstance(later.action, RunChecks) or (wrote_files and isinstance(later.action, RunCommand))


def _must_follow(later: GraphNode, earlier: GraphNode, mergeable: set[str]) -> bool:
    disturbed = earlier.reads | (set(earlier.writes) - mergeable)
    return (
        _uses(later, earlier) or not disturbed.isdisjoint(later.writes) or bool(shared_path(earlier, later))
    )


def _writers(graph: Graph, order: GraphOrder) -> dict[str, list[str]]:
    """Each channel's writers, in the order in which they are merged."""
    writers = defaultdict(list)
    for name in sorted(order.reachable, key=order.rank.__getitem__):
        for channel in graph.nodes[name].writes:
            writers[channel].append(name)
    return writers
