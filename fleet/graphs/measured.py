"""What a graph's last run took, as its journal has it."""

import contextlib
from collections import defaultdict
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fleet.graphs.order import START, GraphOrder
from fleet.graphs.spec import END, Graph
from fleet.store import keys, kinds
from fleet.store.journal import Journal
from fleet.store.runs import RunFolder
from fleet.store.steps import Step
from fleet.types.errors import FleetError


@dataclass(frozen=True, slots=True)
class RunTimings:
    """`critical_path` has each node's seconds over all its visits. Each fan-out has a parallel fraction."""

    run_id: str
    critical_path: Mapping[str, float]
    parallel_fractions: Mapping[str, float]


def last_run(state: Path, agent: str, graph: Graph) -> RunTimings | None:
    for folder in reversed(RunFolder.all(state)):
        # One damaged run must not hide the others.
        with contextlib.suppress(FleetError):
            journal = Journal.read(folder.journal) if agent in folder.header().files else Journal()
            if found := measure(folder.id, journal, agent, graph):
                return found
    return None


def measure(run_id: str, journal: Journal, agent: str, graph: Graph) -> RunTimings | None:
    """Of the last attempt. p is a fan-out's items' time, over that and the rest of the critical path."""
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
    path = critical_path(graph, seconds)
    fractions = {
        name: work / (work + sum(took for other, took in path.items() if other != name))
        for name, work in in_items.items()
        if work
    }
    return RunTimings(run_id, path, fractions)


def critical_path(graph: Graph, seconds: Mapping[str, float]) -> dict[str, float]:
    """The chain of nodes, each waiting for the one before, that took longest."""
    order = GraphOrder(graph)
    longest: dict[str, tuple[float, tuple[str, ...]]] = {START: (0, ())}
    for place in order.rank:
        total, path = longest[place]
        reached = (total + seconds[place], (*path, place)) if place in seconds else (total, path)
        for follower in order.followers[place]:
            longest[follower] = max(longest.get(follower, reached), reached)
    return {name: round(seconds[name], 3) for name in longest[END][1]}
