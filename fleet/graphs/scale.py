"""The scale gate, which caps the items of a fan-out that calls a model.

At the cap, a person is asked three questions. On three yeses the cap doubles, and is kept for later runs.
"""

from __future__ import annotations

import json
from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from fleet.graphs.templates import as_list
from fleet.store import kinds
from fleet.store.approvals import digest
from fleet.store.disk import write_atomically, writing
from fleet.types.errors import FleetError, Reason, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import Json, Usage
from fleet.types.outcomes import Approval, Wait
from fleet.types.rule_table import SCALE, Fact

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

# The version of `state/scale.json`.
VERSION = 1

# Each item that did not fail, with its value.
PassedItems = list[tuple[Any, Any]]


class CapStore:
    """The cap that each fan-out has been approved for, kept in `state/scale.json`."""

    def __init__(self, state: Path) -> None:
        self._path = state / "scale.json"

    def of(self, agent: str, node: str) -> int | None:
        return self._read().get(f"{agent}/{node}")

    def raise_to(self, agent: str, node: str, cap: int) -> None:
        from filelock import FileLock

        with writing(self._path), FileLock(self._path.with_suffix(".lock")):
            caps = self._read()
            if caps.get(f"{agent}/{node}", 0) < cap:
                content = {"version": VERSION, "caps": {**caps, f"{agent}/{node}": cap}}
                write_atomically(self._path, json.dumps(content, indent=2).encode())

    def _read(self) -> dict[str, int]:
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] != VERSION:
                raise FleetError(f"{self._path}: version {stored['version']} needs a newer Fleet.")
            caps: dict[str, int] = stored["caps"]
            if not all(type(cap) is int and cap > 0 for cap in caps.values()):
                raise ValueError("a cap must be a whole number above 0")
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise FleetError(
                f"{self._path}: cannot be read ({error}). Mend it, or delete it to start each cap afresh."
            ) from None
        return caps


def current_cap(home: HomeConfig, agent: str, node: str) -> int:
    """Return a fan-out's stored cap, or the rule table's if that is higher."""
    return max(CapStore(home.state).of(agent, node) or 0, int(home.rules[Fact.UNPROVEN].threshold))


def initial_cap(visit: Visit, total: int) -> int:
    """Return how many of `total` items may run before a person is asked."""
    run, node = visit.scope.run, visit.node
    # A fan-out inside one item counts as part of that item, so it has no cap of its own.
    if not node.action.is_capped(node) or "item" in visit.values or SCALE in run.decisions.approved_tools:
        return total
    return run.max_items or current_cap(run.home, visit.agent.name, visit.node.name)


def ask_to_double(visit: Visit, passed: PassedItems, failures: Sequence[str], total: int) -> int:
    """Return the new cap: twice the items done. Raise `Wait` until a person answers, and `Stop` on a no."""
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
        for question, evidence in _questions(visit, passed, failures, total).items()
    ]
    decisions = [(each, run.decisions.on(each.id)) for each in approvals]
    for approval, decision in decisions:
        if decision and not decision.approved:
            said = f'A person said no to "{approval.arguments["question"]}" {decision.reason or ""}'
            raise Stop(Reason.DENIED, f"{progress}, and its cap stays. {said}".strip())
    if undecided := [approval for approval, decision in decisions if not decision]:
        raise Wait(undecided)
    CapStore(run.home.state).raise_to(visit.agent.name, visit.node.name, 2 * done)
    visit.report_decision(f"On three yeses its cap went from {done:,} to {2 * done:,} items.")
    return 2 * done


def _questions(visit: Visit, passed: PassedItems, failures: Sequence[str], total: int) -> Json:
    """Return the three questions, each with the evidence that a person needs to answer it."""
    done = len(passed) + len(failures)
    values, caught = [value for _, value in passed], _describe_failures(visit, failures, done)
    if (kept := visit.node.action.judged_results(visit.node, passed)) is not None:
        values = [[finding] for finding in kept]
        caught = f"Findings rejected: {len(passed) - len(values):,} of {done:,}. {caught}"
    return {
        "Did it find something new?": _describe_novelty(values),
        "Did the verifier catch something?": caught,
        "Was it worth what it cost?": _describe_cost(visit, done, total),
    }


def _describe_novelty(values: Sequence[Any]) -> str:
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


def _describe_failures(visit: Visit, failures: Sequence[str], done: int) -> str:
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


def _describe_cost(visit: Visit, done: int, total: int) -> str:
    usage = sum((call.reply.usage for call in visit.scope.step.values(kinds.MODEL)), Usage())

    def times(scale: float) -> str:
        price = "price unknown" if usage.usd is None else f"${usage.usd * scale:,.4f}"
        return f"{round(usage.tokens * scale):,} tokens, {price}"

    return f"So far {usage.calls:,} calls, {times(1)}. At that rate all {total:,} take {times(total / done)}."
