"""What a run has spent, and whether one more call fits its budgets."""

import asyncio
import contextlib
import math
import time
from collections.abc import AsyncIterator, Iterable, Iterator, Mapping
from dataclasses import dataclass, field

from fleet.contracts.agent import Budget
from fleet.contracts.errors import Reason, Stop
from fleet.contracts.messages import Reply, Usage

RUN = ""
EXPECTED_REPLY_TOKENS = 1000


@dataclass(frozen=True, slots=True)
class Call:
    """A model call as it is journaled. `payers` are the agents whose parts it served."""

    part: str
    agent: str
    model: str
    reply: Reply
    payers: tuple[str, ...] = ()


@dataclass(slots=True)
class Account:
    """`held` is the expected usage of each call in flight."""

    owner: str
    budget: Budget
    tokens: int = 0
    usd: float = 0.0
    seconds: float = 0.0
    held: list[Usage] = field(default_factory=list)

    def used_up(self, seconds: float) -> str | None:
        budget = self.budget
        if budget.usd is not None and self.usd >= budget.usd:
            return f"${budget.usd:g} is spent (${self.usd:.4f})"
        if budget.tokens is not None and self.tokens >= budget.tokens:
            return f"{budget.tokens:,} tokens is spent ({self.tokens:,})"
        if budget.minutes is not None and seconds >= budget.minutes * 60:
            return f"{budget.minutes:g} minutes is spent"
        return None

    def spoken_for(self) -> bool:
        """Whether the calls in flight could use up what is left."""
        usd, tokens = self.budget.usd, self.budget.tokens
        return (usd is not None and self.usd + sum(each.usd or 0 for each in self.held) >= usd) or (
            tokens is not None and self.tokens + sum(each.tokens for each in self.held) >= tokens
        )


class Ledger:
    """A run's minutes are the time that it has been active. An agent's are the sum of its steps' times."""

    def __init__(self, budgets: Mapping[str, Budget], earlier_seconds: float = 0.0) -> None:
        self._accounts = {name: Account(name, each) for name, each in budgets.items() if each != Budget()}
        self._started = time.monotonic() - earlier_seconds
        self._paused_at: float | None = None
        self._largest_call = 0
        self._usd_a_token: dict[str, float] = {}
        self._call_ended = asyncio.Event()

    @property
    def active_seconds(self) -> float:
        return (self._paused_at or time.monotonic()) - self._started

    @contextlib.contextmanager
    def paused(self) -> Iterator[None]:
        """Stop the run's clock while a person thinks."""
        self._paused_at = time.monotonic()
        try:
            yield
        finally:
            self._started += time.monotonic() - self._paused_at
            self._paused_at = None

    def charge(self, call: Call) -> None:
        usage = call.reply.usage
        self._largest_call = max(self._largest_call, usage.tokens)
        rate = (usage.usd or 0) / max(usage.tokens, 1)
        self._usd_a_token[call.model] = max(rate, self._usd_a_token.get(call.model, 0))
        for account in self._of(call.payers):
            account.tokens += usage.tokens
            account.usd += usage.usd or 0

    def charge_time(self, payers: Iterable[str], seconds: float) -> None:
        for account in self._of(payers):
            account.seconds += seconds

    def require_room(self, payers: Iterable[str]) -> None:
        for account in self._of(payers):
            if spent := account.used_up(account.seconds if account.owner else self.active_seconds):
                raise Stop(Reason.BUDGET, f"{account.owner or 'The run'}'s budget of {spent}.")

    @contextlib.asynccontextmanager
    async def admit(self, payers: tuple[str, ...], model: str, prompt_tokens: int) -> AsyncIterator[None]:
        """Hold room for a call, waiting while calls in flight could take the rest. Charge it inside."""
        accounts = self._of(payers)
        self.require_room(payers)
        while any(account.spoken_for() for account in accounts):
            await self._call_ended.wait()
            self.require_room(payers)
        tokens = max(self._largest_call, prompt_tokens + EXPECTED_REPLY_TOKENS)
        # Until a model has answered once its cost is unknown, so under a budget in money it goes alone.
        expected = Usage(1, tokens, 0, tokens * self._usd_a_token.get(model, math.inf))
        for account in accounts:
            account.held.append(expected)
        try:
            yield
        finally:
            for account in accounts:
                account.held.remove(expected)
            self._call_ended.set()
            self._call_ended.clear()

    def _of(self, payers: Iterable[str]) -> list[Account]:
        return [self._accounts[name] for name in (RUN, *payers) if name in self._accounts]
