"""The starting command's side of an attempt: handing it to a workflow, and collecting it from there."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from dataclasses import astuple, replace
from functools import partial
from typing import Any, TypeVar

from fleet.distributed.collecting import collect_progress, vetted
from fleet.distributed.dispatcher import Dispatcher, job_id
from fleet.distributed.messages import AttemptRequest, AttemptResult
from fleet.distributed.mirror import BlobMirror
from fleet.distributed.queue import JobEnded, JobMissing
from fleet.distributed.requests import RequestBuilder
from fleet.distributed.requirements import files_in
from fleet.distributed.shares import reserve_shares
from fleet.gate.attempt import produce_and_judge
from fleet.loop.concurrency import run_concurrently
from fleet.loop.scope import Scope
from fleet.models import worst_case_usage
from fleet.runtime.handovers import handover_of, open_handovers, record_handover
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.budget import Reservation
from fleet.store.records import Attempt, Handover
from fleet.store.serialization import dump, load
from fleet.types.agent import Agent
from fleet.types.errors import FleetError, Reason, Stop
from fleet.types.outcomes import Halt
from fleet.types.work import Task
from fleet.workspace import PrivateCopy

T = TypeVar("T")

LOST = (
    "Temporal no longer has this attempt, which may have made external calls that are not recorded. "
    "Check what it did before you retry it."
)


class RemoteExecutor:
    """Runs attempts on workers, `concurrency` at a time. With `only_collects`, new ones are made here."""

    def __init__(self, dispatcher: Dispatcher, *, only_collects: bool = False) -> None:
        self._dispatcher, self._only_collects = dispatcher, only_collects
        self._starting: set[str] = set()

    async def begin(self, scope: Scope) -> None:
        """Take back the attempts of an earlier execution that cannot simply be attached to later."""
        run, store = scope.run, self._dispatcher.store
        self._mirror = BlobMirror(store, scope.workspace.context.blobs, run.secrets)
        self._requests = RequestBuilder(store, self._mirror, self._dispatcher.say_once)
        self._slots = asyncio.Semaphore(run.home.concurrency)
        self._terms = digest(files_in(run.home.path, False), run.request.model, astuple(run.request.budget))
        # Nothing may be spent while the shares of a budget are out.
        everything = self._only_collects or run.ledger.has_budgets
        await run_concurrently(
            self._watch(each, scope, self._take_back(each, scope, let_finish=each.terms == self._terms))
            for each in open_handovers(scope.step)
            if everything or each.terms != self._terms
        )

    async def __call__(self, agent: Agent, task: Task, scope: Scope, copy: PrivateCopy | None) -> Attempt:
        if passed := (scope / keys.PASSED).step.read(kinds.PASSED):
            return passed
        try:
            async with self._slots:
                made = await self._attach(scope)
                if made is None and not self._only_collects:
                    made = await self._make(agent, task, scope, copy)
            if made is not None:
                return await vetted(made, agent, scope, copy)
        except Stop as stop:  # The files that it would be given are over a limit.
            return Attempt(halt=Halt(stop.reason, stop.detail))
        except ValueError as error:
            return _refused(error)
        return await produce_and_judge(agent, task, scope, copy)

    async def _attach(self, scope: Scope) -> Attempt | None:
        """Return the final result of an attempt that an earlier execution handed over, if it has one."""
        earlier = handover_of(scope.step)
        if earlier and earlier.is_open:
            result = await self._watch(earlier, scope, self._collect(earlier, scope, again=True))
            return result.made if result.made.settled else None
        return Attempt(halt=Halt(Reason.AGENT_ERROR, LOST)) if earlier and earlier.state == "lost" else None

    async def _make(self, agent: Agent, task: Task, scope: Scope, copy: PrivateCopy | None) -> Attempt:
        """Hand the attempt over, and again whenever it has spent its share of a budget that has room."""
        ledger, needed = scope.run.ledger, Reservation()
        while True:
            usual = ledger.reservation(agent.name, worst_case_usage(agent.model, 0))
            needed = Reservation(*map(max, astuple(usual), astuple(needed)))
            async with reserve_shares(scope, needed) as (shares, has_room):
                handover = self._next_handover(agent, scope)
                request = partial(self._requests.build, agent, task, scope, copy, shares)
                result = await self._watch(handover, scope, self._hand_over(handover, agent, scope, request))
            if not (result.needed and has_room):
                return result.made
            needed = result.needed

    def _next_handover(self, agent: Agent, scope: Scope) -> Handover:
        earlier, queue = handover_of(scope.step), self._dispatcher.queue
        number = earlier.number + 1 if earlier else 1
        return Handover(
            workflow=job_id(f"{scope.run.id}/{scope.step.key}", number),
            number=number,
            attempt=scope.step.key,
            part=scope.part,
            payers=scope.payers,
            external=bool(agent.remote) or any(agent.effect_of(tool) == "external" for tool in agent.grants),
            terms=self._terms,
            address=queue.address,
            namespace=queue.client.namespace,
            store=self._dispatcher.store.url,
        )

    async def _hand_over(
        self, handover: Handover, agent: Agent, scope: Scope, request: Callable[[], Awaitable[AttemptRequest]]
    ) -> AttemptResult:
        message = dump(AttemptRequest, await request())
        await record_handover(scope.step, handover)
        summary = f"{agent.name} on part {scope.part} of run {scope.run.id}"
        self._starting.add(handover.workflow)
        await self._dispatcher.start(handover.workflow, summary, agent.name, message)
        self._starting.remove(handover.workflow)
        await record_handover(scope.step, handover := replace(handover, state="started"))
        return await self._collect(handover, scope)

    async def _collect(self, handover: Handover, scope: Scope, *, again: bool = False) -> AttemptResult:
        """Journal a workflow's steps as they come, close the handover, and return how the attempt ended."""
        scope = replace(
            scope, step=scope.step.at(handover.attempt), part=handover.part, payers=handover.payers
        )
        progress, failure = partial(collect_progress, scope, self._mirror), None
        closed = replace(handover, state="closed")
        try:
            message = await self._dispatcher.follow(handover.workflow, progress, again=again)
            failure = message.get("failed")
            result = AttemptResult(Attempt()) if failure else load(AttemptResult, message["made"])
            await self._mirror.receive(result.packs)
        except JobEnded as ended:
            result = AttemptResult(Attempt(halt=Halt(Reason.REMOTE_ERROR, str(ended))))
            if isinstance(ended, JobMissing) and handover.external and handover.state == "started":
                closed = replace(handover, state="lost")
                result = AttemptResult(Attempt(halt=Halt(Reason.AGENT_ERROR, LOST)))
        except (ValueError, TypeError, KeyError) as error:
            await self._dispatcher.terminate(handover.workflow)
            result = AttemptResult(_refused(error))
        await record_handover(scope.step, closed)
        if failure:
            raise FleetError(f"On {message['worker']}: {failure}")
        return result

    async def _take_back(self, handover: Handover, scope: Scope, *, let_finish: bool = False) -> None:
        """End a workflow, and journal the steps that it finished."""
        while let_finish and await self._dispatcher.is_held(handover.workflow):
            self._dispatcher.say_once("Waiting for the attempts that workers are still making.")
            await asyncio.sleep(1)
        await self._dispatcher.terminate(handover.workflow)
        latest = handover_of(scope.step.at(handover.attempt))
        # A start that was just cut short may still arrive, so it is left for the next execution to collect.
        if latest and latest.is_open and latest.workflow not in self._starting:
            await self._collect(latest, scope, again=True)

    async def _watch(self, handover: Handover, scope: Scope, work: Coroutine[Any, Any, T]) -> T:
        return await self._dispatcher.watch(
            handover.workflow, work, partial(self._take_back, handover, scope)
        )


def _refused(error: Exception) -> Attempt:
    return Attempt(halt=Halt(Reason.AGENT_ERROR, f"What its worker sent was refused: {error}"))
