"""Trying again: when, how often, and when to call a model down for all its callers."""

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
    """Times are in seconds.

    A server may be silent for `timeout`. One on another machine has only `first_byte` to start a stream.

    A model is down once it reaches any pair in `down_after`: so many rounds of failure, over so long, with no
    answer to anyone. The second pair is for a server on this machine that hangs. One elsewhere is down once
    it has timed out twice and written nothing for `hung_after`. It is then left alone for `rest`.
    """

    timeout: float = 300
    first_byte: float = 80
    hung_after: float = 150
    retries: int = 12
    first_wait: float = 0.25
    longest_wait: float = 10
    longest_retry_after: float = 120
    down_after: tuple[tuple[int, float], ...] = ((8, 60), (3, 600))
    rest: float = 30

    def wait(self, failures: int) -> float:
        longest = min(self.longest_wait, self.first_wait * 2.0 ** min(failures - 1, 30))
        return random.uniform(longest / 2, longest)


class Retrier:
    """Runs all the calls to one model, so that what one call learns of its health holds for the others."""

    def __init__(
        self,
        address: Address,
        patience: RetryPolicy,
        slots: tuple[asyncio.Semaphore, asyncio.Semaphore],
        notify: Callable[[str], None],
    ) -> None:
        self._address = address
        self._patience = patience
        # A pause is waited out in this model's own queue, so that it takes no slot from other models.
        self._queue, self._in_flight = slots
        self._notify = notify
        self._rounds = 0
        self._first_failure = self._last_failure = self._paused_until = self._down_until = float("-inf")
        self._cause = ""
        self._is_local = is_loopback(address.url)
        self._quiet_since = float("-inf")

    def timeouts(self, *, starts_promptly: bool) -> tuple[float, float]:
        """The seconds that a try may wait for its first byte, and then between bytes."""
        pause = self._patience.timeout
        # A server on this machine may take minutes to load its model and read a prompt.
        brief = starts_promptly and not self._is_local
        return min(self._patience.first_byte, pause) if brief else pause, pause

    def note_content(self) -> None:
        """The model is writing a reply to someone, so it has not hung."""
        self._quiet_since = time.monotonic()

    async def call(self, once: Callable[[], Awaitable[T]]) -> T:
        """Raises `ModelUnavailable` when time runs out, and any `RequestError` that waiting cannot mend."""
        caller, started = current_call(), time.monotonic()
        for tries in itertools.count(1):
            async with self._queue:
                await self._wait_out_pause()
                async with self._in_flight:
                    caller.require_room()
                    caller.waited += time.monotonic() - started
                    started = time.monotonic()
                    try:
                        return await self._try(once)
                    except RequestError as fault:
                        if fault.kind is not ErrorKind.TRANSIENT:
                            raise
                        self._note(fault, started)
            self._fail_if_down()
            if tries > self._patience.retries:
                break
            await asyncio.sleep(self._patience.wait(tries))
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

    def _note(self, fault: RequestError, started: float) -> None:
        now, patience = time.monotonic(), self._patience
        self._cause = self._address.quote(fault)
        asked = fault.retry_after or 0
        if asked > patience.longest_retry_after:
            raise ModelUnavailable(
                f"{self._address}: it asks for a wait of {asked:.0f} s; try again then. {self._cause}"
            )
        if not self._rounds:
            self._first_failure, self._quiet_since = now, max(self._quiet_since, started)
        # Calls that were in flight together met the same trouble, and count as one round.
        if not self._rounds or started >= self._last_failure:
            self._rounds += 1
            self._last_failure = now
            if self._rounds == 4 or max(asked, now - started) >= patience.longest_wait:
                self._notify(f"Waiting for {self._address}: {self._cause}")
        self._paused_until = max(self._paused_until, now + max(asked, patience.wait(self._rounds) / 4))
        lasted = now - self._first_failure
        hung = isinstance(fault, ReadTimeout) and not self._is_local and self._rounds > 1
        if (hung and now - self._quiet_since >= patience.hung_after) or any(
            self._rounds >= rounds and lasted >= seconds for rounds, seconds in patience.down_after
        ):
            self._down_until = now + patience.rest
