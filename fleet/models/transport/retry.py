"""Retries with exponential backoff, and a circuit breaker for each model."""

import asyncio
import itertools
import random
import time
from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from typing import TypeVar

from fleet.models.address import Address, is_loopback
from fleet.models.call_context import current_call
from fleet.models.errors import ErrorKind, RequestError
from fleet.models.transport.watchdog import ReadTimeout
from fleet.types.errors import ModelUnavailable

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class RetryPolicy:
    """The timeouts, backoff and circuit breaker settings for a model. Times are in seconds."""

    # How long a server may send nothing.
    timeout: float = 300
    # How long a remote server may take to start a stream.
    first_byte: float = 80
    # A remote model is down once it has timed out twice and written nothing for this long.
    hung_after: float = 150
    retries: int = 12
    first_wait: float = 0.25
    longest_wait: float = 10
    # If the server asks for a longer wait than this, the call fails at once.
    longest_retry_after: float = 120
    # Pairs of (rounds of failure, seconds). A model is down once it reaches either pair with no successful
    # call in between. The second pair is for a local server that hangs.
    down_after: tuple[tuple[int, float], ...] = ((8, 60), (3, 600))
    # How long calls to a model that is down fail without being sent.
    rest: float = 30

    def wait(self, failures: int) -> float:
        """Return the seconds to wait after this many failures: exponential backoff with jitter."""
        longest = min(self.longest_wait, self.first_wait * 2.0 ** min(failures - 1, 30))
        return random.uniform(longest / 2, longest)


class Retrier:
    """Runs every call to one model, and retries transient errors.

    The calls share their backoff and a circuit breaker: once the model is down, all pending calls fail.
    """

    def __init__(
        self,
        address: Address,
        policy: RetryPolicy,
        slots: tuple[asyncio.Semaphore, asyncio.Semaphore],
        notify: Callable[[str], None],
    ) -> None:
        self._address = address
        self._policy = policy
        # A call waits out a backoff in this model's own queue, so it takes no slot from other models.
        self._queue, self._in_flight = slots
        self._notify = notify
        self._rounds = 0
        self._first_failure = self._last_failure = self._paused_until = self._down_until = float("-inf")
        self._cause = ""
        self._is_local = is_loopback(address.url)
        self._quiet_since = float("-inf")

    def timeouts(self, *, starts_promptly: bool) -> tuple[float, float]:
        """Return the seconds that a request may wait for its first byte, and then between bytes."""
        pause = self._policy.timeout
        # A server on this machine may take minutes to load its model and read a prompt.
        short = starts_promptly and not self._is_local
        return min(self._policy.first_byte, pause) if short else pause, pause

    def note_content(self) -> None:
        """Record that the model is writing a reply to some call, so it has not hung."""
        self._quiet_since = time.monotonic()

    async def call(self, once: Callable[[], Awaitable[T]]) -> T:
        """Call `once` until it succeeds.

        Raises `ModelUnavailable` when the retries run out or the model is down, and passes on any
        `RequestError` that is not transient.
        """
        context, started = current_call(), time.monotonic()
        for tries in itertools.count(1):
            async with self._queue:
                await self._wait_out_pause()
                async with self._in_flight:
                    context.require_room()
                    context.waited += time.monotonic() - started
                    started = time.monotonic()
                    try:
                        return await self._try(once)
                    except RequestError as error:
                        if error.kind is not ErrorKind.TRANSIENT:
                            raise
                        self._record_failure(error, started)
            self._fail_if_down()
            if tries > self._policy.retries:
                break
            await asyncio.sleep(self._policy.wait(tries))
        raise ModelUnavailable(f"{self._address} failed {tries} time{'s' * (tries > 1)}: {self._cause}")

    async def _try(self, once: Callable[[], Awaitable[T]]) -> T:
        result = await once()
        self.note_content()
        self._rounds, self._down_until = 0, float("-inf")
        return result

    async def _wait_out_pause(self) -> None:
        self._fail_if_down()
        while (left := self._paused_until - time.monotonic()) > 0:
            await asyncio.sleep(left * random.uniform(1, 1.1))
            self._fail_if_down()

    def _fail_if_down(self) -> None:
        if time.monotonic() < self._down_until:
            seconds = self._last_failure - min(self._first_failure, self._quiet_since)
            raise ModelUnavailable(
                f"{self._address} is down, with no answer for {seconds:.0f} s: {self._cause}"
            )

    def _record_failure(self, error: RequestError, started: float) -> None:
        """Record a transient error: extend the shared backoff, and open the circuit if the model is down."""
        now, policy = time.monotonic(), self._policy
        self._cause = self._address.quote(error)
        asked = error.retry_after or 0
        if asked > policy.longest_retry_after:
            raise ModelUnavailable(
                f"{self._address}: it asks for a wait of {asked:.0f} s; try again then. {self._cause}"
            )
        if not self._rounds:
            self._first_failure, self._quiet_since = now, max(self._quiet_since, started)
        # Calls that were in flight together failed for the same cause, so they count as one round.
        if not self._rounds or started >= self._last_failure:
            self._rounds += 1
            self._last_failure = now
            if self._rounds == 4 or max(asked, now - started) >= policy.longest_wait:
                self._notify(f"Waiting for {self._address}: {self._cause}")
        self._paused_until = max(self._paused_until, now + max(asked, policy.wait(self._rounds) / 4))
        lasted = now - self._first_failure
        hung = isinstance(error, ReadTimeout) and not self._is_local and self._rounds > 1
        if (hung and now - self._quiet_since >= policy.hung_after) or any(
            self._rounds >= rounds and lasted >= seconds for rounds, seconds in policy.down_after
        ):
            self._down_until = now + policy.rest
