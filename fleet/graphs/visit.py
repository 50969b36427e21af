"""The context that a node's action runs in, and the journaling of what it did."""

import asyncio
import time
from collections import ChainMap
from collections.abc import Awaitable, Callable, Iterator, Mapping
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fleet.gate.copies import enter_copy
from fleet.gate.judge import check_write_paths
from fleet.graphs.spec import GraphNode, NodeAction, Template
from fleet.graphs.state import NO_EVIDENCE, GraphState
from fleet.graphs.templates import as_text, fill, holds
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.kinds import Kind
from fleet.store.records import Conflict, DecisionRecord, NodeRecord
from fleet.types.agent import Agent
from fleet.types.errors import Reason, Stop
from fleet.types.outcomes import RESUMABLE_REASONS, Halt, Outcome, all_final
from fleet.types.work import Evidence, merge_evidence
from fleet.workspace import land

T = TypeVar("T")


class VisitLog:
    """What a visit produced besides its value: evidence, the outcomes of gated parts, and decisions.

    Each sub-step has a child log. Children keep the order in which they were started, whichever ends first.
    """

    def __init__(self, parent: "VisitLog | None" = None) -> None:
        self.own_evidence: list[Evidence] = []
        self.own_parts: list[Outcome] = []
        self.decisions: list[str] = []
        self.parent = parent
        self._children: list[VisitLog] = []
        if parent:
            parent._children.append(self)

    @property
    def evidence(self) -> Evidence:
        """The evidence of this log and all below it."""
        found = [each for log in self._walk() for each in log.own_evidence]
        return merge_evidence(found) if found else NO_EVIDENCE

    @property
    def parts(self) -> tuple[Outcome, ...]:
        """The outcomes in this log and all below it."""
        return tuple(each for log in self._walk() for each in log.own_parts)

    def pop_parts(self) -> tuple[Outcome, ...]:
        """Return `parts`, and remove them from the logs."""
        parts = self.parts
        for log in self._walk():
            log.own_parts.clear()
        return parts

    def _walk(self) -> Iterator["VisitLog"]:
        yield self
        for log in self._children:
            yield from log._walk()


