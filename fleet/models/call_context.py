"""What a model knows of whoever calls it. It travels beside the request, through any model that wraps one."""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from fleet.types.messages import Usage


async def _ignore(model: str, usage: Usage) -> None:
    """For a caller that keeps no accounts."""


@dataclass(slots=True)
class CallContext:
    """The caller's hooks into a model call, and what the call reports back beside its reply."""

    # Runs before each try, and raises `Stop` to call it off.
    require_room: Callable[[], None] = lambda: None
    redact: Callable[[str], str] = str
    # Gets the tool being called (or ""), its unredacted text so far, and the try's seconds. May raise `Stop`.
    on_text: Callable[[str, str, float], None] = lambda tool, text, seconds: None
    # Gets the model and the estimated usage of each try that may be billed but gave no usable reply.
    on_lost: Callable[[str, Usage], Awaitable[None]] = _ignore
    # The seconds that went on queueing, backing off and failed tries.
    waited: float = 0.0
    # Whether the last reply came as a stream, and how much of its prompt the provider read from its cache.
    streamed: bool = False
    cached_tokens: int = 0

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


_CURRENT: ContextVar[CallContext] = ContextVar("caller")


def current_call() -> CallContext:
    return _CURRENT.get(CallContext())
