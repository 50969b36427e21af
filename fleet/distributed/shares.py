"""Budgets on workers. Each attempt takes a share with it, so budgets hold with the starting command gone.

A share is reserved in the run's ledger as one long call would be. An attempt whose next call might not fit
in its share stops there, and is handed over again with a new one.
"""

import asyncio
import contextlib
import math
from collections.abc import AsyncIterator, Iterable
from dataclasses import astuple, dataclass, replace

from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.budget import Account, Ledger, Reservation
from fleet.types.errors import Reason, Stop
from fleet.types.messages import Usage


@dataclass(frozen=True, slots=True)
class Share:
    """An account as it stood, and the `most` that an attempt may spend of it. None means all that is left."""

    account: Account
    most: Reservation | None = None


@contextlib.asynccontextmanager
async def reserve_shares(scope: Scope, needed: Reservation) -> AsyncIterator[tuple[list[Share], bool]]:
    """Reserve an equal share of each of the attempt's budgets, and at least what its next call needs.

    Yields the shares, and whether every budget still has room.
    """
    ledger, shares, has_room = scope.run.ledger, [], True

    def share_of(account: Account) -> Reservation:
        sharers = _sharers(scope)
        left, free = astuple(account.left()), astuple(account.left(unreserved=True))
        amounts = [
            max(need, min(max(whole / sharers, 2 * need), unreserved))
            for need, whole, unreserved in zip(astuple(needed), left, free, strict=True)
        ]
        # Nothing else is admitted to an account that this fills, so it can be spent as on one machine.
        fills = not account.reserved and any(a >= b != math.inf for a, b in zip(amounts, left, strict=True))
        shares.append(Share(replace(account, reserved=[]), None if fills else Reservation(*amounts)))
        return Reservation(*amounts)

    async with contextlib.AsyncExitStack() as stack:
        try:
            await stack.enter_async_context(ledger.reserve(scope.payers, scope.part, share_of))
        except Stop:  # The worker still goes through the finished steps, and stops at the first new call.
            shares, has_room = list(map(Share, ledger.accounts_of(scope.payers))), False
        yield shares, has_room


def _sharers(scope: Scope) -> int:
    """Return how many attempts could be on workers beside this one, itself included."""
    plan, most = (scope.step.root / keys.PLAN).read(kinds.PLAN), scope.run.home.concurrency
    parts = scope.run.request.parts or (plan.parts if plan else ())
    return min(len(parts), most) if parts and keys.is_top_level_attempt(scope.step.key) else most


class ShareLedger(Ledger):
    """A worker's ledger for one attempt. `needed` is set once it has stopped the attempt."""

    def __init__(self, shares: Iterable[Share], active_seconds: float) -> None:
        super().__init__({}, active_seconds)
        self._shares = list(shares)
        self._accounts = {share.account.owner: replace(share.account) for share in self._shares}
        self._one_call = asyncio.Lock()
        self.needed: Reservation | None = None

    def require_room(self, payers: Iterable[str]) -> None:
        try:
            super().require_room(payers)
        except Stop:
            self.needed = Reservation()
            raise

    @contextlib.asynccontextmanager
    async def admit(self, payers: tuple[str, ...], part: str, agent: str, most: Usage) -> AsyncIterator[None]:
        async with self._one_call:
            self.require_room(payers)
            needed = self.reservation(agent, most, untimed=0)
            if not all(self._fits(share, needed) for share in self._shares):
                self.needed = needed
                raise Stop(Reason.BUDGET, "Its share of the budget is spent.")
            yield

    def _fits(self, share: Share, call: Reservation) -> bool:
        start, now, most = share.account, self._accounts[share.account.owner], share.most
        return most is None or (
            now.tokens - start.tokens + call.tokens <= most.tokens
            and now.usd - start.usd + call.usd <= most.usd
            and now.seconds - start.seconds + call.seconds <= most.seconds
        )
