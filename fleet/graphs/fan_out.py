"""Running the same work over many items. Each is done once, and one that fails is parked, not lost."""

from __future__ import annotations

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from fleet.graphs.scale import ask_to_double, initial_cap
from fleet.graphs.templates import as_text
from fleet.loop.concurrency import run_concurrently
from fleet.prompts import excerpt
from fleet.store import keys, kinds
from fleet.store.steps import Step
from fleet.types.errors import Reason, Stop
from fleet.types.outcomes import Halt, Parked, Part, Wait

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

T = TypeVar("T")

# This many model errors in a row mean that the model is down, and say nothing about the items.
OUTAGE_ERRORS = 5
# The most characters of an item in the task of its parked entry.
MAX_ITEM_LENGTH = 2000


@dataclass(frozen=True, slots=True)
class ItemFailure:
    """An item of a fan-out that failed, and why."""

    item: Any
    reason: Reason
    detail: str


async def fan_out(
    visit: Visit, items: Sequence[T], work: Callable[[Visit, T], Awaitable[Any]], name: str = "item"
) -> list[Any]:
    """Run `work` on each item, as many at a time as the node's `width`, and return the results in order.

    A result is the value, which must be plain JSON, or an `ItemFailure`. `work` gets a visit of its own for
    each item. Two fan-outs of one visit need different names. The items run in stages, each of which ends at
    the scale gate's cap.
    """
    visits = [visit.child(keys.Series(name)(number), item=item) for number, item in enumerate(items, 1)]
    width = visit.node.width or visit.scope.run.home.concurrency
    results: list[Any] = []
    cap = initial_cap(visit, len(items))
    while True:
        results += await _run_stage(visits, range(len(results), min(cap, len(items))), work, width)
        if len(results) == len(items):
            return results
        passed = [pair for pair in zip(items, results, strict=False) if not isinstance(pair[1], ItemFailure)]
        failures = [each.detail for each in results if isinstance(each, ItemFailure)]
        cap = ask_to_double(visit, passed, failures, len(items))


async def _run_stage(
    visits: Sequence[Visit], stage: range, work: Callable[[Visit, Any], Awaitable[Any]], width: int
) -> list[Any]:
    results: dict[int, Any] = {}
    queue = iter(stage)
    stopped: list[Stop] = []
    errors_in_a_row = 0

    async def worker() -> None:
        nonlocal errors_in_a_row
        while not stopped and (index := next(queue, None)) is not None:
            visit = visits[index]
            item, journaled = visit.values["item"], visit.scope.step.done
            try:
                results[index] = await visit.once(kinds.ITEM, lambda each: work(each, each.values["item"]))
                errors_in_a_row = errors_in_a_row if journaled else 0
            except Wait as wait:
                results[index] = wait
                continue
            except Stop as stop:
                results[index] = ItemFailure(item, stop.reason, stop.detail)
                errors_in_a_row += stop.reason is Reason.MODEL_ERROR
                if stop.reason is Reason.BUDGET or errors_in_a_row >= min(OUTAGE_ERRORS, len(visits)):
                    stopped.append(stop)
            if not journaled:
                visit.scope.emit("item", node=visit.node.name, number=index + 1, of=len(visits))

    await run_concurrently(worker() for _ in stage[:width])
    if stopped:
        raise stopped[0]
    await run_concurrently(
        _update_parked(visits[index], results[index])
        for index in stage
        if isinstance(results[index], ItemFailure) or _parked_step(visits[index]).done
    )
    if waits := [results[index] for index in stage if isinstance(results[index], Wait)]:
        raise Wait(approval for wait in waits for approval in wait.approvals)
    return [results[index] for index in stage]


def _parked_step(visit: Visit) -> Step:
    """Return the step that records an item as parked. All attempts share it, so a later one can undo it."""
    return visit.scope.step.at(keys.failed_item(visit.scope.part, visit.label))


async def _update_parked(visit: Visit, result: Any) -> None:
    """Park an item that failed, while the graph goes on without it. Unpark one that no longer fails."""
    if not isinstance(result, ItemFailure):
        await _parked_step(visit).forget()
        return
    scope, reason, detail = visit.scope, result.reason, result.detail
    if not scope.step.done:
        # What follows is built without this item, so a resume must not bring it back as if it had counted.
        await scope.step.record(kinds.ITEM, visit.to_record(None, Halt(reason, detail)))
    item = excerpt(as_text(result.item), MAX_ITEM_LENGTH)
    task = f'{visit.state.task.text}\n\nOnly this item of "{visit.node.name}": {item}'
    part = Part(scope.nested_id(visit.label), visit.agent.name, scope.run.secrets.redact(task))
    parked = Parked(part, reason, detail, attempts=1)
    match visit.log.pop_parts():
        case [Parked() as gated]:
            parked = gated
        case parts:
            parked = replace(parked, parts=parts)
    await _parked_step(visit).record(kinds.ASIDE, parked)
    scope.emit("item_failed", node=visit.node.name, item=part.id, reason=reason.value, detail=detail)
    await scope.run.park(parked)
