"""The context of one model call.

It is kept in a context variable and not in the request, so it passes through any model that wraps another.
"""

import contextlib
from collections.abc import Awaitable, Callable, Iterator
from contextvars import ContextVar
from dataclasses import dataclass

from fleet.types.messages import Usage


async def _ignore(model: str, usage: Usage) -> None:
    """The default `on_lost`, for a caller that does not track usage."""


@dataclass(slots=True)
class CallContext:
    """The caller's callbacks for a model call, and the details that the call reports back."""

    # Checks the budget before each try, and raises `Stop` to cancel the call.
    require_room: Callable[[], None] = lambda: None
    redact: Callable[[str], str] = str
    # Called as a reply streams in, with the tool being called (or ""), the unredacted text so far, and the
    # seconds since the try began. It may raise `Stop`.
    on_text: Callable[[str, str, float], None] = lambda tool, text, seconds: None
    # Called with the model and the estimated usage of each try that may be billed but gave no usable reply.
    on_lost: Callable[[str, Usage], Awaitable[None]] = _ignore
    # The seconds spent on queueing, backing off and failed tries.
    waited: float = 0.0
    # Whether the last reply came as a stream, and how much of its prompt the provider read from its cache.
    streamed: bool = False
    cached_tokens: int = 0

    @contextlib.contextmanager
    def calling(self) -> Iterator[None]:
        """Make this the context of the model calls inside the block."""
        token = _CURRENT.set(self)
        try:
            yield
        finally:
            _CURRENT.reset(token)


_CURRENT: ContextVar[CallContext] = ContextVar("caller")


def current_call() -> CallContext:
    """Return the context of the call in progress, or a default one whose callbacks do nothing."""
    return _CURRENT.get(CallContext())
