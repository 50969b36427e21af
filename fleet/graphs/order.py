"""The ordering of a graph's nodes: its loops, who waits for whom, and who can run at the same time.

A loop counts as a single node to everything outside it. It is entered through its *head* node, and left
through its *latch*, a virtual node at which each round ends. So waiting is never circular, and never depends
on timing. A *place* is a node, a latch, START or END.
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
    """The ordering of the nodes that can be reached from a graph's start.

    `loops` has each loop's nodes by its head, and `heads` the loops that a place is in, outermost first.
    `followers` has the places that wait for a place. `rank` is a topological order of the places, with ties
    broken by the order of declaration.
    """

    def __init__(self, graph: Graph) -> None:
        self._graph = graph
        edges = {name: [to for to in node.targets if to in graph.nodes] for name, node in graph.nodes.items()}
        self.reachable = _postorder(graph.start, edges)[::-1]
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
        """Return the place that an edge leads to: the latch of its loop for a back edge, else its target."""
        return LATCH + target if (source, target) in self.back_edges else target

    def precedes(self, earlier: str, later: str) -> bool:
        """Whether `later` waits for `earlier`, directly or not."""
        return bool(self._ancestor_bits[later] >> self.rank[earlier] & 1)

    def ancestors(self, name: str) -> frozenset[str]:
        """Return the nodes that one waits for. In a loop, it also sees what all earlier rounds wrote."""
        return frozenset(other for other in self.reachable if self.precedes(other, name))

    def can_run_together(self, first: str, second: str) -> bool:
        return frozenset((first, second)) in self.together

    @cached_property
    def together(self) -> frozenset[frozenset[str]]:
        """The pairs of nodes that can run at once, found by advancing two branches from each fork."""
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
        """Return the sets of places that a place can start together, one for each of its edge rules."""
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
    def _ancestor_bits(self) -> dict[str, int]:
        """The places that each place waits for, as a bit set indexed by rank."""
        above = dict.fromkeys(self.rank, 0)
        for place, rank in self.rank.items():
            for follower in self.followers[place]:
                above[follower] |= above[place] | 1 << rank
        return above


def _postorder(starts: Iterable[str], edges: Edges, seen: set[str] | None = None) -> list[str]:
    """Return nodes in depth-first postorder, and add them to `seen`. A chain can be long, so no recursion."""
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
    """Yield each loop's head and nodes, outer loops first. `names` are in reverse postorder."""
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
            members = _postorder([head], sources, seen)
            if len(members) > 1 or (members and head in sources[head]):
                yield head, frozenset(members)
                regions.append(members[:-1])
