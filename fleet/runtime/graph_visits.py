"""The graphs that a run executed, and how often it visited each node."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from fleet.config import read_home
from fleet.graphs.fake_edges import without_fake_edges
from fleet.graphs.spec import Graph
from fleet.parsing.fingerprint import folder_hashes
from fleet.runtime.timeline import Timeline
from fleet.store import kinds
from fleet.store.journal import Journal
from fleet.store.runs import RunHeader
from fleet.store.steps import Step

GRAPH_FILE = "graph.yaml"
SMALL_GRAPH_FILE = "graph.small.yaml"


@dataclass(slots=True)
class NodeVisits:
    """The totals of one node's finished visits, over the whole run."""

    count: int = 0
    failed: int = 0
    items: int = 0
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class GraphVisits:
    """One graph's visits, by node.

    A run does not store a graph's edges, so `graph` is None if the graph's file has changed since.
    """

    agent: str
    graph: Graph | None
    visits: Mapping[str, NodeVisits]


def graph_visits(
    journal: Journal, timeline: Timeline, header: RunHeader, home: Path, env: Mapping[str, str]
) -> Iterator[GraphVisits]:
    """Yield the visits of each graph that the run began."""
    begun = (track.outcome.part.agent or "" for track in timeline.tracks if track.attempts)
    visits: dict[str, dict[str, NodeVisits]] = {
        agent: {} for agent in begun if GRAPH_FILE in header.files.get(agent, ())
    }
    for record in Step(journal).records(kinds.NODE, kinds.ITEM):
        node = visits.setdefault(record.value.graph, {}).setdefault(record.value.node, NodeVisits())
        if record.kind is kinds.ITEM:
            node.items += 1
        else:
            node.count += 1
            node.failed += record.value.halt is not None
            node.seconds += record.seconds
    if not visits:
        return
    current_home = read_home(home, env).home
    for name, nodes in visits.items():
        agent, hashes = current_home.agents.get(name), header.files.get(name, {})
        graph = (agent.graph or agent.small_graph) if agent else None
        file = SMALL_GRAPH_FILE if agent and agent.small_graph else GRAPH_FILE
        if agent and graph and folder_hashes(agent.folder).get(file) == hashes.get(file):
            yield GraphVisits(name, without_fake_edges(graph, current_home), nodes)
        else:
            yield GraphVisits(name, None, nodes)
