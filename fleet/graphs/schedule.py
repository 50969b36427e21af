"""Which nodes start when one ends. It does no I/O, and its answers do not depend on who finishes first.

A place is reached once all that it waits for have ended or been passed over. A node then runs if an edge
called it, and is passed over if none did. A visit that never finishes holds up only what comes after it.
"""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from fleet.graphs.order import LATCH, START, GraphOrder
from fleet.graphs.spec import END


@dataclass(frozen=True, slots=True)
class ScheduledVisit:
    """The `number`th visit of a node, and the `serial`th of the graph, counted from 0.

    `sees` has one bit for the serial of each visit before it. Writes merge in the order of `stamp`.
    """

    node: str
    number: int
    serial: int
    sees: int
    stamp: tuple[int, ...]

    @property
    def sees_after(self) -> int:
        return self.sees | 1 << self.serial


class Schedule:
    def __init__(self, order: GraphOrder) -> None:
        self._order = order
        self._waits = Counter(itertools.chain(*order.followers.values()))
        self._arrived: dict[str, tuple[int, int]] = {}
        self._called: set[str] = set()
        self._runs: Counter[str] = Counter()
        self._serials = itertools.count()

    def begin(self, start: Iterable[str]) -> list[ScheduledVisit]:
        self._called.update(start)
        return self._leave(START, 0)

    def finish(self, turn: ScheduledVisit, targets: Iterable[str]) -> list[ScheduledVisit]:
        self._called.update(self._order.place_of(turn.node, to) for to in targets if to != END)
        return self._leave(turn.node, turn.sees_after)

    def _leave(self, place: str, sees: int) -> list[ScheduledVisit]:
        turns, reached = [], self._reached_from(place, sees)
        while reached:
            place, sees = reached.pop()
            if place not in self._called:
                reached += self._reached_from(place, sees)
                continue
            self._called.remove(place)
            self._runs[place] += 1
            if place.startswith(LATCH):
                head = place.removeprefix(LATCH)
                self._called.add(head)
                reached.append((head, sees))
            else:
                turns.append(
                    ScheduledVisit(place, self._runs[place], next(self._serials), sees, self._stamp(place))
                )
        return sorted(turns, key=lambda turn: turn.stamp)

    def _reached_from(self, place: str, sees: int) -> list[tuple[str, int]]:
        reached = []
        for follower in self._order.followers[place]:
            count, seen = self._arrived.pop(follower, (0, 0))
            if count + 1 == self._waits[follower]:
                reached.append((follower, seen | sees))
            else:
                self._arrived[follower] = count + 1, seen | sees
        return reached

    def _stamp(self, node: str) -> tuple[int, ...]:
        rank = self._order.rank
        rounds = ((rank[head], self._runs[LATCH + head]) for head in self._order.heads[node])
        return *itertools.chain(*rounds), rank[node]
