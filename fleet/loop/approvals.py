"""A person's say over one call, and the rule that an external call is never made twice."""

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
UNKNOWN = "(cut short: its outcome is unknown)"


def actions_under(scope: Scope) -> tuple[Action, ...]:
    """The external calls of a part and of the parts nested in it, each once."""
    calls = {
        digest(action.tool, action.arguments): action
        for part, actions in scope.run.actions.items()
        if f"{part}/".startswith(f"{scope.part}/")
        for action in actions
    }
    return tuple(calls.values())


def inherit_actions(scope: Scope, parts: Iterable[str]) -> None:
    """Bind an orchestrator's parts by the calls that were made for its task in an earlier run."""
    actions = scope.run.actions
    for part in parts:
        known = actions.get(scope.part, [])
        for action in actions[part]:
            known = ActionRecord(part, action).after(known)
        actions[part] = known


class ApprovalGuard:
    def __init__(self, agent: Agent, invocation: Invocation, scope: Scope) -> None:
        self._agent, self._call, self._scope = agent, invocation, scope
        self._external = invocation.effect == "external"

    def needed(self) -> Approval | None:
        """The approval that this call still waits for."""
        approval = self._approval()
        return approval if approval and not self._scope.run.decisions.on(approval.id) else None

    async def run(self, tool: Callable[[], Awaitable[ToolOutcome]]) -> ToolOutcome | Approval:
        if not (self._call.needs_approval or self._external):
            return await tool()
        async with self._scope.run.locks[self._same_call.key]:
            if earlier := self._earlier():
                return earlier
            if approval := self._approval():
                decision = self._scope.run.decisions.on(approval.id)
                if decision is None:
                    return approval
                if not decision.approved:
                    return await self._deny(approval, decision.reason)
            return await (self._act(tool) if self._external else tool())

    @property
    def _same_call(self) -> Step:
        """One key for this tool and these arguments in this part, whatever the attempt or turn."""
        name = digest(self._scope.part, self._call.name, self._call.arguments)
        return self._scope.step.at(keys.external_call(name))

    def _earlier(self) -> ToolOutcome | None:
        if denial := (self._same_call / keys.DENIED).read(kinds.DENIAL):
            return denial
        for action in self._scope.run.actions.get(self._scope.part, ()):
            if self._is(action) and action.result != UNKNOWN:
                evidence = Evidence(tools=(action.tool,), actions=(action,))
                return ToolOutcome(action.result, action.failed, evidence)
        return None

    def _approval(self) -> Approval | None:
        if not (self._call.needs_approval or self._external) or self._earlier():
            return None
        run, call = self._scope.run, self._call
        cut_short = any(self._is(action) for action in run.actions.get(self._scope.part, ()))
        if not cut_short and call.name in run.decisions.approved_tools:
            return None
        name = digest(run.id, self._scope.step.key, self._next_start().key)[:8]
        note = CUT_SHORT if cut_short else None
        return Approval(name, self._scope.part, self._agent.name, call.name, call.arguments, note)

    def _is(self, action: Action) -> bool:
        return (action.tool, action.arguments) == (self._call.name, self._call.arguments)

    def _next_start(self) -> Step:
        starts = (self._same_call / keys.call_start(number) for number in itertools.count(1))
        return next(start for start in starts if not start.done)

    async def _deny(self, approval: Approval, reason: str | None) -> ToolOutcome:
        said = "It was cut short earlier and may have had its effect. " if approval.note else ""
        text = f"{said}A person denied this call{f': {reason}' if reason else '.'} Do not try it again."
        denial = ToolOutcome(text, is_error=True, evidence=Evidence(denied=(self._call.name,)))
        await (self._same_call / keys.DENIED).record(kinds.DENIAL, denial)
        return denial

    async def _act(self, tool: Callable[[], Awaitable[ToolOutcome]]) -> ToolOutcome:
        self._scope.run.ledger.require_room(self._scope.payers)
        start = self._next_start()
        await self._note(start, UNKNOWN)
        outcome = await tool()
        action = await self._note(start, outcome.content, outcome.is_error)
        return replace(outcome, evidence=replace(outcome.evidence, actions=(action,)))

    async def _note(self, step: Step, result: str, failed: bool = False) -> Action:
        taken = ActionRecord(self._scope.part, Action(self._call.name, self._call.arguments, result, failed))
        actions = self._scope.run.actions
        actions[taken.part] = taken.after(actions[taken.part])
        await step.record(kinds.ACTION, taken)
        return taken.action
