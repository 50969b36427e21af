"""One visit of a node, or one sub-step of it: what an action is given to work with."""

import asyncio
import time
from collections import ChainMap
from collections.abc import Awaitable, Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

from fleet.graphs.actions import act
from fleet.graphs.fan_out import fan_out
from fleet.graphs.loading.templates import fill, holds
from fleet.graphs.spec import Basic, GraphNode, Template
from fleet.graphs.state import GraphState
from fleet.graphs.trail import NO_EVIDENCE, VisitLog
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.kinds import Kind
from fleet.store.records import DecisionRecord, NodeRecord
from fleet.types.agent import Agent
from fleet.types.errors import Reason, Stop
from fleet.types.outcomes import RESUMABLE_REASONS, Halt, all_final

T = TypeVar("T")


@dataclass(frozen=True, slots=True)
class Visit:
    """`agent` is the graph's folder. `label` names this visit in its graph, as in `scan-1.item-3`.

    `values` are laid over the state, as `item` is. Work that cannot go on raises `Stop`, or `Wait`.
    """

    node: GraphNode
    agent: Agent
    scope: Scope
    state: GraphState
    label: str
    trail: VisitLog = field(default_factory=VisitLog)
    values: Mapping[str, Any] = field(default_factory=dict)

    @property
    def names(self) -> Mapping[str, Any]:
        """All that a template may use."""
        return ChainMap(self.values, self.state) if self.values else self.state  # type: ignore[arg-type]

    def render(self, template: Template, /, **more: Any) -> str:
        return fill(template, ChainMap(more, self.names))  # type: ignore[arg-type]

    def holds(self, when: Template, /, **more: Any) -> bool:
        return holds(when, ChainMap(more, self.names))  # type: ignore[arg-type]

    async def perform(self, action: Basic, name: str, /, **values: Any) -> Any:
        """Run a basic action as a journaled sub-step. The value `input` stands in for the node's own."""
        return await self.below(name, **values).once(kinds.SUB_STEP, lambda inner: act(action, inner))

    async def fan_out(
        self,
        items: Sequence[T],
        work: Callable[["Visit", T], Awaitable[Any]],
        width: int | None = None,
        name: str = "item",
    ) -> list[Any]:
        """Each item's value, which must be plain JSON, or its `Failure`, which is parked. In their order.

        `work` gets a visit of its own for each item. Two fan-outs of one visit need different names.
        """
        return await fan_out(self, items, work, width, name)

    def decide(self, text: str) -> None:
        """Put a decision in the run's report."""
        self.trail.decisions.append(text)
        self.scope.emit("decision", node=self.node.name, text=text)

    def below(self, name: str, /, **values: Any) -> "Visit":
        """A sub-step. Its name must be the same whenever the same work is done, and hold no slash."""
        scope, label = self.scope / name, f"{self.label}.{name}"
        values = {**self.values, **values}
        return Visit(self.node, self.agent, scope, self.state, label, VisitLog(self.trail), values)

    async def once(self, kind: Kind[NodeRecord], work: Callable[["Visit"], Awaitable[Any]]) -> Any:
        """The journaled value or failure if there is one. Else do the work, and journal how it ended."""
        if done := self.scope.step.read(kinds.NODE):
            self.trail.found += filter(None, [done.evidence])
            self.trail.ended += done.parts
        else:
            done = await self._do(kind, work)
        if done.halt:
            raise Stop(done.halt.reason, done.halt.detail)
        return done.value

    def ended(self, value: Any, halt: Halt | None) -> NodeRecord:
        evidence = self.trail.evidence
        kept = None if evidence is NO_EVIDENCE else evidence
        return NodeRecord(self.agent.name, self.node.name, value, halt, kept, self.trail.parts)

    async def _do(self, kind: Kind[NodeRecord], work: Callable[["Visit"], Awaitable[Any]]) -> NodeRecord:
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
            for text in redact(self.trail.decisions):
                said = DecisionRecord(self.scope.part, self.node.name, text)
                await (step / keys.decision(digest(text))).record(kinds.DECISION, said)
        done = self.ended(value, halt)
        if not (halt and halt.reason in RESUMABLE_REASONS) and all_final(done.parts):
            await step.record(kind, done, time.monotonic() - started)
        return done