@dataclass(frozen=True, slots=True)
class Visit:
    """One execution of a node, or one item or sub-step of it.

    `agent` owns the graph. `label` names the visit within the graph, as in `scan-1.item-3`. `values` are
    extra variables that take precedence over the state, such as `item`.
    """

    node: GraphNode
    agent: Agent
    scope: Scope
    state: GraphState
    label: str
    log: VisitLog = field(default_factory=VisitLog)
    values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def state_and_values(self) -> Mapping[str, Any]:
        """All that a function may take: the graph's state, and this step's own values."""
        return ChainMap(self.values, self.state) if self.values else self.state  # type: ignore[arg-type]

    @property
    def variables(self) -> Mapping[str, Any]:
        """All that a template may use. A channel named `test_command` hides the project's command."""
        project = {"test_command": self.scope.workspace.test_command or ""}
        return ChainMap(self.state_and_values, project)  # type: ignore[arg-type]

    def render(self, template: Template, /, **more: Any) -> str:
        return fill(template, ChainMap(more, self.variables))  # type: ignore[arg-type]

    def holds(self, when: Template) -> bool:
        return holds(when, self.variables)

    def input_text(self) -> str:
        """Return the node's `input`. With none, return the item, or else the graph's task."""
        if "input" in self.values:
            return as_text(self.values["input"])
        if self.node.input:
            return self.render(self.node.input)
        return as_text(self.values.get("item", self.state.task.text))

    def evidence_so_far(self) -> Evidence:
        """Return the evidence of earlier visits, and of the nearest enclosing step that has any."""
        log = self.log
        while log.parent and log.evidence is NO_EVIDENCE:
            log = log.parent
        return merge_evidence([self.state.evidence, log.evidence])

    def report_decision(self, text: str) -> None:
        """Put a decision in the run's report."""
        self.log.decisions.append(text)
        self.scope.emit("decision", node=self.node.name, text=text)

    def child(self, name: str, /, **values: Any) -> "Visit":
        """Return a sub-step. Its name must be the same whenever the same work is done, and hold no slash."""
        scope, label = self.scope / name, f"{self.label}.{name}"
        values = {**self.values, **values}
        return Visit(self.node, self.agent, scope, self.state, label, VisitLog(self.log), values)

    async def run(self, action: NodeAction) -> Any:
        """Run an action, if the budget allows. A pattern's sub-steps each check the budget themselves."""
        if not action.is_pattern:
            self.scope.run.ledger.require_room(self.scope.payers)
        return await action.run(self)

    async def run_sub_step(self, action: NodeAction, name: str, /, **values: Any) -> Any:
        """Run an action as a journaled sub-step. A value named `input` replaces the node's own input."""
        return await self.child(name, **values).once(kinds.SUB_STEP, lambda inner: inner.run(action))

    async def in_own_copy(self, writer: Agent, scope: Scope, work: Callable[[Scope], Awaitable[T]]) -> T:
        """Do work that writes files in a private copy of the workspace, and merge its changes back.

        After a conflict the work is done once more, on top of what other nodes have written by then.
        """
        value, conflict = await _work_and_merge(writer, scope / keys.fork(1), work)
        if conflict:
            self.report_decision(
                f"Its changes collided with another node's, so it was done again. {conflict.detail}"
            )
            self.log.pop_parts()
            value, conflict = await _work_and_merge(writer, scope / keys.fork(2), work)
        if conflict:
            raise Stop(Reason.MERGE_CONFLICT, conflict.detail)
        return value

    async def once(self, kind: Kind[NodeRecord], work: Callable[["Visit"], Awaitable[Any]]) -> Any:
        """Return the journaled value, or raise the journaled failure. With neither, do the work first."""
        if record := self.scope.step.read(kinds.NODE):
            self.log.own_evidence += filter(None, [record.evidence])
            self.log.own_parts += record.parts
        else:
            record = await self._run_and_journal(kind, work)
        if record.halt:
            raise Stop(record.halt.reason, record.halt.detail)
        return record.value

    def to_record(self, value: Any, halt: Halt | None) -> NodeRecord:
        evidence = self.log.evidence
        kept = None if evidence is NO_EVIDENCE else evidence
        return NodeRecord(self.agent.name, self.node.name, value, halt, kept, self.log.parts)

    async def _run_and_journal(
        self, kind: Kind[NodeRecord], work: Callable[["Visit"], Awaitable[Any]]
    ) -> NodeRecord:
        """A failure that a resume could mend is not journaled, so that the work is tried again."""
        step, redact = self.scope.step, self.scope.run.secrets.redact_json
        started, value, halt = time.monotonic(), None, None
        try:
            value = redact(await work(self))
        except Stop as stop:
            halt = Halt(stop.reason, redact(stop.detail))
        except asyncio.CancelledError:
            # Users' code can raise it. Left alone, the branch would end as if it had passed.
            if (task := asyncio.current_task()) and task.cancelling():
                raise
            halt = Halt(Reason.AGENT_ERROR, "Its code raised CancelledError.")
        finally:
            for text in redact(self.log.decisions):
                decision = DecisionRecord(self.scope.part, self.node.name, text)
                await (step / keys.decision(digest(text))).record(kinds.DECISION, decision)
        record = self.to_record(value, halt)
        if not (halt and halt.reason in RESUMABLE_REASONS) and all_final(record.parts):
            await step.record(kind, record, time.monotonic() - started)
        return record


async def _work_and_merge(
    writer: Agent, scope: Scope, work: Callable[[Scope], Awaitable[T]]
) -> tuple[T, Conflict | None]:
    copy, inside = await enter_copy(scope)
    try:
        value = await work(inside)
        patch = await copy.changes()
        if missed := check_write_paths(writer, patch):
            raise Stop(Reason.FAILED_GRADING, missed[0].detail)
        end = await land(copy, patch, scope.workspace, scope.step / keys.LANDING) if patch else None
    finally:
        await copy.discard()
    return value, end if isinstance(end, Conflict) else None
