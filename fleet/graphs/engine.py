"""The engine, which runs a graph on one task. Run again on the same journal, it resumes where it stopped."""

import asyncio
import contextlib
import json
from collections.abc import Iterable
from typing import Any

from fleet.gate.approvals import run_with_approvals
from fleet.graphs.fan_out import ItemFailure, fan_out
from fleet.graphs.live_rules import apply_live_rules, cut_fake_edges
from fleet.graphs.nodes.tools import ToolUse
from fleet.graphs.schedule import Schedule, ScheduledVisit
from fleet.graphs.spec import FAIL, Graph, GraphNode
from fleet.graphs.state import FinishedVisit, GraphState, WriteHistory, combine_items, writes_of
from fleet.graphs.templates import as_text, fill, holds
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
from fleet.types.work import Task, merge_evidence

# The most characters of one channel in the report of a failure.
MAX_VALUE_LENGTH = 2000


async def run_graph(agent: Agent, task: Task, scope: Scope) -> Result:
    """Run an agent's graph on a task."""
    assert agent.graph is not None
    # Redirect once for the whole graph, since doing so for each call costs more than a small function does.
    has_functions = any(node.action.python_function for node in agent.graph.nodes.values())
    with stdout_redirect if has_functions else contextlib.nullcontext():
        return await _GraphRun(agent, await cut_fake_edges(agent.graph, scope), task, scope).result()


class _GraphRun:
    """One run of a graph. A visit that fails or waits holds up what comes after it; other branches go on."""

    def __init__(self, agent: Agent, graph: Graph, task: Task, scope: Scope) -> None:
        self._agent, self._graph, self._scope = agent, graph, scope
        self._history = WriteHistory(graph, task)
        self._schedule = Schedule(self._history.order)
        self._results: dict[tuple[int, ...], Result] = {}
        self._branches = asyncio.TaskGroup()

    async def result(self) -> Result:
        try:
            async with self._branches:
                self._start(self._schedule.begin(self._graph.start))
        except ExceptionGroup as errors:
            first = errors.exceptions[0]
            raise first from first.__cause__
        results = [self._results[key] for key in sorted(self._results)]
        state = GraphState(self._history, self._history.all)
        evidence = merge_evidence(each.evidence for each in results)
        parts = tuple(part for each in results for part in each.parts)
        if approvals := tuple(approval for each in results for approval in each.approvals):
            return Result("", evidence, None, approvals, parts)
        halts = [each.halt for each in results if each.halt]
        halts += [Halt(each.reason, each.detail) for each in parts if isinstance(each, Parked) and not halts]
        if not halts:
            try:
                output = self._output(state)
                await self._report_tool_output(output, state)
                return Result(output, evidence, parts=parts)
            except Stop as stop:
                halts = [Halt(stop.reason, f"The output: {stop.detail}")]
        # Prefer a resumable reason: a resume must take the graph up again if it could mend any branch.
        reason = min(halts, key=lambda halt: halt.reason not in RESUMABLE_REASONS).reason
        halt = Halt(reason, " ".join(dict.fromkeys(each.detail for each in halts)))
        return Result(_failure_report(halt, state), evidence, halt, parts=parts)

    def _output(self, state: GraphState) -> str:
        text, schema = fill(self._graph.output, state), self._agent.output_schema
        try:
            return read_output(text, schema) if schema else text
        except InvalidReply as error:
            raise Stop(Reason.FAILED_GRADING, str(error)) from None

    async def _report_tool_output(self, output: str, state: GraphState) -> None:
        """If the output is only a tool's result, say so in the report, so that nobody credits a model."""
        for node in self._graph.nodes.values():
            if not isinstance(node.action, ToolUse):
                continue
            last = (self._scope / keys.node(node.name, state.visits(node.name))).step
            results = (call.outcome.content for call in last.values(*kinds.TOOL_CALLS))
            if output.strip() in map(str.strip, results) and not (last / keys.PASSED_ON).done:
                text = f"The output is the result of {node.action.tool}, passed on unchanged."
                decision = DecisionRecord(self._scope.part, node.name, text)
                await (last / keys.PASSED_ON).record(kinds.DECISION, decision)
                self._scope.emit("decision", node=node.name, text=text)

    def _start(self, visits: Iterable[ScheduledVisit]) -> None:
        for scheduled in visits:
            self._branches.create_task(self._run_scheduled(scheduled))

    async def _run_scheduled(self, scheduled: ScheduledVisit) -> None:
        if scheduled.serial >= self._graph.max_nodes:
            detail = f"It reached its limit of {self._graph.max_nodes} node visits (max_nodes)."
            result = Result(halt=Halt(Reason.LIMIT, detail))
        else:
            scope = self._scope / keys.node(scheduled.node, scheduled.number)
            result = await run_with_approvals(lambda: self._visit(scheduled, scope), scope)
        self._results[scheduled.sort_key] = result

    async def _visit(self, scheduled: ScheduledVisit, scope: Scope) -> Result:
        """Run a node, store what it wrote, and start the visits that are then ready."""
        node, number = self._graph.nodes[scheduled.node], scheduled.number
        state = GraphState(self._history, scheduled.sees)
        visit = Visit(node, self._agent, scope, state, f"{node.name}-{number}")
        # A visit that is replayed from the journal has already sent its events.
        emit = (lambda *_, **__: None) if scope.step.done else scope.emit
        emit("node", node=node.name, visit=number)
        try:
            writes = await visit.once(kinds.NODE, _run_node)
            self._history.add(FinishedVisit(scheduled, writes, visit.log.evidence, scope.step))
            targets = _follow_edges(node, GraphState(self._history, scheduled.sees_after))
        except Wait as wait:
            return Result(approvals=wait.approvals, evidence=visit.log.evidence, parts=visit.log.parts)
        except Stop as stop:
            emit("node_failed", node=node.name, visit=number, reason=stop.reason.value, detail=stop.detail)
            halt = Halt(stop.reason, f'Node "{node.name}": {stop.detail}')
            return Result(halt=halt, evidence=visit.log.evidence, parts=visit.log.parts)
        emit("node_done", node=node.name, visit=number, next=list(targets))
        self._start(self._schedule.finish(scheduled, targets))
        return Result(evidence=visit.log.evidence, parts=visit.log.parts)


