"""Steps: pieces of work that happen once per run, because their results are journaled."""

import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from fleet.store import keys
from fleet.store.journal import FORGOTTEN, Entry, Journal
from fleet.store.kinds import Kind
from fleet.store.serialization import dump, load

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Record(Generic[T]):
    """A journal entry whose value has been validated as its kind's type."""

    key: str
    kind: Kind[T]
    value: T
    seconds: float

    @staticmethod
    def of(entry: Entry, kind: Kind[T]) -> "Record[T]":
        return Record(entry.key, kind, load(kind.type, entry.value), entry.seconds)


@dataclass(frozen=True, slots=True)
class Step:
    """A place in a run's journal, such as `part-a/attempt-2/turn-3`. `step / name` is the step below it.

    Every method that returns a stored value raises `StoredValueError` if the value is damaged.
    """

    journal: Journal
    key: str = ""

    def __truediv__(self, segment: str) -> "Step":
        return Step(self.journal, keys.join(self.key, segment))

    def at(self, key: str) -> "Step":
        """Return the step with this whole key, anywhere in the same run."""
        return Step(self.journal, key)

    @property
    def root(self) -> "Step":
        return Step(self.journal)

    @property
    def parent(self) -> "Step":
        return Step(self.journal, keys.parent(self.key))

    @property
    def done(self) -> bool:
        return self.journal.get(self.key) is not None

    async def once(self, kind: Kind[T], work: Callable[[], Awaitable[T]]) -> T:
        """Return the journaled result. If there is none, do the work and journal its result first."""
        if entry := self.journal.get(self.key):
            return load(kind.type, entry.value)
        started = time.monotonic()
        result = await work()
        await self.record(kind, result, time.monotonic() - started)
        return result

    async def record(self, kind: Kind[T], value: T, seconds: float = 0.0) -> None:
        """Journal this step's result, in place of any earlier one, and wait until it is on disk."""
        await self.journal.add(self.key, kind.name, dump(kind.type, value), seconds)

    async def record_copy(self, entry: Entry) -> None:
        """Journal another step's entry, unchanged, under this step's key."""
        await self.journal.add(self.key, entry.kind, entry.value, entry.seconds)

    async def forget(self) -> None:
        """Withdraw this step's result, if it has one, so that its work is done again."""
        if self.done:
            await self.journal.add(self.key, FORGOTTEN, None)

    def read(self, kind: Kind[T]) -> T | None:
        """Return this step's result, or None. It may be stored under any kind that has the same type."""
        entry = self.journal.get(self.key)
        return load(kind.type, entry.value) if entry else None

    def entries(self) -> list[Entry]:
        """Return all the finished steps under this one, oldest first. `Kind.read` gives their values."""
        return self.journal.below(self.key)

    def records(self, *kinds: Kind[T]) -> Iterator[Record[T]]:
        """Yield the finished steps of these kinds at any depth under this one, oldest first."""
        by_name = {kind.name: kind for kind in kinds}
        return (Record.of(entry, by_name[entry.kind]) for entry in self.entries() if entry.kind in by_name)

    def values(self, *kinds: Kind[T]) -> Iterator[T]:
        """Yield the values of `records`."""
        return (record.value for record in self.records(*kinds))

    def count(self, kind: Kind[Any]) -> int:
        """Return how many finished steps of this kind lie under this one."""
        return sum(map(kind.matches, self.entries()))

    def history(self, kind: Kind[T], start: int = 0) -> Iterator[Record[T] | None]:
        """Yield all that the whole run has journaled of a kind, from the `start`th entry on.

        None stands for an entry that has since been forgotten or replaced, so that positions never shift.
        """
        for entry in self.journal.added(kind.name, start):
            yield Record.of(entry, kind) if self.journal.get(entry.key) is entry else None
