"""Budgets: counting what a run has spent, and deciding whether one more model call fits."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Callable, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from fleet.store.records import ModelCallRecord
from fleet.types.agent import Budget
from fleet.types.errors import Reason, Stop
from fleet.types.messages import Usage

# The owner of the whole run's account. Any other owner is an agent.
RUN = ""


@dataclass(frozen=True, slots=True)
class Reservation:
    """The part of a budget that is set aside for a call in flight: the most that it is expected to use."""

    tokens: float = 0
    usd: float = 0.0
    seconds: float = 0.0


@dataclass(slots=True)
class Account:
    """One budget with what has been spent and reserved of it. `owner` is an agent, or `RUN`."""

    owner: str
    budget: Budget
    tokens: int = 0
    usd: float = 0.0
    seconds: float = 0.0
    reserved: list[Reservation] = field(default_factory=list)

    def used_up(self, seconds: float) -> str | None:
        """Describe the limit that has been reached, or return None if there is room."""
        budget = self.budget
        if budget.usd is not None and self.usd >= budget.usd:
            return f"${budget.usd:g} is spent (${self.usd:.4f})"
        if budget.tokens is not None and self.tokens >= budget.tokens:
            return f"{budget.tokens:,} tokens is spent ({self.tokens:,})"
        if budget.minutes is not None and seconds >= budget.minutes * 60:
            return f"{budget.minutes:g} minutes is spent"
        return None

    def left(self, *, unreserved: bool = False) -> Reservation:
        """Return what is not yet spent, or also not reserved. What has no limit is infinite."""
        budget, reserved = self.budget, self.reserved if unreserved else ()
        tokens = self.tokens + sum(each.tokens for each in reserved)
        usd = self.usd + sum(each.usd for each in reserved)
        seconds = self.seconds + sum(each.seconds for each in reserved)
        return Reservation(
            math.inf if budget.tokens is None else budget.tokens - tokens,
            math.inf if budget.usd is None else budget.usd - usd,
            # A run's minutes pass at the same rate however many calls are in flight.
            math.inf if budget.minutes is None or not self.owner else budget.minutes * 60 - seconds,
        )

    def fully_reserved(self) -> bool:
        """Whether the calls in flight could use up what is left."""
        free = self.left(unreserved=True)
        return min(free.tokens, free.usd, free.seconds) <= 0


class Ledger:
    """The accounts of a run and of its agents.

    A run's minutes are the time for which it has been active. An agent's are the sum of its steps' times. A
    call is charged to the run and to each of its `payers`, the agents whose parts it serves.
    """

    def __init__(self, budgets: Mapping[str, Budget], earlier_seconds: float = 0.0) -> None:
        self._accounts = {name: Account(name, each) for name, each in budgets.items() if each != Budget()}
        self._started = time.monotonic() - earlier_seconds
        self._paused_at: float | None = None
        self._largest: dict[str, Reservation] = {}
        self._part_order: dict[str, int] = {}
        self._waiting: list[tuple[int, asyncio.Event]] = []

    @property
    def has_budgets(self) -> bool:
        return bool(self._accounts)

    @property
    def active_seconds(self) -> float:
        return (self._paused_at or time.monotonic()) - self._started

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the run's clock while it waits for a person."""
        self._paused_at = time.monotonic()
        try:
            yield
        finally:
            self._started += time.monotonic() - self._paused_at
            self._paused_at = None

    def charge(self, call: ModelCallRecord, seconds: float = 0.0) -> None:
        """Count a finished model call against its budgets."""
        usage, largest = call.reply.usage, self._largest.get(call.agent, Reservation())
        self._largest[call.agent] = Reservation(
            max(largest.tokens, usage.tokens), max(largest.usd, usage.usd or 0), max(largest.seconds, seconds)
        )
        self.charge_time(call.payers, seconds)
        for account in self.accounts_of(call.payers):
            account.tokens += usage.tokens
            account.usd += usage.usd or 0

    def charge_time(self, payers: Iterable[str], seconds: float) -> None:
        for account in self.accounts_of(payers):
            account.seconds += seconds

    def require_room(self, payers: Iterable[str]) -> None:
        """Raise `Stop` if the run's budget or a payer's is used up."""
        for account in self.accounts_of(payers):
            if spent := account.used_up(account.seconds if account.owner else self.active_seconds):
                raise Stop(Reason.BUDGET, f"{account.owner or 'The run'}'s budget of {spent}.")

    def admit(
        self, payers: tuple[str, ...], part: str, agent: str, most: Usage
    ) -> contextlib.AbstractAsyncContextManager[None]:
        """Reserve room for a model call for the length of the block. Charge the call inside the block."""
        return self.reserve(payers, part, lambda account: self.reservation(agent, most))

    def reservation(self, agent: str, most: Usage, untimed: float = math.inf) -> Reservation:
        """Return the room that a call needs. Until an agent has been timed once, that is all its minutes."""
        largest = self._largest.get(agent, Reservation())
        return Reservation(
            max(largest.tokens, most.tokens), max(largest.usd, most.usd or 0), largest.seconds or untimed
        )

    @contextlib.asynccontextmanager
    async def reserve(
        self, payers: tuple[str, ...], part: str, room: Callable[[Account], Reservation]
    ) -> AsyncIterator[None]:
        """Reserve `room` in each account, after waiting while what is reserved could use up what is left."""
        accounts, position = (
            self.accounts_of(payers),
            self._part_order.setdefault(part, len(self._part_order)),
        )
        self.require_room(payers)
        while any(account.fully_reserved() for account in accounts):
            self._waiting.append((position, call_ended := asyncio.Event()))
            await call_ended.wait()
            self.require_room(payers)
        reservations = [(account, room(account)) for account in accounts]
        for account, reservation in reservations:
            account.reserved.append(reservation)
        try:
            yield
        finally:
            for account, reservation in reservations:
                account.reserved.remove(reservation)
            self._wake()

    def _wake(self) -> None:
        """Wake the waiting calls, older parts first.

        That way a small budget finishes some parts, instead of starting all and finishing none.
        """
        waiting, self._waiting = self._waiting, []
        for _, call_ended in sorted(waiting, key=lambda waiter: waiter[0]):
            call_ended.set()

    def accounts_of(self, payers: Iterable[str]) -> list[Account]:
        return [self._accounts[name] for name in (RUN, *payers) if name in self._accounts]