async def _run_node(visit: Visit) -> dict[str, Any]:
    """Run a node's action, once or for each item, and return its writes by channel."""
    visit = await apply_live_rules(visit)
    node, channels = visit.node, visit.state.graph.channels
    if node.each is None:
        return await _run_action(visit)
    results = await fan_out(visit, _items_in(node.each, visit), lambda inner, _: _run_action(inner))
    if results and all(isinstance(each, ItemFailure) for each in results):
        raise Stop(results[0].reason, f"None of its items passed. The first: {results[0].detail}")
    return combine_items(node, [each for each in results if not isinstance(each, ItemFailure)], channels)


async def _run_action(visit: Visit) -> dict[str, Any]:
    node = visit.node
    value = await visit.run(node.action)
    node.action.raise_on_failure(value, node)
    return writes_of(node, value, visit.state.graph.channels)


def _items_in(channel: str, visit: Visit) -> list[Any]:
    """Return the items for `each`. Text is read as a JSON list, or else as one item on each line."""
    value = visit.state[channel]
    if isinstance(value, str):
        with contextlib.suppress(ValueError):
            if isinstance(found := json.loads(value), list):
                return found
        return [line.strip() for line in value.splitlines() if line.strip()]
    if value is None or isinstance(value, list):
        return value or []
    raise Stop(
        Reason.AGENT_ERROR, f'"each" needs a list, and "{channel}" holds {excerpt(as_text(value), 200)}'
    )


def _follow_edges(node: GraphNode, state: GraphState) -> tuple[str, ...]:
    """Return the targets of the first rule in a node's `next` that matches."""
    rule = next((rule for rule in node.next if rule.when is None or holds(rule.when, state)), None)
    if rule is None:
        raise Stop(Reason.AGENT_ERROR, 'None of its rules matched. Add a last rule with only "to".')
    if FAIL in rule.to:
        wrote = "".join(f" {name}: {excerpt(as_text(state[name]), 300)}" for name in node.writes)
        raise Stop(Reason.FAILED_GRADING, f"It led to fail on visit {state.visits(node.name)}.{wrote}")
    return rule.to


def _failure_report(halt: Halt, state: GraphState) -> str:
    """Describe why the graph stopped, how often each node ran, and what the channels hold."""
    visits = ", ".join(f"{name} {count}" for name, count in state["visits"].items() if count)
    held = [(name, state[name]) for name in state.graph.channels]
    values = [f"{name}: {excerpt(as_text(value), MAX_VALUE_LENGTH)}" for name, value in held if value]
    return "\n\n".join([halt.detail, f"Visits: {excerpt(visits, MAX_VALUE_LENGTH) or 'none'}.", *values])
