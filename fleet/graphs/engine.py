"""A graph doing one task, once. Run again on its journal, it goes on where it stopped."""

import asyncio
import contextlib
from collections.abc import Iterable

from fleet.gate.approvals import run_with_approvals
from fleet.graphs.live_rules import as_it_runs
from fleet.graphs.loading.templates import as_text, fill, holds
from fleet.graphs.nodes import run_node
from fleet.graphs.schedule import Schedule, ScheduledVisit
from fleet.graphs.spec import FAIL, FunctionCall, Graph, GraphNode, ToolUse
from fleet.graphs.state import FinishedVisit, GraphState, WriteHistory
from fleet.graphs.trail import merge_evidence
from fleet.graphs.visit import Visit
from fleet.loop.scope import Scope
from fleet.loop.specialist import read_output
from fleet.prompts import excerpt
from fleet.store import keys, kinds
from fleet.store.records import DecisionRecord
from fleet.tools.stdout import stdout_redirect
from fleet.types.agent import Agent
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.outcomes import RESUMABLE_REASONS, Halt, Parked, Result, Wait
from fleet.types.work import Task

LONGEST_VALUE = 2000


async def run_graph(agent: Agent, task: Task, scope: Scope) -> Result:
    assert agent.graph is not None
    # Once for the whole graph, since setting it up for each call costs more than a small function does.
    has_functions = any(isinstance(action, FunctionCall) for action in agent.graph.actions)
    with stdout_redirect if has_functions else contextlib.nullcontext():
        return await _Walk(agent, await as_it_runs(agent.graph, scope), task, scope).result()


class _Walk:
    """A visit that fails or waits holds up what comes after it. The other branches go on."""

    def __init__(self, agent: Agent, graph: Graph, task: Task, scope: Scope) -> None:
        self._agent, self._graph, self._scope = agent, graph, scope
        self._writings = WriteHistory(graph, task)
        self._schedule = Schedule(self._writings.order)
        self._ends: dict[tuple[int, ...], Result] = {}
        self._branches = asyncio.TaskGroup()

    async def result(self) -> Result:
        try:
            async with self._branches:
                self._start(self._schedule.begin(self._graph.start))
        except ExceptionGroup as errors:
            first = errors.exceptions[0]
            raise first from first.__cause__
        ends = [self._ends[stamp] for stamp in sorted(self._ends)]
        state = GraphState(self._writings, self._writings.all)
        evidence = merge_evidence(end.evidence for end in ends)
        parts = tuple(part for end in ends for part in end.parts)
        if approvals := tuple(approval for end in ends for approval in end.approvals):
            return Result("", evidence, None, approvals, parts)
        halts = [end.halt for end in ends if end.halt]
        halts += [Halt(each.reason, each.detail) for each in parts if isinstance(each, Parked) and not halts]
        if not halts:
            try:
                output = self._output(state)
                await self._say_if_passed_on(output, state)
                return Result(output, evidence, parts=parts)
            except Stop as stop:
                halts = [Halt(stop.reason, f"The output: {stop.detail}")]
        # A resume must take the graph up again if it could mend any branch.
        reason = min(halts, key=lambda halt: halt.reason not in RESUMABLE_REASONS).reason
        halt = Halt(reason, " ".join(dict.fromkeys(each.detail for each in halts)))
        return Result(_failure_report(halt, state), evidence, halt, parts=parts)

    def _output(self, state: GraphState) -> str:
        text, schema = fill(self._graph.output, state), self._agent.output_schema
        try:
            return read_output(text, schema) if schema else text
        except InvalidReply as error:
            raise Stop(Reason.FAILED_GRADING, str(error)) from None

    async def _say_if_passed_on(self, output: str, state: GraphState) -> None:
        """Put in the run's report that an output is only a tool's result, so that nobody credits a model."""
        for node in self._graph.nodes.values():
            if not isinstance(node.action, ToolUse):
                continue
            last = (self._scope / keys.node(node.name, state.visits(node.name))).step
            results = (call.outcome.content for call in last.values(*kinds.TOOL_CALLS))
            if output.strip() in map(str.strip, results) and not (last / keys.PASSED_ON).done:
                text = f"The output is the result of {node.action.tool}, passed on unchanged."
                said = DecisionRecord(self._scope.part, node.name, text)
                await (last / keys.PASSED_ON).record(kinds.DECISION, said)
                self._scope.emit("decision", node=node.name, text=text)

    def _start(self, turns: Iterable[ScheduledVisit]) -> None:
        for turn in turns:
            self._branches.create_task(self._take(turn))

    async def _take(self, turn: ScheduledVisit) -> None:
        node, scope = self._graph.nodes[turn.node], self._scope / keys.node(turn.node, turn.number)
        if turn.serial >= self._graph.max_nodes:
            detail = f"It reached its limit of {self._graph.max_nodes} node visits (max_nodes)."
            self._ends[turn.stamp] = Result(halt=Halt(Reason.LIMIT, detail))
        else:
            self._ends[turn.stamp] = await run_with_approvals(lambda: self._visit(node, turn, scope), scope)

    async def _visit(self, node: GraphNode, turn: ScheduledVisit, scope: Scope) -> Result:
        visit = Visit(
            node, self._agent, scope, GraphState(self._writings, turn.sees), f"{node.name}-{turn.number}"
        )
        tell = (lambda *_, **__: None) if scope.step.done else scope.emit
        tell("node", node=node.name, visit=turn.number)
        try:
            writes = await visit.once(kinds.NODE, run_node)
            self._writings.add(FinishedVisit(turn, writes, visit.trail.evidence, scope.step))
            targets = _targets(node, GraphState(self._writings, turn.sees_after))
        except Wait as wait:
            return Result(approvals=wait.approvals, evidence=visit.trail.evidence, parts=visit.trail.parts)
        except Stop as stop:
            tell(
                "node_failed", node=node.name, visit=turn.number, reason=stop.reason.value, detail=stop.detail
            )
            halt = Halt(stop.reason, f'Node "{node.name}": {stop.detail}')
            return Result(halt=halt, evidence=visit.trail.evidence, parts=visit.trail.parts)
        tell("node_done", node=node.name, visit=turn.number, next=list(targets))
        self._start(self._schedule.finish(turn, targets))
        return Result(evidence=visit.trail.evidence, parts=visit.trail.parts)


def _targets(node: GraphNode, state: GraphState) -> tuple[str, ...]:
    rule = next((rule for rule in node.next if rule.when is None or holds(rule.when, state)), None)
    if rule is None:
        raise Stop(Reason.AGENT_ERROR, 'None of its rules matched. Add a last rule with only "to".')
    if FAIL in rule.to:
        wrote = "".join(f" {name}: {excerpt(as_text(state[name]), 300)}" for name in node.writes)
        raise Stop(Reason.FAILED_GRADING, f"It led to fail on visit {state.visits(node.name)}.{wrote}")
    return rule.to


def _failure_report(halt: Halt, state: GraphState) -> str:
    visits = ", ".join(f"{name} {count}" for name, count in state["visits"].items() if count)
    held = [(name, state[name]) for name in state.graph.channels]
    values = [f"{name}: {excerpt(as_text(value), LONGEST_VALUE)}" for name, value in held if value]
    return "\n\n".join([halt.detail, f"Visits: {excerpt(visits, LONGEST_VALUE) or 'none'}.", *values])
