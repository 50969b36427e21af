"""A graph's state: what its visits wrote to the channels, and the part of that which one visit may see.

A set of visits is an int with one bit for each visit's serial number.
"""

import json
from collections import defaultdict, deque
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from fleet.graphs.order import GraphOrder
from fleet.graphs.schedule import ScheduledVisit
from fleet.graphs.spec import Channel, Graph, GraphNode
from fleet.graphs.templates import as_list, item_key
from fleet.prompts import excerpt
from fleet.store import kinds
from fleet.store.steps import Step
from fleet.types.errors import Reason, Stop
from fleet.types.work import Evidence, Task, merge_evidence

NO_EVIDENCE = Evidence()
# Merged values cached for each channel: about one for each branch that is likely to be reading it.
CACHED_MERGES = 16


@dataclass(frozen=True, slots=True)
class FinishedVisit:
    """A visit that has ended, with what it wrote by channel."""

    scheduled: ScheduledVisit
    writes: Mapping[str, Any]
    evidence: Evidence = NO_EVIDENCE
    step: Step | None = None


class WriteHistory:
    """All the finished visits of one run of a graph. It works out a channel's value for any set of them."""

    def __init__(self, graph: Graph, task: Task) -> None:
        self.graph, self.order, self.task = graph, GraphOrder(graph), task
        self.all = 0
        self.by_node: defaultdict[str, int] = defaultdict(int)
        self._by_channel: defaultdict[str, int] = defaultdict(int)
        self._by_serial: dict[int, FinishedVisit] = {}
        self._cache: defaultdict[str, deque[tuple[int, tuple[int, ...], Any]]] = defaultdict(
            lambda: deque(maxlen=CACHED_MERGES)
        )

    def add(self, visit: FinishedVisit) -> None:
        bit = 1 << visit.scheduled.serial
        self._by_serial[visit.scheduled.serial] = visit
        self.all |= bit
        self.by_node[visit.scheduled.node] |= bit
        for name in visit.writes:
            self._by_channel[name] |= bit

    def in_order(self, visits: int) -> list[FinishedVisit]:
        """Return a set of visits in the order in which their writes are merged."""
        found = []
        while visits:
            serial = visits.bit_length() - 1
            found.append(self._by_serial[serial])
            visits ^= 1 << serial
        return sorted(found, key=lambda each: each.scheduled.sort_key)

    def writes_to(self, name: str, sees: int) -> list[Any]:
        """Return each value that the visits in `sees` wrote to a channel, before any merge."""
        return [each.writes[name] for each in self.in_order(sees & self._by_channel[name])]

    def value(self, name: str, sees: int) -> Any:
        """Return a channel's value after the visits in `sees`, building on a cached merge if one fits."""
        channel, visits = self.graph.channels[name], sees & self._by_channel[name]
        for done, last, held in self._cache[name]:
            if done == visits:
                return held
            if done & visits == done and (rest := self.in_order(visits ^ done))[0].scheduled.sort_key > last:
                break
        else:
            held, rest = None, self.in_order(visits)
        held = _merge(channel, held, [(each.scheduled.node, each.writes[name]) for each in rest])
        if rest:
            self._cache[name].appendleft((visits, rest[-1].scheduled.sort_key, held))
        return held


class GraphState(Mapping[str, Any]):
    """The channels, `task`, `visits` and `transcripts`, as the set of visits `sees` left them."""

    def __init__(self, history: WriteHistory, sees: int) -> None:
        self._history, self._sees = history, sees
        self.graph, self.order, self.task = history.graph, history.order, history.task

    def __getitem__(self, name: str) -> Any:
        match name:
            case "task":
                return self.task.text
            case "visits":
                return _ByNode(self.graph, self.visits)
            case "transcripts":
                return _ByNode(self.graph, self.transcripts)
        return self._history.value(name, self._sees)

    def __iter__(self) -> Iterator[str]:
        return iter(("task", "visits", "transcripts", *self.graph.channels))

    def __len__(self) -> int:
        return len(self.graph.channels) + 3

    @cached_property
    def evidence(self) -> Evidence:
        return merge_evidence(each.evidence for each in self._history.in_order(self._sees))

    def writes_to(self, channel: str) -> list[Any]:
        """Return each value as it was written, before any merge."""
        return self._history.writes_to(channel, self._sees)

    def visits(self, node: str) -> int:
        """Return how often a node has run."""
        return (self._sees & self._history.by_node[node]).bit_count()

    def transcripts(self, node: str) -> str:
        """Return the model's replies and the tool calls of all a node's visits, as text."""
        visits = self._history.in_order(self._sees & self._history.by_node[node])
        return "\n".join(_transcript(each.step) for each in visits if each.step)


