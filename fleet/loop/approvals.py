"""Approval of tool calls, and the rule that an external call is never made twice."""

import itertools
from collections.abc import Awaitable, Callable, Iterable
from dataclasses import replace

from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.records import ActionRecord, ToolOutcome
from fleet.store.steps import Step
from fleet.tools.toolbox import Invocation
from fleet.types.agent import Agent
from fleet.types.outcomes import Approval
from fleet.types.work import Action, Evidence

CUT_SHORT = (
    "This call was started and cut short, so it may or may not have had its effect. "
    "Approve to make it again; deny to go on without."
)
UNKNOWN_OUTCOME = "(cut short: its outcome is unknown)"


def actions_under(scope: Scope) -> tuple[Action, ...]:
    """Return the external calls made by a part and the parts nested in it, without duplicates."""
    calls = {
        digest(action.tool, action.arguments): action
        for part, actions in scope.run.actions.items()
        if f"{part}/".startswith(f"{scope.part}/")
        for action in actions
    }
    return tuple(calls.values())


def inherit_actions(scope: Scope, parts: Iterable[str]) -> None:
    """Give an orchestrator's parts the external calls of an earlier run of its task, so none is repeated."""
    actions = scope.run.actions
    for part in parts:
        known = actions.get(scope.part, [])
        for action in actions[part]:
            known = ActionRecord(part, action).after(known)
        actions[part] = known


class ApprovalGuard:
    """The guard around one tool call. It waits for approval if needed, and journals an external call."""

    def __init__(self, agent: Agent, invocation: Invocation, scope: Scope) -> None:
        self._agent, self._call, self._scope = agent, invocation, scope
        self._external = invocation.effect == "external"

    def pending_approval(self) -> Approval | None:
        """Return the approval that this call is still waiting for, if any."""
        approval = self._approval()
        return approval if approval and not self._scope.run.decisions.on(approval.id) else None

    async def run(self, tool: Callable[[], Awaitable[ToolOutcome]]) -> ToolOutcome | Approval:
        """Run the call if it may run. Otherwise return its earlier outcome, a denial or an approval."""
        if not (self._call.needs_approval or self._external):
            return await tool()
        async with self._scope.run.locks[self._call_step.key]:
            if earlier := self._earlier_outcome():
                return earlier
            if approval := self._approval():
                decision = self._scope.run.decisions.on(approval.id)
                if decision is None:
                    return approval
                if not decision.approved:
                    return await self._deny(approval, decision.reason)
            return await (self._run_external(tool) if self._external else tool())

    @property
    def _call_step(self) -> Step:
        """The step for this tool and these arguments in this part, shared by every attempt and turn."""
        name = digest(self._scope.part, self._call.name, self._call.arguments)
        return self._scope.step.at(keys.external_call(name))

    def _earlier_outcome(self) -> ToolOutcome | None:
        if denial := (self._call_step / keys.DENIED).read(kinds.DENIAL):
            return denial
        for action in self._scope.run.actions.get(self._scope.part, ()):
            if self._is_same_call(action) and action.result != UNKNOWN_OUTCOME:
                evidence = Evidence(tools=(action.tool,), actions=(action,))
                return ToolOutcome(action.result, action.failed, evidence)
        return None

    def _approval(self) -> Approval | None:
        if not (self._call.needs_approval or self._external) or self._earlier_outcome():
            return None
        run, call = self._scope.run, self._call
        cut_short = any(self._is_same_call(action) for action in run.actions.get(self._scope.part, ()))
        if not cut_short and call.name in run.decisions.approved_tools:
            return None
        name = digest(run.id, self._scope.step.key, self._next_start().key)[:8]
        note = CUT_SHORT if cut_short else None
        return Approval(name, self._scope.part, self._agent.name, call.name, call.arguments, note)

    def _is_same_call(self, action: Action) -> bool:
        return (action.tool, action.arguments) == (self._call.name, self._call.arguments)

    def _next_start(self) -> Step:
        starts = (self._call_step / keys.call_start(number) for number in itertools.count(1))
        return next(start for start in starts if not start.done)

    async def _deny(self, approval: Approval, reason: str | None) -> ToolOutcome:
        prefix = "It was cut short earlier and may have had its effect. " if approval.note else ""
        text = f"{prefix}A person denied this call{f': {reason}' if reason else '.'} Do not try it again."
        denial = ToolOutcome(text, is_error=True, evidence=Evidence(denied=(self._call.name,)))
        await (self._call_step / keys.DENIED).record(kinds.DENIAL, denial)
        return denial

    async def _run_external(self, tool: Callable[[], Awaitable[ToolOutcome]]) -> ToolOutcome:
        """Make an external call. It is journaled before and after, so that a crash in between is noticed."""
        self._scope.run.ledger.require_room(self._scope.payers)
        start = self._next_start()
        await self._record_action(start, UNKNOWN_OUTCOME)
        outcome = await tool()
        action = await self._record_action(start, outcome.content, outcome.is_error)
        return replace(outcome, evidence=replace(outcome.evidence, actions=(action,)))

    async def _record_action(self, step: Step, result: str, failed: bool = False) -> Action:
        record = ActionRecord(self._scope.part, Action(self._call.name, self._call.arguments, result, failed))
        actions = self._scope.run.actions
        actions[record.part] = record.after(actions[record.part])
        await step.record(kinds.ACTION, record)
        return record.action
