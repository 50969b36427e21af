"""Running an attempt's tool calls: each is validated, approved if it must be, run once and journaled."""

import asyncio
import time
from collections.abc import Collection
from dataclasses import replace

from fleet.loop.approvals import ApprovalGuard
from fleet.loop.concurrency import run_concurrently
from fleet.loop.repetition import RepetitionGuard
from fleet.loop.scope import Scope
from fleet.loop.tool_output import redact_and_truncate
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.kinds import Kind
from fleet.store.records import ParkRequest, RefusedHosts, ToolCallRecord, ToolOutcome
from fleet.store.steps import Step
from fleet.tools.mcp import McpError
from fleet.tools.toolbox import Invocation
from fleet.types.agent import Agent
from fleet.types.errors import Reason, Stop, ToolError
from fleet.types.mcp import McpServer
from fleet.types.messages import ToolCall, ToolResult, ToolResults, ToolSpec
from fleet.types.outcomes import Approval, Parked, Part, Wait
from fleet.types.work import Evidence, Patch, describe_dropped
from fleet.workspace import PrivateCopy


class ToolRunner:
    """The runner of one attempt's tool calls.

    `evidence` collects what the calls did, whether they ran now or were read from the journal, and `paths`
    collects the files that they read or changed. `for_model` is false when the results are data for a graph,
    and so get no line numbers or notes.
    """

    def __init__(self, agent: Agent, scope: Scope, *, for_model: bool = True) -> None:
        self._for_model = for_model
        self._agent = agent
        self._scope = scope
        self._toolbox = scope.run.toolbox(agent, scope.run.home, scope.workspace)
        self._patch_to_restore: Patch | None = None
        self._restore_lock = asyncio.Lock()
        self._repetition = RepetitionGuard(agent.name)
        self._convention_tools = {
            name for name, tool in agent.built_in_tools.items() if tool.loads_conventions
        }
        self.evidence = Evidence()
        self.paths: set[str] = set()

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return self._toolbox.specs

    async def connect(self, tools: Collection[str]) -> None:
        """Fetch the descriptions of the MCP tools among these, so that they can be offered and validated."""
        agent = self._agent
        needed = {tool.server for name, tool in agent.mcp_tools.items() if name in tools}
        for found in await run_concurrently(
            _list_mcp_tools(agent, s, self._scope) for s in agent.servers if s in needed
        ):
            for spec in found:
                self._toolbox.add(spec, self._scope.run.servers)

    async def run(self, calls: tuple[ToolCall, ...], scope: Scope) -> ToolResults:
        """Run one turn's calls concurrently, except that each write runs alone and in order."""
        await self.connect([call.name for call in calls])
        outcomes: list[ToolOutcome] = []
        waiting: list[Approval] = []
        for batch in self._batches(calls, scope):
            if waiting:
                waiting += [approval for each in batch if (approval := self._pending_approval(*each))]
                continue
            for end in await run_concurrently(self._run_or_replay(*each) for each in batch):
                if isinstance(end, Approval):
                    waiting.append(end)
                else:
                    outcomes.append(end)
                    self.evidence += end.evidence
                    if not self._convention_tools.isdisjoint(end.evidence.tools):
                        self.paths.update(source.name for source in end.evidence.sources)
        if waiting:
            raise Wait(waiting)
        # Parking the whole task ends the attempt, so pieces that the same turn parks are handled first.
        requests = [outcome.parking for outcome in outcomes if outcome.parking]
        for parking in sorted(requests, key=lambda each: not each.task):
            await self._park(parking)
        results = tuple(
            ToolResult(call.id, call.name, self._content(outcome), outcome.is_error, outcome.images)
            for call, outcome in zip(calls, outcomes, strict=True)
        )
        return ToolResults(self._repetition.check(calls, results))

    async def catch_up(self) -> None:
        """After a resume, apply the journaled writes to the fresh private copy."""
        async with self._restore_lock:
            if self._patch_to_restore is not None and isinstance(self._scope.workspace, PrivateCopy):
                await self._scope.workspace.restore(self._patch_to_restore)
                self._patch_to_restore = None

    def _content(self, outcome: ToolOutcome) -> str:
        if not (self._for_model and outcome.evidence.dropped):
            return outcome.content
        lines = "".join(f"\n- {line}" for line in describe_dropped(outcome.evidence.dropped))
        return f"{outcome.content}\n\n[These changes are dropped, and will not reach the workspace:{lines}]"

    def _batches(self, calls: tuple[ToolCall, ...], scope: Scope) -> list[list[tuple[ToolCall, Scope]]]:
        batches: list[list[tuple[ToolCall, Scope]]] = [[]]
        for number, call in enumerate(calls, 1):
            placed = call, scope / keys.call(number)
            if call.name in self._agent.grants and self._agent.effect_of(call.name) == "write":
                batches += [[placed], []]
            else:
                batches[-1].append(placed)
        return batches

    def _pending_approval(self, call: ToolCall, scope: Scope) -> Approval | None:
        try:
            return ApprovalGuard(self._agent, self._toolbox.vet(call), scope).pending_approval()
        except ToolError:
            return None

    async def _run_or_replay(self, call: ToolCall, scope: Scope) -> ToolOutcome | Approval:
        if record := scope.step.read(kinds.TOOL):
            self._patch_to_restore = self._patch_to_restore if record.patch is None else record.patch
            self.paths.update(change.path for change in record.patch or ())
            return record.outcome
        try:
            invocation = replace(self._toolbox.vet(call), for_model=self._for_model)
        except ToolError as error:
            refusal = ToolOutcome(scope.run.secrets.redact(str(error)), is_error=True)
            return await self._record(scope.step, kinds.TOOL, call, refusal)
        started = time.monotonic()
        end = await ApprovalGuard(self._agent, invocation, scope).run(lambda: self._run(invocation, scope))
        if isinstance(end, Approval):
            return end
        patch = None
        if invocation.effect == "write" and isinstance(scope.workspace, PrivateCopy):
            await self.catch_up()
            known = set(scope.workspace.dropped)
            patch = await scope.workspace.changes()
            dropped = tuple(each for each in scope.workspace.dropped if each not in known)
            end = replace(end, evidence=replace(end.evidence, dropped=scope.run.secrets.redact_json(dropped)))
            self.paths.update(change.path for change in patch)
        if hosts := tuple(host for ran in end.evidence.commands for host in ran.refused_hosts):
            await (scope / keys.REFUSED).step.record(kinds.REFUSED, RefusedHosts(scope.part, hosts))
        kind = kinds.OUTSIDE if invocation.reaches_outside and patch is None else kinds.TOOL
        return await self._record(scope.step, kind, call, end, patch, time.monotonic() - started)

    async def _run(self, invocation: Invocation, scope: Scope) -> ToolOutcome:
        await self.catch_up()
        scope.emit("tool", agent=self._agent.name, tool=invocation.name, arguments=invocation.arguments)
        return redact_and_truncate(invocation.name, await self._toolbox.run(invocation), scope)

    async def _record(
        self,
        step: Step,
        kind: Kind[ToolCallRecord],
        call: ToolCall,
        outcome: ToolOutcome,
        patch: Patch | None = None,
        seconds: float = 0,
    ) -> ToolOutcome:
        payers = self._scope.payers
        self._scope.run.ledger.charge_time(payers, seconds)
        await step.record(kind, ToolCallRecord(call.name, call.arguments, outcome, patch, payers), seconds)
        return outcome

    async def _park(self, parking: ParkRequest) -> None:
        if not parking.task:
            raise Stop(Reason.DECLINED, parking.reason)
        name = keys.aside(digest(self._scope.part, parking.task)[:6])
        part = Part(self._scope.nested_id(name), self._agent.name, parking.task)
        aside = Parked(part, Reason.DECLINED, parking.reason)
        await self._scope.step.at(name).record(kinds.ASIDE, aside)
        await self._scope.run.park(aside)
        self.evidence += Evidence(parked=(f"{parking.task} Reason: {parking.reason}",))


async def _list_mcp_tools(agent: Agent, server: McpServer, scope: Scope) -> tuple[ToolSpec, ...]:
    """Return an agent's granted tools on one server. The list is fetched once a run, and journaled."""
    run, tools = scope.run, agent.mcp_tools
    names = {
        name: tools[name].name for name in agent.grants if name in tools and tools[name].server == server
    }

    async def ask() -> tuple[ToolSpec, ...]:
        try:
            specs = run.secrets.redact_json(await run.servers.describe(server, names.values()))
        except McpError as error:
            raise Stop(Reason.AGENT_ERROR, run.secrets.redact(str(error))) from None
        return tuple(replace(spec, name=name) for name, spec in zip(names, specs, strict=True))

    # A policy that was edited before a resume gets a key of its own.
    step = scope.step.at(keys.mcp_tools(agent.name, server.name, digest(names)[:8]))
    async with run.locks[step.key]:
        return await step.once(kinds.DESCRIBED, ask)
