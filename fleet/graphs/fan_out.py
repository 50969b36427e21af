"""Doing the same work for many items, so that each is done once and none that fails is lost."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from fleet.graphs.loading.templates import as_text
from fleet.graphs.scale import doubled_cap, first_cap
from fleet.loop.concurrency import run_concurrently
from fleet.prompts import excerpt
from fleet.store import keys, kinds
from fleet.store.steps import Step
from fleet.types.errors import Reason, Stop
from fleet.types.outcomes import Halt, Parked, Part, Wait

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

T = TypeVar("T")

# So many model errors in a row say that the model is down, and nothing about the items.
OUTAGE = 5
LONGEST_ITEM = 2000


@dataclass(frozen=True, slots=True)
class ItemFailure:
    item: Any
    reason: Reason
    detail: str


async def fan_out(
    visit: "Visit",
    items: Sequence[T],
    work: Callable[["Visit", T], Awaitable[Any]],
    width: int | None,
    name: str,
) -> list[Any]:
    visits = [visit.below(keys.Series(name)(number), item=item) for number, item in enumerate(items, 1)]
    ends: list[Any] = []
    cap = first_cap(visit, len(items))
    while True:
        stage = range(len(ends), min(cap, len(items)))
        ends += await _stage(visits, stage, work, width or visit.scope.run.home.concurrency)
        if len(ends) == len(items):
            return ends
        passed = [pair for pair in zip(items, ends, strict=False) if not isinstance(pair[1], ItemFailure)]
        cap = doubled_cap(
            visit, passed, [end.detail for end in ends if isinstance(end, ItemFailure)], len(items)
        )


async def _stage(
    visits: Sequence["Visit"], stage: range, work: Callable[["Visit", Any], Awaitable[Any]], width: int
) -> list[Any]:
    ends: dict[int, Any] = {}
    queue = iter(stage)
    stopped: list[Stop] = []
    errors_in_a_row = 0

    async def take_items() -> None:
        nonlocal errors_in_a_row
        while not stopped and (index := next(queue, None)) is not None:
            visit = visits[index]
            item, journaled = visit.values["item"], visit.scope.step.done
            try:
                ends[index] = await visit.once(kinds.ITEM, lambda each: work(each, each.values["item"]))
                errors_in_a_row = errors_in_a_row if journaled else 0
            except Wait as wait:
                ends[index] = wait
                continue
            except Stop as stop:
                ends[index] = ItemFailure(item, stop.reason, stop.detail)
                errors_in_a_row += stop.reason is Reason.MODEL_ERROR
                if stop.reason is Reason.BUDGET or errors_in_a_row >= min(OUTAGE, len(visits)):
                    stopped.append(stop)
            if not journaled:
                visit.scope.emit("item", node=visit.node.name, number=index + 1, of=len(visits))

    await run_concurrently(take_items() for _ in stage[:width])
    if stopped:
        raise stopped[0]
    await run_concurrently(
        _park(visits[index], ends[index]) for index in stage if _is_news(visits[index], ends[index])
    )
    if waits := [ends[index] for index in stage if isinstance(ends[index], Wait)]:
        raise Wait(approval for wait in waits for approval in wait.approvals)
    return [ends[index] for index in stage]


def _is_news(visit: "Visit", end: Any) -> bool:
    return isinstance(end, ItemFailure) or _aside(visit).done


def _aside(visit: "Visit") -> Step:
    """One key for an item in every attempt, so that a later one that passes takes the failure back."""
    return visit.scope.step.at(keys.failed_item(visit.scope.part, visit.label))


async def _park(visit: "Visit", end: Any) -> None:
    """It is parked beside the graph, which goes on with the other items."""
    if not isinstance(end, ItemFailure):
        await _aside(visit).forget()
        return
    if not visit.scope.step.done:
        # What follows is built without this item, so a resume must not bring it back as if it had counted.
        done = visit.ended(None, Halt(end.reason, end.detail))
        await visit.scope.step.record(kinds.ITEM, done)
    scope, item = visit.scope, excerpt(as_text(end.item), LONGEST_ITEM)
    task = f'{visit.state.task.text}\n\nOnly this item of "{visit.node.name}": {item}'
    part = Part(scope.nested_id(visit.label), visit.agent.name, scope.run.secrets.redact(task))
    parked = Parked(part, end.reason, end.detail, attempts=1)
    match visit.trail.take_parts():
        case [Parked() as gated]:
            parked = gated
        case parts:
            parked = replace(parked, parts=parts)
    await _aside(visit).record(kinds.ASIDE, parked)
    scope.emit("item_failed", node=visit.node.name, item=part.id, reason=end.reason.value, detail=end.detail)
    await scope.run.park(parked)
