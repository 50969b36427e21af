"""All that can be said of a graph without running it, as `fleet plan` gives it."""

from dataclasses import asdict

from fleet.graphs.fake_edges import edges_of, fake_edges, without_fake_edges
from fleet.graphs.measured import RunTimings
from fleet.graphs.order import GraphOrder
from fleet.graphs.rules import refusals
from fleet.graphs.rules.facts import shortfall
from fleet.graphs.scale import is_capped, remembered_cap
from fleet.graphs.spec import (
    AgentCall,
    Approve,
    FunctionCall,
    Graph,
    GraphNode,
    PromptCall,
    RunChecks,
    RunCommand,
    ToolUse,
)
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.rule_table import Fact, speedup

VERSION = 1


def analyze(agent: Agent, graph: Graph, home: HomeConfig, measured: RunTimings | None) -> Json:
    order, edges, fakes = GraphOrder(graph), edges_of(graph), fake_edges(graph, home)
    nodes = [graph.nodes[name] for name in order.rank if name in graph.nodes]
    fan_outs = [_fan_out(node, agent, home, measured) for node in nodes if node.each]
    return {
        "version": VERSION,
        "agent": agent.name,
        "rule_table": {"hash": home.rules.hash, "file": home.rules.file},
        "start": list(graph.start),
        "nodes": [_node(node, order) for node in nodes],
        "stages": _stages(without_fake_edges(graph, home)),
        "edges": len(edges),
        "fake_edges": [{"from": each.source, "to": each.target, "cut": each.cut} for each in fakes],
        "independent_fraction": len(fakes) / len(edges) if edges else None,
        "fan_outs": fan_outs,
        "last_run": asdict(measured) if measured else None,
        "warnings": [*map(str, refusals(graph, agent, home)), *_unpaid(fan_outs, home)],
        "advice": _advice(graph, order, len(edges), len(fakes), home),
    }


def _node(node: GraphNode, order: GraphOrder) -> Json:
    kind, subject = _kind(node)
    return {
        "name": node.name,
        "kind": kind,
        "subject": subject,
        "each": node.each,
        "reads": sorted(node.reads),
        "writes": list(node.writes),
        "next": [
            {"to": to, "when": rule.when and rule.when.text, "back": (node.name, to) in order.back_edges}
            for rule in node.next
            for to in rule.to
        ],
    }


def _kind(node: GraphNode) -> tuple[str, str | None]:
    match node.action:
        case AgentCall(agent=name):
            return "agent", name
        case PromptCall(model=model):
            return "prompt", str(model) if model else None
        case ToolUse(tool=name):
            return "tool", name
        case RunCommand(command=command):
            return "run", command.text
        case FunctionCall(function=function):
            return "function", function.name
        case RunChecks():
            return "check", None
        case Approve():
            return "approve", None
    return type(node.action).__name__.lower(), None


def _stages(graph: Graph) -> list[list[str]]:
    """The nodes, by the length of the longest chain that each waits for."""
    order = GraphOrder(graph)
    depth = dict.fromkeys(order.rank, 0)
    stages: dict[int, list[str]] = {}
    for place in order.rank:
        if place in graph.nodes:
            stages.setdefault(depth[place], []).append(place)
        for follower in order.followers[place]:
            depth[follower] = max(depth[follower], depth[place] + (place in graph.nodes))
    return [stages[number] for number in sorted(stages)]


def _fan_out(node: GraphNode, agent: Agent, home: HomeConfig, measured: RunTimings | None) -> Json:
    width = node.width or home.concurrency
    found = measured.parallel_fractions.get(node.name) if measured else None
    fraction = found if node.parallel_fraction is None else node.parallel_fraction
    return {
        "node": node.name,
        "width": width,
        "parallel_fraction": node.parallel_fraction,
        "measured_fraction": found,
        "ceiling": None if fraction is None else round(speedup(fraction, width), 2),
        "cap": remembered_cap(home, agent.name, node.name) if is_capped(node) else None,
    }


def _unpaid(fan_outs: list[Json], home: HomeConfig) -> list[str]:
    """A measured p only warns, since the next run may have more items."""
    row = home.rules[Fact.LOW_SPEEDUP]
    return [
        row.says(f'as measured, "{each["node"]}" {finding}')
        for each in fan_outs
        if each["measured_fraction"] is not None
        and (finding := shortfall(each["measured_fraction"], each["width"], row.threshold))
    ]


def _advice(graph: Graph, order: GraphOrder, edges: int, fake: int, home: HomeConfig) -> list[str]:
    """A graph that fans out or forks does things at once, however real its edges are."""
    row = home.rules[Fact.ALL_REAL]
    at_once = order.together or any(node.each for node in graph.nodes.values())
    if not edges or at_once or (edges - fake) / edges < row.threshold:
        return []
    return [row.says(f"{edges - fake} of {edges} edges are real, and no two nodes run at once")]
