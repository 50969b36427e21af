"""The starting command's side of an attempt on a worker. The journal, the budgets and the files stay here."""

import asyncio
import contextlib
from dataclasses import replace
from functools import partial

from fleet.distributed.attempt_request import AttemptRequest, WorkspaceSpec
from fleet.distributed.channel import batches, unpacked
from fleet.distributed.dispatcher import Dispatcher
from fleet.distributed.listener import WorkerConnection
from fleet.gate.judge import check_write_paths
from fleet.loop.scope import Scope
from fleet.loop.tool_output import full_output_path
from fleet.store import keys, kinds
from fleet.store.disk import write_atomically
from fleet.store.journal import Entry
from fleet.store.records import Attempt
from fleet.store.serialization import dump, load
from fleet.types.agent import Agent
from fleet.types.errors import FleetError, Reason, Stop
from fleet.types.messages import Json, Usage
from fleet.types.outcomes import Halt
from fleet.types.work import Patch, Task
from fleet.workspace import PrivateCopy
from fleet.workspace.paths import below
from fleet.workspace.tree import Snapshot

# The kinds of step that a worker may journal: under its attempt's key, and under keys that attempts share.
OWN = frozenset(
    each.name for each in (kinds.MODEL, *kinds.TOOL_CALLS, kinds.REMOTE_KEY, kinds.CHECKS, kinds.REFUSED)
)
SHARED = {
    kinds.ACTION.name: keys.is_external_call,
    kinds.DENIAL.name: keys.is_external_call,
    kinds.DESCRIBED.name: keys.is_mcp_tools,
    kinds.ASIDE.name: keys.is_aside,
}
NOTHING = Snapshot({}, frozenset(), frozenset())


class RemoteExecutor:
    """Runs attempts on workers, which together have at most `concurrency` model calls in flight."""

    def __init__(self, dispatcher: Dispatcher, concurrency: int) -> None:
        self._dispatcher = dispatcher
        self._in_flight = asyncio.Semaphore(concurrency)

    async def __call__(self, agent: Agent, task: Task, scope: Scope, copy: PrivateCopy | None) -> Attempt:
        try:
            files = await self._files(agent, scope, copy)
            serve = partial(
                self._serve, WorkerRequestHandler(agent, scope, copy, self._in_flight), task, files
            )
            return await self._dispatcher.hand_over(agent.name, f"{scope.run.id}/{scope.step.key}", serve)
        except Stop as stop:
            return Attempt(halt=Halt(stop.reason, stop.detail))

    async def _serve(
        self, handler: "WorkerRequestHandler", task: Task, files: WorkspaceSpec, call: WorkerConnection
    ) -> Attempt:
        call.channel.send(dump(AttemptRequest, _attempt_request(task, files, handler.scope)))
        try:
            return await handler.serve(call)
        except (ValueError, TypeError, KeyError) as error:
            raise Stop(Reason.AGENT_ERROR, f"What {call.worker} sent was refused: {error}") from None

    async def _files(self, agent: Agent, scope: Scope, copy: PrivateCopy | None) -> WorkspaceSpec:
        workspace, base = scope.workspace, NOTHING
        if copy or agent.grants or agent.checks:
            base = copy.base if copy else await workspace.snapshot()
        if base.borrowed:
            names = ", ".join(sorted(base.borrowed)[:5])
            self._dispatcher.say_once(f"Installed, ignored or very large, so not sent to workers: {names}.")
        bounds = workspace.context.bounds
        fenced = tuple(filter(None, (below(place, bounds.origin) for place in bounds.places)))
        name = await asyncio.to_thread(lambda: workspace.context.blobs.add(base.dump()))
        return WorkspaceSpec(
            name, copy is not None, bounds.repository is not None, fenced, workspace.test_command
        )


def _attempt_request(task: Task, files: WorkspaceSpec, scope: Scope) -> AttemptRequest:
    run, step = scope.run, scope.step
    calls = (each for each in step.at(keys.EXTERNAL_CALLS).entries() if not _is_another_parts(each, scope))
    return AttemptRequest(
        run=run.id,
        key=step.key,
        part=scope.part,
        payers=scope.payers,
        task=task,
        files=files,
        entries=(*step.entries(), *step.at(keys.MCP_SERVERS).entries(), *calls),
        actions=tuple(run.actions.get(scope.part, ())),
        decisions=run.decisions.made(),
        approved_tools=tuple(run.decisions.approved_tools),
        spent=_spent(scope),
        options=run.request.without_work(),
    )


def _spent(scope: Scope) -> str | None:
    try:
        scope.run.ledger.require_room(scope.payers)
    except Stop as stop:
        return stop.detail
    return None


def _is_another_parts(entry: Entry, scope: Scope) -> bool:
    """Whether the entry is an external call that another part made."""
    # This reads the raw line, so that a worker's entry is refused for its part before it is validated.
    return kinds.ACTION.matches(entry) and entry.value["part"] != scope.part


