"""The kernel: work that happens once, under a key that is its path in the run."""

import functools
import time
from collections.abc import Awaitable, Callable, Iterator
from dataclasses import dataclass
from typing import Any, TypeVar, cast

from pydantic import TypeAdapter, ValidationError

from fleet.store.journal import FORGOTTEN, Entry, Journal
from fleet.types.errors import FleetError

T = TypeVar("T")


class StoredValueError(FleetError, ValueError):
    """A stored value does not fit its shape. A caller that can do without the value catches `ValueError`."""


@dataclass(frozen=True, slots=True)
class Step:
    """A place in a run, such as `a/attempt-2/turn-3/call-1`. The same work always gets the same key.

    A `shape` is the type of a step's result: a dataclass, or anything else that pydantic can read back.
    """

    journal: Journal
    key: str = ""

    def __truediv__(self, name: str) -> "Step":
        return Step(self.journal, f"{self.key}/{name}" if self.key else name)

    @property
    def done(self) -> bool:
        return self.journal.get(self.key) is not None

    async def once(self, kind: str, shape: type[T], work: Callable[[], Awaitable[T]]) -> T:
        """The journaled result if there is one. Else do the work, and journal it before returning."""
        if entry := self.journal.get(self.key):
            return load(shape, entry.value)
        started = time.monotonic()
        result = await work()
        await self.record(kind, shape, result, time.monotonic() - started)
        return result

    async def record(self, kind: str, shape: type[T], value: T, seconds: float = 0.0) -> None:
        await self.journal.add(self.key, kind, dump(shape, value), seconds)

    async def forget(self) -> None:
        """Make the step not done, if it was."""
        if self.done:
            await self.journal.add(self.key, FORGOTTEN, None)

    def result(self, shape: type[T]) -> T | None:
        entry = self.journal.get(self.key)
        return load(shape, entry.value) if entry else None

    def below(self, *kinds: str) -> Iterator[Entry]:
        """The finished steps of these kinds under this one, oldest first."""
        return (entry for entry in self.journal.below(self.key) if entry.kind in kinds)


def dump(shape: Any, value: object) -> Any:
    return _adapter(shape).dump_python(value)


def load(shape: type[T], value: Any) -> T:
    try:
        result: T = _adapter(cast(Any, shape)).validate_python(value)
    except ValidationError as error:
        first = error.errors()[0]
        fault = f"{'.'.join(map(str, (error.title, *first['loc'])))}: {first['msg']}"
        raise StoredValueError(
            f"What this run stored is damaged, or needs a newer Fleet ({fault}).\n"
            "Upgrade Fleet, or start the goal again."
        ) from None
    return result


@functools.cache
def _adapter(shape: Any) -> TypeAdapter[Any]:
    return TypeAdapter(shape)
