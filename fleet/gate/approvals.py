"""Work that stops at calls which need approval, and goes on if a person is at hand to decide them."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fleet.loop.scope import Approver, Run, Scope
from fleet.store import keys, kinds
from fleet.store.records import Attempt
from fleet.types.outcomes import Approval, Result

Made = TypeVar("Made", Attempt, Result)
LOOK_EVERY_SECONDS = 0.2


async def run_with_approvals(work: Callable[[], Awaitable[Made]], scope: Scope) -> Made:
    """`work` goes on from its journal each time. What it waits for is journaled, for `fleet approve`."""
    run, asked = scope.run, (scope / keys.ASKED).step
    put_off: set[str] = set()
    while True:
        made = await work()
        own = _not_asked_below(made.approvals, scope) if made.approvals else ()
        await (asked.record(kinds.ASKED, own) if own else asked.forget())
        for approval in own:
            if run.approver and approval.id not in put_off:
                await _ask(run.approver, approval, run)
                put_off.add(approval.id)
        if not any(run.decisions.on(approval.id) for approval in made.approvals):
            return made


def _not_asked_below(approvals: tuple[Approval, ...], scope: Scope) -> tuple[Approval, ...]:
    """A nested part or a graph's node has asked for its own."""
    below = (
        record for record in scope.step.records(kinds.ASKED) if record.key != (scope / keys.ASKED).step.key
    )
    asked = {each.id for record in below for each in record.value}
    return tuple(approval for approval in approvals if approval.id not in asked)


async def _ask(person: Approver, approval: Approval, run: Run) -> None:
    """One question at a time. It is withdrawn if the call is decided from another terminal."""
    async with run.locks["person"]:
        if run.decisions.on(approval.id):
            return
        asking = asyncio.ensure_future(person(approval))
        try:
            with run.ledger.paused():
                while not asking.done() and not run.decisions.on(approval.id):
                    await asyncio.wait([asking], timeout=LOOK_EVERY_SECONDS)
            if asking.done() and (decision := asking.result()):
                run.decisions.decide(approval.id, decision)
        finally:
            asking.cancel()
            await asyncio.wait([asking])
