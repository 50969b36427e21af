"""The read timeout of one request, and the reporting of its reply as it streams in."""

import asyncio
from collections.abc import Awaitable, Callable
from contextvars import ContextVar
from typing import TypeVar

from fleet.models.call_context import current_call
from fleet.models.errors import ErrorKind, RequestError
from fleet.models.transport.streams import Assembler
from fleet.types.errors import Stop

T = TypeVar("T")

SHOW_EVERY_SECONDS = 0.2
# Keep-alives show that the server is up while its model thinks. They extend a call by at most this many
# timeouts, so that they cannot hold it for ever.
KEEP_ALIVE_TIMEOUTS = 5


class ReadTimeout(RequestError):
    """The server sent nothing for too long."""


class Watchdog:
    """Times out one request if its server goes quiet.

    The server has `first_byte` seconds to start its reply, and may then pause for `pause` seconds at a time.
    `on_content` is called whenever the model has written more. `abandoned` is true if the request was given
    up, or its reply cut off, after it was sent: the provider may still charge for it.

    The HTTP client finds the watchdog with `current_watchdog`, since an SDK may sit between the two.
    """

    def __init__(self, first_byte: float, pause: float, on_content: Callable[[], None]) -> None:
        self.stream: Assembler | None = None
        self.abandoned = False
        self._allowed, self._pause = first_byte, pause
        self._on_content = on_content
        self._loop = asyncio.get_running_loop()
        self._timeout = asyncio.timeout(first_byte)
        self._started = self._last_content = self._loop.time()
        self._characters = 0
        self._showing: asyncio.TimerHandle | None = None
        self._stop: Stop | None = None

    @property
    def streamed(self) -> bool:
        return bool(self.stream and self.stream.began)

    async def watch(self, sending: Awaitable[T]) -> T:
        """Await the request. Raises `ReadTimeout`, or the `Stop` with which the caller cancelled it."""
        token = _CURRENT.set(self)
        try:
            async with self._timeout:
                return await sending
        except TimeoutError:
            self.abandoned = True
            what = "the reply stalled for" if self._characters else "no answer in"
            text = f"{what} {self._allowed:g} s (raise the model's timeout if it is only slow)"
            raise self._stop or ReadTimeout(ErrorKind.TRANSIENT, text) from None
        finally:
            _CURRENT.reset(token)
            if self._showing:
                self._showing.cancel()

    def heard(self) -> None:
        """Record that bytes have arrived and more are expected, and extend the timeout."""
        now = self._loop.time()
        if self.stream and self.stream.characters > self._characters:
            self._characters, self._last_content = self.stream.characters, now
            self._on_content()
            self._showing = self._showing or self._loop.call_later(
                SHOW_EVERY_SECONDS, self._show, self.stream
            )
        longest = self._pause * KEEP_ALIVE_TIMEOUTS
        left = self._last_content + longest - now
        self._allowed = self._pause if self._pause <= left else longest
        if not self._stop:
            self._timeout.reschedule(now + min(self._pause, left))

    def _show(self, stream: Assembler) -> None:
        self._showing = None
        try:
            current_call().on_text(*stream.latest(), self._loop.time() - self._started)
        except Stop as stop:
            self._stop = stop
            if not self._timeout.expired():
                self._timeout.reschedule(0)


_CURRENT: ContextVar[Watchdog | None] = ContextVar("watchdog", default=None)
current_watchdog = _CURRENT.get
