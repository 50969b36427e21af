"""The graphs that a run walked, and how often it visited each node."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path

from fleet.config import read_home
from fleet.graphs.fake_edges import without_fake_edges
from fleet.graphs.spec import Graph
from fleet.parsing.fingerprint import folder_hashes
from fleet.runtime.timeline import Timeline
from fleet.store.journal import Journal
from fleet.store.runs import Header

GRAPH_FILE = "graph.yaml"
SMALL_GRAPH_FILE = "graph.small.yaml"


@dataclass(slots=True)
class Visits:
    """A node's finished visits, over the whole run."""

    count: int = 0
    failed: int = 0
    items: int = 0
    seconds: float = 0.0


@dataclass(frozen=True, slots=True)
class Walked:
    """A run does not keep a graph's edges, so `graph` is None once its folder no longer has them."""

    agent: str
    graph: Graph | None
    visits: Mapping[str, Visits]


def graphs_walked(
    journal: Journal, timeline: Timeline, header: Header, home: Path, env: Mapping[str, str]
) -> Iterator[Walked]:
    begun = (track.outcome.part.agent or "" for track in timeline.tracks if track.attempts)
    visits: dict[str, dict[str, Visits]] = {
        agent: {} for agent in begun if GRAPH_FILE in header.files.get(agent, ())
    }
    for entry in journal:
        if entry.kind in ("node", "item"):
            node = visits.setdefault(entry.value["graph"], {}).setdefault(entry.value["node"], Visits())
            if entry.kind == "item":
                node.items += 1
            else:
                node.count += 1
                node.failed += entry.value["halt"] is not None
                node.seconds += entry.seconds
    if not visits:
        return
    today = read_home(home, env).home
    for name, nodes in visits.items():
        agent, then = today.agents.get(name), header.files.get(name, {})
        graph = (agent.graph or agent.small_graph) if agent else None
        file = SMALL_GRAPH_FILE if agent and agent.small_graph else GRAPH_FILE
        if agent and graph and folder_hashes(agent.folder).get(file) == then.get(file):
            yield Walked(name, without_fake_edges(graph, today), nodes)
        else:
            yield Walked(name, None, nodes)
