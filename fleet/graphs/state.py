"""All that a graph's visits wrote, and the part of it that one visit may see."""

from collections import defaultdict, deque
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fleet.graphs.channels import merged
from fleet.graphs.order import GraphOrder
from fleet.graphs.schedule import ScheduledVisit
from fleet.graphs.spec import Graph
from fleet.graphs.trail import NO_EVIDENCE, merge_evidence, transcript
from fleet.store.steps import Step
from fleet.types.work import Evidence, Task

# Merges are kept to build on, one for each branch that is likely to be reading the channel.
KEPT_MERGES = 16


@dataclass(frozen=True, slots=True)
class FinishedVisit:
    turn: ScheduledVisit
    writes: Mapping[str, Any]
    evidence: Evidence = NO_EVIDENCE
    step: Step | None = None


class WriteHistory:
    """A set of visits is an int, with a bit for each serial."""

    def __init__(self, graph: Graph, task: Task) -> None:
        self.graph, self.order, self.task = graph, GraphOrder(graph), task
        self.all = 0
        self.by_node: defaultdict[str, int] = defaultdict(int)
        self._by_channel: defaultdict[str, int] = defaultdict(int)
        self._written: dict[int, FinishedVisit] = {}
        self._merges: defaultdict[str, deque[tuple[int, tuple[int, ...], Any]]] = defaultdict(
            lambda: deque(maxlen=KEPT_MERGES)
        )

    def add(self, written: FinishedVisit) -> None:
        bit = 1 << written.turn.serial
        self._written[written.turn.serial] = written
        self.all |= bit
        self.by_node[written.turn.node] |= bit
        for name in written.writes:
            self._by_channel[name] |= bit

    def in_order(self, visits: int) -> list[FinishedVisit]:
        found = []
        while visits:
            serial = visits.bit_length() - 1
            found.append(self._written[serial])
            visits ^= 1 << serial
        return sorted(found, key=lambda each: each.turn.stamp)

    def writes_to(self, name: str, sees: int) -> list[Any]:
        return [each.writes[name] for each in self.in_order(sees & self._by_channel[name])]

    def value(self, name: str, sees: int) -> Any:
        channel, visits = self.graph.channels[name], sees & self._by_channel[name]
        for done, stamp, held in self._merges[name]:
            if done == visits:
                return held
            if done & visits == done and (rest := self.in_order(visits ^ done))[0].turn.stamp > stamp:
                break
        else:
            held, rest = None, self.in_order(visits)
        held = merged(channel, held, [(each.turn.node, each.writes[name]) for each in rest])
        if rest:
            self._merges[name].appendleft((visits, rest[-1].turn.stamp, held))
        return held


class GraphState(Mapping[str, Any]):
    """The channels and `task`, `visits` and `transcripts`, as some visits left them."""

    def __init__(self, writings: WriteHistory, sees: int) -> None:
        self._writings, self._sees = writings, sees
        self.graph, self.order, self.task = writings.graph, writings.order, writings.task

    def __getitem__(self, name: str) -> Any:
        match name:
            case "task":
                return self.task.text
            case "visits":
                return _ByNode(self, "visits")
            case "transcripts":
                return _ByNode(self, "transcripts")
        return self._writings.value(name, self._sees)

    def __iter__(self) -> Iterator[str]:
        return iter(("task", "visits", "transcripts", *self.graph.channels))

    def __len__(self) -> int:
        return len(self.graph.channels) + 3

    @cached_property
    def evidence(self) -> Evidence:
        return merge_evidence(each.evidence for each in self._writings.in_order(self._sees))

    def writes_to(self, channel: str) -> list[Any]:
        """Each value as it was written, before any merge."""
        return self._writings.writes_to(channel, self._sees)

    def visits(self, node: str) -> int:
        return (self._sees & self._writings.by_node[node]).bit_count()

    def transcripts(self, node: str) -> str:
        visits = self._writings.in_order(self._sees & self._writings.by_node[node])
        return "\n".join(transcript(each.step) for each in visits if each.step)


class _ByNode(Mapping[str, Any]):
    """Worked out for a node only when asked, since a graph can have very many."""

    def __init__(self, state: GraphState, name: str) -> None:
        self._nodes, self._find = state.graph.nodes, getattr(state, name)

    def __getitem__(self, node: str) -> Any:
        return self._find(self._nodes[node].name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def __deepcopy__(self, _: object) -> "_ByNode":
        return self
