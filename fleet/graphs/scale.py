"""The scale gate: a fan-out that calls a model earns its size, a doubling at a time."""

import json
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

from fleet.graphs.caps import CapStore
from fleet.graphs.channels import as_list
from fleet.graphs.patterns.spec import Skeptics
from fleet.graphs.spec import AgentCall, GraphNode, Pattern, PromptCall
from fleet.store import kinds
from fleet.store.approvals import digest
from fleet.types.errors import Reason, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import Json, Usage
from fleet.types.outcomes import Approval, Wait
from fleet.types.rule_table import SCALE, Fact

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

# Each item that did not fail, with its value.
Passed = Sequence[tuple[Any, Any]]


def is_capped(node: GraphNode) -> bool:
    """Skeptics call a model for each finding. A summary's calls shrink the pile, and are left alone."""
    if isinstance(node.action, Skeptics):
        return bool(node.action.lenses)
    return node.each is not None and isinstance(node.action, PromptCall | AgentCall | Pattern)


def remembered_cap(home: HomeConfig, agent: str, node: str) -> int:
    return max(CapStore(home.state).of(agent, node) or 0, int(home.rules[Fact.UNPROVEN].threshold))


def first_cap(visit: "Visit", total: int) -> int:
    """How many items may run before a person is asked."""
    run = visit.scope.run
    # What a shape fans out for one item is a part of that item.
    if not is_capped(visit.node) or "item" in visit.values or SCALE in run.decisions.approved_tools:
        return total
    return run.max_items or remembered_cap(run.home, visit.agent.name, visit.node.name)


def doubled_cap(visit: "Visit", passed: Passed, failures: Sequence[str], total: int) -> int:
    """Twice the items done so far, on three yeses. Until then it raises `Wait`, and on a no `Stop`."""
    scope, run, done = visit.scope, visit.scope.run, len(passed) + len(failures)
    progress = f'"{visit.node.name}" has done {done:,} of {total:,} items'
    note = f"{progress}; {run.home.rules[Fact.UNPROVEN].shape}."
    approvals = [
        Approval(
            digest(run.id, scope.step.key, done, question)[:8],
            scope.part,
            visit.agent.name,
            SCALE,
            {"question": question, "evidence": evidence},
            note,
        )
        for question, evidence in _evidence(visit, passed, failures, total).items()
    ]
    decisions = [(each, run.decisions.on(each.id)) for each in approvals]
    for approval, decision in decisions:
        if decision and not decision.approved:
            said = f'A person said no to "{approval.arguments["question"]}" {decision.reason or ""}'
            raise Stop(Reason.DENIED, f"{progress}, and its cap stays. {said}".strip())
    if undecided := [approval for approval, decision in decisions if not decision]:
        raise Wait(undecided)
    CapStore(run.home.state).raise_to(visit.agent.name, visit.node.name, 2 * done)
    visit.decide(f"On three yeses its cap went from {done:,} to {2 * done:,} items.")
    return 2 * done


def _evidence(visit: "Visit", passed: Passed, failures: Sequence[str], total: int) -> Json:
    done = len(passed) + len(failures)
    values, caught = [value for _, value in passed], _catches(visit, failures, done)
    if isinstance(visit.node.action, Skeptics) and visit.node.each is None:
        values = [[finding] for finding, (fate, _) in passed if fate == "kept"]
        caught = f"Findings rejected: {len(passed) - len(values):,} of {done:,}. {caught}"
    return {
        "Did it find something new?": _novelty(values),
        "Did the verifier catch something?": caught,
        "Was it worth what it cost?": _cost(visit, done, total),
    }


def _novelty(values: Sequence[Any]) -> str:
    half = len(values) // 2
    early, late = (
        dict.fromkeys(
            json.dumps(found, sort_keys=True, ensure_ascii=False)
            for value in part
            for found in as_list(value)
            if found not in (None, "", {})
        )
        for part in (values[:half], values[half:])
    )
    new = [found for found in late if found not in early]
    counted = f"Different results: {len(early) + len(new):,}. New in the later half: {len(new):,}."
    return f"{counted} The last: {new[-1][:200]}" if new else counted


def _catches(visit: "Visit", failures: Sequence[str], done: int) -> str:
    graph, order = visit.state.graph, visit.state.order
    later = [
        name
        for name in order.reachable
        if graph.nodes[name].verifies and order.precedes(visit.node.name, name)
    ]
    said = [f"Items that failed their schema, their gate or their call: {len(failures):,} of {done:,}."]
    said += [f"The first: {detail[:200]}" for detail in failures[:1]]
    said += [f"Not yet run on them: {', '.join(later)}."] if later else []
    return " ".join(said)


def _cost(visit: "Visit", done: int, total: int) -> str:
    usage = sum((call.reply.usage for call in visit.scope.step.values(kinds.MODEL)), Usage())

    def times(scale: float) -> str:
        price = "price unknown" if usage.usd is None else f"${usage.usd * scale:,.4f}"
        return f"{round(usage.tokens * scale):,} tokens, {price}"

    return f"So far {usage.calls:,} calls, {times(1)}. At that rate all {total:,} take {times(total / done)}."
