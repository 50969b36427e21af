"""The scheduler, which says what starts when a visit ends.

It does no I/O, and its answers do not depend on who finishes first. A place (see `order`) is reached once all
that it waits for have ended or been skipped. A node then runs if a followed edge led to it, and is skipped if
none did. A visit that never finishes holds up only what comes after it.
"""

import itertools
from collections import Counter
from collections.abc import Iterable
from dataclasses import dataclass

from fleet.graphs.order import LATCH, START, GraphOrder
from fleet.graphs.spec import END


@dataclass(frozen=True, slots=True)
class ScheduledVisit:
    """A visit that is ready to run.

    `number` counts the visits of its node from 1, and `serial` those of the whole graph from 0. `sees` has a
    bit for the serial of each visit whose writes it can read. Writes are merged in the order of `sort_key`.
    """

    node: str
    number: int
    serial: int
    sees: int
    sort_key: tuple[int, ...]

    @property
    def sees_after(self) -> int:
        """`sees`, with this visit added."""
        return self.sees | 1 << self.serial


class Schedule:
    """The progress of one run of a graph."""

    def __init__(self, order: GraphOrder) -> None:
        self._order = order
        self._waits = Counter(itertools.chain(*order.followers.values()))
        self._arrived: dict[str, tuple[int, int]] = {}
        self._targeted: set[str] = set()
        self._runs: Counter[str] = Counter()
        self._serials = itertools.count()

    def begin(self, start: Iterable[str]) -> list[ScheduledVisit]:
        """Return the first visits."""
        self._targeted.update(start)
        return self._leave(START, 0)

    def finish(self, visit: ScheduledVisit, targets: Iterable[str]) -> list[ScheduledVisit]:
        """Note that a visit ended and leads to `targets`, and return the visits that are now ready."""
        self._targeted.update(self._order.place_of(visit.node, to) for to in targets if to != END)
        return self._leave(visit.node, visit.sees_after)

    def _leave(self, place: str, sees: int) -> list[ScheduledVisit]:
        ready, reached = [], self._reached_from(place, sees)
        while reached:
            place, sees = reached.pop()
            if place not in self._targeted:
                reached += self._reached_from(place, sees)
                continue
            self._targeted.remove(place)
            self._runs[place] += 1
            if place.startswith(LATCH):
                head = place.removeprefix(LATCH)
                self._targeted.add(head)
                reached.append((head, sees))
            else:
                ready.append(
                    ScheduledVisit(place, self._runs[place], next(self._serials), sees, self._sort_key(place))
                )
        return sorted(ready, key=lambda visit: visit.sort_key)

    def _reached_from(self, place: str, sees: int) -> list[tuple[str, int]]:
        """Note that a place was left, and return each follower that now waits for nothing more."""
        reached = []
        for follower in self._order.followers[place]:
            count, seen = self._arrived.pop(follower, (0, 0))
            if count + 1 == self._waits[follower]:
                reached.append((follower, seen | sees))
            else:
                self._arrived[follower] = count + 1, seen | sees
        return reached

    def _sort_key(self, node: str) -> tuple[int, ...]:
        rank = self._order.rank
        rounds = ((rank[head], self._runs[LATCH + head]) for head in self._order.heads[node])
        return *itertools.chain(*rounds), rank[node]
