"""Starting a run and resuming one.

An execution is one process's work on a run. A run that was resumed twice has had three.
"""

import asyncio
import contextlib
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Collection
from dataclasses import replace
from typing import TypeVar

from fleet.loop.scope import AttemptExecutor, Scope
from fleet.models import ModelPool
from fleet.runtime.agent_edits import agent_file_hashes, edited_agents, restart
from fleet.runtime.assembly import RunCallbacks, open_scope
from fleet.runtime.branch import on_branch
from fleet.runtime.claims import claiming, require_resumable
from fleet.runtime.goal import record_answer, run_goal
from fleet.runtime.handovers import abandon_handovers
from fleet.runtime.monitoring import monitored, notify
from fleet.runtime.parking import ParkedListWriter
from fleet.runtime.preflight import preflight, reachable_agents, require_text
from fleet.runtime.report import outcomes_in, save_report, with_parked
from fleet.runtime.retrying import pass_on_hints, skip_dropped
from fleet.runtime.run_report import RunReport
from fleet.store import keys, kinds
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList
from fleet.store.records import Ending
from fleet.store.runs import RunFolder, RunHeader
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.types.errors import FleetError
from fleet.types.home import HomeConfig
from fleet.types.outcomes import Waiting
from fleet.types.run_request import RunRequest

Question = TypeVar("Question")
Answer = TypeVar("Answer")


async def start(
    home: HomeConfig,
    request: RunRequest,
    callbacks: RunCallbacks,
    remote_executor: AttemptExecutor | None = None,
    run_id: str | None = None,
) -> RunReport:
    """Check the request, make the run's folder, execute the run and return its report."""
    redact = Secrets.of(home).redact
    parts = tuple(replace(part, task=redact(part.task)) for part in request.parts)
    thread = request.thread and replace(request.thread, branch=request.branch)
    request = replace(request, goal=redact(request.goal), parts=parts, thread=thread)
    async with _model_pool(home, callbacks) as models:
        preflight(home, request, models)
        with contextlib.ExitStack() as stack:
            with claiming(request, home.state):
                folder = RunFolder.create(
                    home.state,
                    request,
                    agent_file_hashes(home, reachable_agents(home, request)),
                    home.rules.hash,
                    run_id,
                )
                stack.enter_context(folder.held())
            journal = stack.enter_context(contextlib.closing(Journal.open(folder.journal)))
            async with monitored(folder, home, callbacks.notify):
                report = await _execute(
                    home, folder, folder.header(), Step(journal), models, callbacks, remote_executor
                )
    await notify(folder, home, callbacks.notify)
    return report


async def resume(
    home: HomeConfig,
    folder: RunFolder,
    request: RunRequest,
    reply: str | None,
    callbacks: RunCallbacks,
    *,
    restart_edited: bool = False,
    as_retry: bool = False,
    remote_executor: AttemptExecutor | None = None,
) -> RunReport:
    """Continue a run and return its report.

    `request` is the run's own, perhaps with amended options, and `reply` answers the root's question. With
    `as_retry`, the run is an unfinished retry, and skips the items that have been dropped since.
    """
    async with _model_pool(home, callbacks) as models:
        preflight(home, request, models)
        with folder.held(), contextlib.closing(Journal.open(folder.journal)) as journal:
            header, step = replace(folder.header(), order=request), Step(journal)
            require_resumable(folder, home.state)
            if header.rules not in (None, home.rules.hash):
                callbacks.notify("The rule table has changed since this run began.")
            edited = edited_agents(home, folder.id, header.files, allowed=restart_edited)
            if as_retry:
                await skip_dropped(folder, step, home.state)
                await pass_on_hints(request, step)
            if reply is not None:
                ending = (step / keys.ENDING).read(kinds.ENDING)
                if not (ending and ending.question):
                    raise FleetError(f"Run {folder.id} has asked no question. Resume it without --answer.")
                require_text(reply, "answer")
                await record_answer(Secrets.of(home).redact(reply), step)
            async with monitored(folder, home, callbacks.notify):
                report = await _execute(
                    home, folder, header, step, models, callbacks, remote_executor, edited
                )
    await notify(folder, home, callbacks.notify)
    return report


