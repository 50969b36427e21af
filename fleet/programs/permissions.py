"""Deciding a program's permission requests. They are allowed, or with `mode: ask` they go to a person."""

import asyncio
import contextlib
from collections import Counter
from collections.abc import Callable, Iterator

from fleet.gate.approvals import run_with_approvals
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.approvals import Decision, digest
from fleet.types.agent import Agent
from fleet.types.messages import Json
from fleet.types.outcomes import Approval, Result, Wait
from fleet.types.program import PROGRAM, Program

_NOTE = "This is the program's own account of what it will do. The sandbox binds it either way."


class Permissions:
    """The requests of one run of a program. `denied` says whether a person refused any.

    If nobody decides a request at once, the program is ended. When it starts again, the same request gets the
    decision that was made meanwhile.
    """

    def __init__(self, agent: Agent, program: Program, scope: Scope) -> None:
        self.denied = False
        self._agent, self._scope = agent, scope
        self._asks = program.mode == "ask" and PROGRAM not in scope.run.decisions.approved_tools
        self._seen: Counter[str] = Counter()
        self._one_at_a_time = asyncio.Lock()

    async def settle_earlier(self) -> None:
        """Raise `Wait` if an earlier request is still undecided, so the program is not run in vain."""
        asked = (self._scope / keys.ASKED).step
        for approval in asked.read(kinds.ASKED) or () if self._asks else ():
            await self._decision(approval)
        await asked.forget()

    async def permit(self, request: Json, shown: Callable[[str], str], limit: asyncio.Timeout) -> bool:
        """Return whether a request is allowed, or raise `Wait`. The time `limit` stands still meanwhile."""
        if not self._asks:
            return True
        run, request = self._scope.run, _shown_within(request, shown)
        self._seen[what := digest(request)] += 1
        name = digest(run.id, self._scope.step.key, what, self._seen[what])[:8]
        async with self._one_at_a_time:
            with _paused(limit):
                approval = Approval(name, self._scope.part, self._agent.name, PROGRAM, request, _NOTE)
                decision = await self._decision(approval)
        self.denied = self.denied or not decision.approved
        return decision.approved

    async def _decision(self, approval: Approval) -> Decision:
        decisions = self._scope.run.decisions

        async def still_waiting() -> Result:
            return Result(approvals=() if decisions.on(approval.id) else (approval,))

        await run_with_approvals(still_waiting, self._scope)
        if (decision := decisions.on(approval.id)) is None:
            raise Wait([approval])
        return decision


def _shown_within(request: Json, shown: Callable[[str], str]) -> Json:
    """Return a request with each of its texts made fit to store."""

    def within(value: object) -> object:
        if isinstance(value, dict):
            return {shown(name): within(each) for name, each in value.items()}
        if isinstance(value, list):
            return [within(each) for each in value]
        return shown(value) if isinstance(value, str) else value

    return {name: within(value) for name, value in request.items()}


@contextlib.contextmanager
def _paused(limit: asyncio.Timeout) -> Iterator[None]:
    loop, deadline = asyncio.get_running_loop(), limit.when()
    if deadline is None or limit.expired():
        yield
        return
    left = deadline - loop.time()
    limit.reschedule(None)
    try:
        yield
    finally:
        limit.reschedule(loop.time() + left)
