"""Shares of a budget, with the real ledgers on both sides and no Temporal server."""

import asyncio
from types import SimpleNamespace

from hypothesis import given
from hypothesis import strategies as st

from fleet.distributed.shares import Share, ShareLedger, reserve_shares
from fleet.store.budget import RUN, Ledger, Reservation
from fleet.store.journal import Journal
from fleet.store.records import ModelCallRecord
from fleet.store.serialization import dump, load
from fleet.store.steps import Step
from fleet.types.agent import Budget
from fleet.types.errors import Stop
from fleet.types.messages import Reply, Usage

WORST = 100
ATTEMPTS = st.lists(st.lists(st.integers(1, WORST), min_size=1, max_size=12), min_size=1, max_size=6)


async def attempt(ledger, part, costs):
    """Make calls of these costs. The run's ledger hears of them only when a handover ends."""
    run = SimpleNamespace(
        ledger=ledger, home=SimpleNamespace(concurrency=4), request=SimpleNamespace(parts=())
    )
    scope, needed = SimpleNamespace(run=run, step=Step(Journal()), part=part, payers=("a",)), Reservation()
    while costs:
        async with reserve_shares(scope, needed) as (shares, has_room):
            worker, calls = ShareLedger(load(list[Share], dump(list[Share], shares)), 0), []
            try:
                while costs:
                    async with worker.admit(scope.payers, part, "a", Usage(1, WORST)):
                        await asyncio.sleep(0)
                        calls.append(
                            ModelCallRecord(part, "a", "", Reply(usage=Usage(1, costs.pop())), ("a",))
                        )
                        worker.charge(calls[-1])
            except Stop:
                needed = worker.needed
            for call in calls:
                ledger.charge(call)
        if not has_room:
            return


@given(ATTEMPTS, st.integers(1, 3000), st.integers(1, 3000))
def test_a_budget_is_used_in_full_and_overshot_by_less_than_one_call(attempts, of_run, of_agent):
    ledger, wanted = (
        Ledger({RUN: Budget(tokens=of_run), "a": Budget(tokens=of_agent)}),
        sum(map(sum, attempts)),
    )

    async def run():
        await asyncio.gather(*(attempt(ledger, str(n), list(costs)) for n, costs in enumerate(attempts)))

    asyncio.run(run())

    [account], limit = ledger.accounts_of(()), min(of_run, of_agent)
    assert min(wanted, limit) <= account.tokens < limit + WORST