class _ByNode(Mapping[str, Any]):
    """A mapping from node names whose values are worked out on demand, since a graph can have very many."""

    def __init__(self, graph: Graph, find: Callable[[str], Any]) -> None:
        self._nodes, self._find = graph.nodes, find

    def __getitem__(self, node: str) -> Any:
        return self._find(self._nodes[node].name)

    def __iter__(self) -> Iterator[str]:
        return iter(self._nodes)

    def __len__(self) -> int:
        return len(self._nodes)

    def __deepcopy__(self, _: object) -> "_ByNode":
        return self


def writes_of(node: GraphNode, value: Any, channels: Mapping[str, Channel]) -> dict[str, Any]:
    """Return a node's value by channel. A mapping keyed by its channels is split, and None writes nothing."""
    if value is None or not node.writes:
        return {}
    by_channel = isinstance(value, dict) and value.keys() <= set(node.writes)
    if len(node.writes) == 1 and not (by_channel and value):
        value = {node.writes[0]: value}
    elif not by_channel:
        raise _wrong_value(value, f"a mapping with no keys but {', '.join(node.writes)}")
    writes = {name: each for name, each in value.items() if each is not None}
    for name, each in writes.items():
        _require_mergeable(name, channels[name], each)
    return writes


def combine_items(
    node: GraphNode, writes: Sequence[Mapping[str, Any]], channels: Mapping[str, Channel]
) -> dict[str, Any]:
    """Combine the writes of an `each` node's items into one write to each channel."""
    combined: dict[str, Any] = {}
    for name in node.writes:
        found = [each[name] for each in writes if name in each]
        if channels[name].is_list:
            found = [item for value in found for item in as_list(value)]
        combined[name] = sum(found) if channels[name].merge == "sum" else found
    return combined


def _merge(channel: Channel, held: Any, writes: Sequence[tuple[str, Any]]) -> Any:
    """Return a channel's value after these (writer, value) pairs. `held` is not changed."""
    values = [value for _, value in writes]
    match channel.merge:
        case "replace":
            return values[-1] if values else held
        case "sum":
            return sum(values, held or 0)
        case "by_writer":
            return {**(held or {}), **dict(writes)}
    items = [*(held or ()), *(item for value in values for item in as_list(value))]
    if channel.merge == "append":
        return items
    first: dict[str, Any] = {}
    for item in items:
        first.setdefault(item_key(item, channel.key), item)
    return list(first.values())


def _require_mergeable(name: str, channel: Channel, value: Any) -> None:
    if channel.merge == "sum" and not isinstance(value, int | float):
        raise _wrong_value(value, f'a number, since "{name}" is a sum')
    for item in as_list(value) if channel.key else ():
        if not isinstance(item, dict) or channel.key not in item:
            raise _wrong_value(item, f'a mapping with "{channel.key}", the key of "{name}"')


def _wrong_value(value: Any, wanted: str) -> Stop:
    return Stop(Reason.AGENT_ERROR, f"It gave {excerpt(json.dumps(value), 200)}, and must give {wanted}.")


def _transcript(step: Step) -> str:
    lines = []
    for entry in step.entries():
        if model_call := kinds.MODEL.read(entry):
            lines.append(model_call.reply.text)
        elif call := kinds.TOOL.read(entry) or kinds.OUTSIDE.read(entry):
            lines.append(f"{call.tool} {json.dumps(call.arguments)} -> {call.outcome.content}")
    return "\n".join(filter(None, lines))