def _may_journal(entry: Entry, scope: Scope) -> bool:
    """A landing is never a worker's to journal: a resume would carry it out unchecked."""
    attempt, key = scope.step, entry.key
    if not keys.is_safe_path(key) or _is_another_parts(entry, scope):
        return False
    if entry.kind in SHARED:
        return SHARED[entry.kind](key)
    if key == (attempt / keys.PASSED).key:
        return kinds.PASSED.matches(entry)
    return entry.kind in OWN and keys.is_under(key, attempt.key) and not keys.is_landing_of(key, attempt.key)


class WorkerRequestHandler:
    """Serves the requests of the worker that makes one attempt, checking that each is allowed."""

    def __init__(
        self, agent: Agent, scope: Scope, copy: PrivateCopy | None, in_flight: asyncio.Semaphore
    ) -> None:
        self._agent, self.scope, self._copy, self._in_flight = agent, scope, copy, in_flight
        self._blobs = scope.workspace.context.blobs
        self._hold = contextlib.AsyncExitStack()
        self._diffs: dict[Patch, str] = {}

    async def serve(self, call: WorkerConnection) -> Attempt:
        async with self._hold:
            while True:
                message, body = await call.channel.receive()
                if "failed" in message:
                    raise FleetError(f"On {call.worker}: {message['failed']}")
                if "made" in message:
                    return await self._vetted(message["made"])
                answer, content = await self._answer(message, body)
                if "number" in message:
                    answer = {"spent": _spent(self.scope), **answer, "number": message["number"]}
                    call.channel.send(answer, content)

    async def _answer(self, message: Json, body: bytes) -> tuple[Json, bytes]:
        match message:
            case {"event": kind, "data": data}:
                self.scope.emit(kind, **self.scope.run.secrets.redact_json(data))
            case {"get": names}:
                sizes, content = await asyncio.to_thread(next, batches(self._blobs.each(names)))
                return {"sizes": sizes}, content
            case {"put": sizes}:
                await asyncio.to_thread(lambda: self._blobs.put(unpacked(sizes, body)))
            case {"admit": agent, "most": most}:
                return await self._admit(agent, load(Usage, most)), b""
            case {"release": True}:
                await self._hold.aclose()
            case _:
                await self._record(load(Entry, message["step"]), body)
        return {}, b""

    async def _admit(self, agent: str, most: Usage) -> Json:
        """The room is held until the call's step arrives, or its failure, or the channel breaks."""
        scope = self.scope
        try:
            await self._hold.enter_async_context(
                scope.run.ledger.admit(scope.payers, scope.part, agent, most)
            )
        except Stop as stop:
            return {"spent": stop.detail}
        await self._hold.enter_async_context(self._in_flight)
        return {}

    async def _record(self, entry: Entry, output: bytes) -> None:
        run, step = self.scope.run, self.scope.step
        if not _may_journal(entry, self.scope):
            raise ValueError(f"the step {entry.key!r} is not this attempt's.")
        entry = replace(entry, value=run.secrets.redact_json(entry.value))
        if call := kinds.MODEL.read(entry):
            run.ledger.charge(call, entry.seconds)
            if not keys.lost_try.matches(keys.last_segment(entry.key)):
                await self._hold.aclose()
        elif any(kind.matches(entry) for kind in kinds.TOOL_CALLS):
            run.ledger.charge_time(self.scope.payers, entry.seconds)
        elif taken := kinds.ACTION.read(entry):
            run.actions[taken.part] = taken.after(run.actions[taken.part])
        elif kinds.PASSED.matches(entry):
            entry = replace(entry, value=dump(Attempt, await self._vetted(entry.value)))
        if output:
            whole = run.secrets.redact(output.decode(errors="replace"))
            write_atomically(full_output_path(run.folder, entry.key), whole.encode())
        await step.at(entry.key).record_copy(entry)
        if aside := kinds.ASIDE.read(entry):
            await run.park(aside)

    async def _vetted(self, value: Json) -> Attempt:
        """The diff is drawn here from the patch, so what is shown is what would land."""
        secrets, copy = self.scope.run.secrets, self._copy
        made = replace(load(Attempt, secrets.redact_json(value)), parts=(), conflict=None, diff="")
        # A person's decision is kept in a file that is named after the id.
        if not all(approval.id.isalnum() for approval in made.approvals):
            raise ValueError("an approval's id may hold only letters and digits.")
        if not made.patch:
            return made
        if copy is None or any(change.before != copy.base.files.get(change.path) for change in made.patch):
            raise ValueError("its patch is not of the files that it was given.")
        if refused := copy.refused(made.patch):
            raise ValueError(f"{refused} is protected or outside the workspace.")
        if made.verdict and made.verdict.passed and (missed := check_write_paths(self._agent, made.patch)):
            raise ValueError(missed[0].detail)
        if made.patch not in self._diffs:
            self._diffs[made.patch] = secrets.redact(await asyncio.to_thread(copy.diff, made.patch))
        return replace(made, diff=self._diffs[made.patch])
