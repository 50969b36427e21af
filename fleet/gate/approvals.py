"""Running work that can stop for approval, and asking a person when one is available."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import TypeVar

from fleet.loop.scope import Approver, Run, Scope
from fleet.store import keys, kinds
from fleet.store.records import Attempt
from fleet.types.outcomes import Approval, Result

ResultT = TypeVar("ResultT", Attempt, Result)
POLL_SECONDS = 0.2


async def run_with_approvals(work: Callable[[], Awaitable[ResultT]], scope: Scope) -> ResultT:
    """Call `work` until it finishes or waits for approvals that nobody has decided.

    Each call resumes from the journal. The pending approvals are journaled, for `fleet approve` to find.
    """
    run, asked = scope.run, (scope / keys.ASKED).step
    already_asked: set[str] = set()
    while True:
        result = await work()
        own = _not_asked_below(result.approvals, scope) if result.approvals else ()
        await (asked.record(kinds.ASKED, own) if own else asked.forget())
        for approval in own:
            if run.approver and approval.id not in already_asked:
                await _ask(run.approver, approval, run)
                already_asked.add(approval.id)
        if not any(run.decisions.on(approval.id) for approval in result.approvals):
            return result


def _not_asked_below(approvals: tuple[Approval, ...], scope: Scope) -> tuple[Approval, ...]:
    """Return the approvals that no nested part or graph node has already asked for."""
    below = (
        record for record in scope.step.records(kinds.ASKED) if record.key != (scope / keys.ASKED).step.key
    )
    asked = {each.id for record in below for each in record.value}
    return tuple(approval for approval in approvals if approval.id not in asked)


async def _ask(approver: Approver, approval: Approval, run: Run) -> None:
    """Ask one question at a time. It is withdrawn if the call is decided from another terminal."""
    async with run.locks["person"]:
        if run.decisions.on(approval.id):
            return
        asking = asyncio.ensure_future(approver(approval))
        try:
            with run.ledger.paused():
                while not asking.done() and not run.decisions.on(approval.id):
                    await asyncio.wait([asking], timeout=POLL_SECONDS)
            if asking.done() and (decision := asking.result()):
                run.decisions.decide(approval.id, run.secrets.redact_json(decision))
        finally:
            asking.cancel()
            await asyncio.wait([asking])