@contextlib.asynccontextmanager
async def _model_pool(home: HomeConfig, callbacks: RunCallbacks) -> AsyncIterator[ModelPool]:
    async with contextlib.aclosing(ModelPool(home.env, home.concurrency, callbacks.notify)) as models:
        yield models


async def _execute(
    home: HomeConfig,
    folder: RunFolder,
    header: RunHeader,
    step: Step,
    models: ModelPool,
    callbacks: RunCallbacks,
    remote_executor: AttemptExecutor | None,
    edited: Collection[str] = (),
) -> RunReport:
    """Work on a locked run until it ends or waits. `edited` names the agents whose attempts restart."""
    request = header.order
    callbacks = replace(
        callbacks,
        approver=_record_pauses(callbacks.approver, step) if callbacks.approver else None,
        ask=_record_pauses(callbacks.ask, step) if callbacks.ask else None,
    )
    parked = ParkedListWriter(ParkedList(home.state), folder, request, step)
    scope = open_scope(
        home,
        request,
        folder,
        step,
        models=models,
        callbacks=callbacks,
        park=parked.park,
        remote_executor=remote_executor,
    )
    scope.emit("started", run_id=folder.id, goal=request.goal)
    await (step / keys.execution(step.count(kinds.EXECUTION) + 1)).record(kinds.EXECUTION, True)
    await (step / keys.ENDING).forget()
    await (remote_executor.begin if remote_executor else abandon_handovers)(scope)
    if edited:
        scope.emit("notice", text=f"Restarting the unfinished attempts of {', '.join(edited)}.")
        await restart(edited, step)
        header = replace(
            header,
            files=agent_file_hashes(
                home, [*reachable_agents(home, request), *map(home.agents.__getitem__, header.files)]
            ),
        )
    # Saved only after the restart, so that after a kill during it, a resume finds the edits again.
    if header != folder.header():
        folder.save_header(header)
    async with contextlib.aclosing(scope.run.servers), on_branch(scope) as scope:
        try:
            ending = await run_goal(request, scope)
            while await _can_continue(ending, scope, callbacks):
                ending = await run_goal(request, scope)
        except asyncio.CancelledError:
            await parked.flush()
            raise
    await parked.settle([*outcomes_in(step), *ending.unplanned(request.goal)])
    await (step / keys.ENDING).record(kinds.ENDING, ending)
    report = save_report(folder, header, step)
    scope.emit("finished", run_id=folder.id, status=report.status)
    return with_parked(report, home.state)


def _record_pauses(
    ask: Callable[[Question], Awaitable[Answer]], step: Step
) -> Callable[[Question], Awaitable[Answer]]:
    """Wrap a prompt to journal how long the person took. Reports and budgets leave that time out."""

    async def timed(question: Question) -> Answer:
        started = time.monotonic()
        try:
            return await ask(question)
        finally:
            pause = step / keys.pause(step.count(kinds.PAUSE) + 1)
            await pause.record(kinds.PAUSE, True, time.monotonic() - started)

    return timed


async def _can_continue(ending: Ending, scope: Scope, callbacks: RunCallbacks) -> bool:
    """Return whether a person now answers the question, or decided a call while other parts worked."""
    run = scope.run
    if ending.question and callbacks.ask:
        with run.ledger.paused():
            reply = await callbacks.ask(f"{ending.question}\n(Answer, or press Enter to leave it for later.)")
        if reply is not None:
            await record_answer(run.secrets.redact(reply), scope.step)
        return reply is not None
    waiting = [each for each in outcomes_in(scope.step) if isinstance(each, Waiting)]
    return any(run.decisions.on(approval.id) for each in waiting for approval in each.approvals)
