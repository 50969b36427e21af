"""The figures of `fleet plan`: what can be said of a graph without running it, and what its last run took."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from pathlib import Path

from fleet.graphs.fake_edges import edges_of, fake_edges, without_fake_edges
from fleet.graphs.order import START, GraphOrder
from fleet.graphs.rules import refusals, speedup, speedup_shortfall
from fleet.graphs.scale import current_cap
from fleet.graphs.spec import END, Graph, GraphNode
from fleet.store import keys, kinds
from fleet.store.journal import Journal
from fleet.store.runs import RunFolder
from fleet.store.steps import Step
from fleet.types.agent import Agent
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.rule_table import Fact

# The version of the JSON that `fleet plan --json` prints.
VERSION = 1


@dataclass(frozen=True, slots=True)
class RunTimings:
    """What one run of a graph took.

    `critical_path` has the nodes of the slowest chain, each with its seconds over all its visits.
    `parallel_fractions` has, for each fan-out, the share of the work that its items were.
    """

    run_id: str
    critical_path: Mapping[str, float]
    parallel_fractions: Mapping[str, float]


def analyze(agent: Agent, graph: Graph, home: HomeConfig, measured: RunTimings | None) -> Json:
    """Return the JSON of `fleet plan`."""
    order, edges, fakes = GraphOrder(graph), edges_of(graph), fake_edges(graph, home)
    nodes = [graph.nodes[name] for name in order.rank if name in graph.nodes]
    fan_outs = [_describe_fan_out(node, agent, home, measured) for node in nodes if node.each]
    return {
        "version": VERSION,
        "agent": agent.name,
        "rule_table": {"hash": home.rules.hash, "file": home.rules.file},
        "start": list(graph.start),
        "nodes": [_describe_node(node, order) for node in nodes],
        "stages": _stages(without_fake_edges(graph, home)),
        "edges": len(edges),
        "fake_edges": [{"from": each.source, "to": each.target, "cut": each.cut} for each in fakes],
        "independent_fraction": len(fakes) / len(edges) if edges else None,
        "fan_outs": fan_outs,
        "last_run": asdict(measured) if measured else None,
        "warnings": [*map(str, refusals(graph, agent, home)), *_speedup_warnings(fan_outs, home)],
        # A graph for a small model exists because the loop cannot do the job.
        "advice": [] if graph is agent.small_graph else _advice(graph, order, len(edges), len(fakes), home),
    }


def _describe_node(node: GraphNode, order: GraphOrder) -> Json:
    return {
        "name": node.name,
        "kind": node.action.yaml_key,
        "subject": node.action.subject,
        "each": node.each,
        "reads": sorted(node.reads),
        "writes": list(node.writes),
        "next": [
            {"to": to, "when": rule.when and rule.when.text, "back": (node.name, to) in order.back_edges}
            for rule in node.next
            for to in rule.to
        ],
    }


def _stages(graph: Graph) -> list[list[str]]:
    """Group the nodes by the length of the longest chain that each waits for."""
    order = GraphOrder(graph)
    depth = dict.fromkeys(order.rank, 0)
    stages: dict[int, list[str]] = {}
    for place in order.rank:
        if place in graph.nodes:
            stages.setdefault(depth[place], []).append(place)
        for follower in order.followers[place]:
            depth[follower] = max(depth[follower], depth[place] + (place in graph.nodes))
    return [stages[number] for number in sorted(stages)]


def _describe_fan_out(node: GraphNode, agent: Agent, home: HomeConfig, measured: RunTimings | None) -> Json:
    width = node.width or home.concurrency
    found = measured.parallel_fractions.get(node.name) if measured else None
    fraction = found if node.parallel_fraction is None else node.parallel_fraction
    return {
        "node": node.name,
        "width": width,
        "parallel_fraction": node.parallel_fraction,
        "measured_fraction": found,
        "ceiling": None if fraction is None else round(speedup(fraction, width), 2),
        "cap": current_cap(home, agent.name, node.name) if node.action.is_capped(node) else None,
    }


def _speedup_warnings(fan_outs: list[Json], home: HomeConfig) -> list[str]:
    """Warn of fan-outs that measured too slow. That is no error: the next run may have more items."""
    row = home.rules[Fact.LOW_SPEEDUP]
    return [
        row.message(f'as measured, "{each["node"]}" {finding}')
        for each in fan_outs
        if each["measured_fraction"] is not None
        and (finding := speedup_shortfall(each["measured_fraction"], each["width"], row.threshold))
    ]


def _advice(graph: Graph, order: GraphOrder, edges: int, fake: int, home: HomeConfig) -> list[str]:
    """Advise a single agent if nearly all edges are real, and the graph never fans out or forks."""
    row = home.rules[Fact.ALL_REAL]
    at_once = order.together or any(node.each for node in graph.nodes.values())
    if not edges or at_once or (edges - fake) / edges < row.threshold:
        return []
    return [row.message(f"{edges - fake} of {edges} edges are real, and no two nodes run at once")]


def last_run(state: Path, agent: str, graph: Graph) -> RunTimings | None:
    """Return the timings of the newest run in which this agent's graph ran, if any."""
    for folder in reversed(RunFolder.all(state)):
        # One damaged run must not hide the others.
        with contextlib.suppress(FleetError):
            journal = Journal.read(folder.journal) if agent in folder.header().files else Journal()
            if found := measure(folder.id, journal, agent, graph):
                return found
    return None


def measure(run_id: str, journal: Journal, agent: str, graph: Graph) -> RunTimings | None:
    """Return the timings of a graph's last attempt in a journal.

    A fan-out's parallel fraction is its items' time, divided by that plus the rest of the critical path.
    """
    entries = [each for each in Step(journal).records(kinds.NODE, kinds.ITEM) if each.value.graph == agent]
    visits = [each for each in entries if each.kind is kinds.NODE and each.value.node in graph.nodes]
    if not visits:
        return None
    last = {each.key: each for each in visits if keys.parent(each.key) == keys.parent(visits[-1].key)}
    seconds: dict[str, float] = defaultdict(float)
    in_items: dict[str, float] = defaultdict(float)
    for each in last.values():
        seconds[each.value.node] += each.seconds
    for each in entries:
        if each.kind is kinds.ITEM and keys.parent(each.key) in last and graph.nodes[each.value.node].each:
            in_items[each.value.node] += each.seconds
    path = _critical_path(graph, seconds)
    fractions = {
        name: work / (work + sum(took for other, took in path.items() if other != name))
        for name, work in in_items.items()
        if work
    }
    return RunTimings(run_id, path, fractions)


def _critical_path(graph: Graph, seconds: Mapping[str, float]) -> dict[str, float]:
    """Return the slowest chain of nodes in which each waits for the one before."""
    order = GraphOrder(graph)
    longest: dict[str, tuple[float, tuple[str, ...]]] = {START: (0, ())}
    for place in order.rank:
        total, path = longest[place]
        reached = (total + seconds[place], (*path, place)) if place in seconds else (total, path)
        for follower in order.followers[place]:
            longest[follower] = max(longest.get(follower, reached), reached)
    return {name: round(seconds[name], 3) for name in longest[END][1]}
