"""The order in a graph: its loops, who waits for whom, and who can run at the same time.

A loop counts as one node to all that is outside it. It is entered through its head, and left through its
latch, a place that each round ends at. So waiting never goes in a circle, and never depends on timing.
"""

import heapq
import itertools
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from functools import cached_property

from fleet.graphs.spec import END, FAIL, Graph

# No node can have these names.
START = "(start)"
LATCH = "(latch) "

Edges = Mapping[str, Sequence[str]]


class GraphOrder:
    """It covers the nodes that can be reached, and these places: START, END and each loop's latch.

    `loops` has each loop's nodes by its head, and `heads` the loops that a place is in, outermost first.
    `followers` has those who wait for a place. `rank` is an order of waiting, and else the declared one.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        edges = {name: [to for to in node.targets if to in graph.nodes] for name, node in graph.nodes.items()}
        self.reachable = _finishing_order(graph.start, edges)[::-1]
        self.successors = {name: tuple(edges[name]) for name in self.reachable}
        self.loops = dict(_loops(self.reachable, edges))
        self.heads: dict[str, tuple[str, ...]] = dict.fromkeys([START, *self.reachable, END], ())
        for head, members in self.loops.items():
            self.heads.update({name: (*self.heads[name], head) for name in members})
            self.heads[LATCH + head] = self.heads[head]
        self.back_edges = frozenset(
            (name, to) for name in self.reachable for to in edges[name] if to in self.heads[name]
        )
        self.followers = self._followers()
        self.rank = self._ranks()

    def place_of(self, source: str, target: str) -> str:
        """Where an edge leads: a back edge to the latch of its loop, and any other to its target."""
        return LATCH + target if (source, target) in self.back_edges else target

    def precedes(self, earlier: str, later: str) -> bool:
        return bool(self._above[later] >> self.rank[earlier] & 1)

    def ancestors(self, name: str) -> frozenset[str]:
        """The nodes that it waits for. In a loop, it also sees what all the earlier rounds wrote."""
        return frozenset(other for other in self.reachable if self.precedes(other, name))

    def can_run_together(self, first: str, second: str) -> bool:
        return frozenset((first, second)) in self.together

    @cached_property
    def together(self) -> frozenset[frozenset[str]]:
        """The pairs of nodes that can run at once, found by walking two branches on from each fork."""
        forks = [each for name in (START, *self.reachable) for each in self._choices(name)]
        seen = {pair for fork in forks for pair in itertools.permutations(fork, 2)}
        queue = list(seen)
        for mover, other in queue:
            if not self.precedes(other, mover):
                for moved in set().union(*self._choices(mover)) - {other}:
                    queue += [pair for pair in ((moved, other), (other, moved)) if pair not in seen]
                    seen.update(((moved, other), (other, moved)))
        return frozenset(
            frozenset((one, other))
            for one, other in seen
            if one in self.successors
            and other in self.successors
            and not (self.precedes(one, other) or self.precedes(other, one))
        )

    def _choices(self, place: str) -> list[set[str]]:
        if place == START:
            return [set(self._graph.start)]
        if place.startswith(LATCH):
            return [{place.removeprefix(LATCH)}]
        rules = self._graph.nodes[place].next
        return [{self.place_of(place, to) for to in rule.to} - {END, FAIL} for rule in rules]

    def _followers(self) -> dict[str, list[str]]:
        followers: dict[str, dict[str, None]] = {place: {} for place in self.heads}
        edges = [(START, name) for name in self._graph.start]
        edges += [(name, self.place_of(name, to)) for name in self.reachable for to in self.successors[name]]
        for source, target in edges:
            left = [LATCH + head for head in self.heads[source] if head not in self.heads[target]]
            entered = [head for head in self.heads[target] if head not in self.heads[source]]
            followers[next(iter(left), source)][next(iter(entered), target)] = None
        return {place: list(after) or [END] * (place != END) for place, after in followers.items()}

    def _ranks(self) -> dict[str, int]:
        declared = {name: number for number, name in enumerate(self._graph.nodes)}
        missing = dict.fromkeys(self.followers, 0)
        for follower in itertools.chain(*self.followers.values()):
            missing[follower] += 1
        rank: dict[str, int] = {}
        ready = [(-1, START)]
        while ready:
            place = heapq.heappop(ready)[1]
            rank[place] = len(rank)
            for follower in self.followers[place]:
                missing[follower] -= 1
                if not missing[follower]:
                    heapq.heappush(ready, (declared.get(follower, -1), follower))
        return rank

    @cached_property
    def _above(self) -> dict[str, int]:
        """All that each place waits for, as one bit for each rank."""
        above = dict.fromkeys(self.rank, 0)
        for place, rank in self.rank.items():
            for follower in self.followers[place]:
                above[follower] |= above[place] | 1 << rank
        return above


def _finishing_order(starts: Iterable[str], edges: Edges, seen: set[str] | None = None) -> list[str]:
    """A depth-first walk, without recursion since a chain can be long. It adds to `seen`."""
    seen = set() if seen is None else seen
    finished, path = [], [(START, iter(starts))]
    while path:
        if (name := next((each for each in path[-1][1] if each not in seen), None)) is None:
            finished.append(path.pop()[0])
        else:
            seen.add(name)
            path.append((name, iter(edges[name])))
    return finished[:-1]


def _loops(names: Sequence[str], edges: Edges) -> Iterator[tuple[str, frozenset[str]]]:
    """Each loop's head and nodes, outer loops first. `names` are in reverse finishing order."""
    position = {name: number for number, name in enumerate(names)}
    regions: list[Collection[str]] = [names]
    for region in regions:
        sources: dict[str, list[str]] = {name: [] for name in sorted(region, key=position.__getitem__)}
        for name in sources:
            for target in edges[name]:
                if target in sources:
                    sources[target].append(name)
        seen: set[str] = set()
        for head in sources:
            members = _finishing_order([head], sources, seen)
            if len(members) > 1 or (members and head in sources[head]):
                yield head, frozenset(members)
                regions.append(members[:-1])
