"""What a model knows of whoever calls it. It travels beside the request, through any model that wraps one."""

import contextlib
from collections.abc import Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass


@dataclass(slots=True)
class Caller:
    """`require_room` runs before each try, and raises to call it off.

    `waited` adds up the seconds that went on queueing, backing off and failed tries.
    """

    require_room: Callable[[], None] = lambda: None
    redact: Callable[[str], str] = str
    waited: float = 0.0

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


_CURRENT: ContextVar[Caller] = ContextVar("caller")


def current_caller() -> Caller:
    return _CURRENT.get(Caller())
