"""Doing the same work for many items, so that each is done once and none that fails is lost."""

from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, TypeVar

from fleet.contracts.errors import Reason, Stop
from fleet.contracts.outcomes import Approval, Parked, Part, Wait
from fleet.folders.graph.templates import as_text
from fleet.loop.together import together
from fleet.prompts import excerpt
from fleet.store.steps import Step

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

T = TypeVar("T")

# So many model errors in a row say that the model is down, and nothing about the items.
OUTAGE = 5
LONGEST_ITEM = 2000


@dataclass(frozen=True, slots=True)
class Failure:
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
    visits = [visit.below(f"{name}-{number}", item=item) for number, item in enumerate(items, 1)]
    ends: list[Any] = [None] * len(items)
    queue = iter(enumerate(visits))
    waiting: dict[int, tuple[Approval, ...]] = {}
    stopped: list[Stop] = []
    errors_in_a_row = 0

    async def take_items() -> None:
        nonlocal errors_in_a_row
        for index, inner in queue:
            fresh = not inner.scope.step.done
            try:
                ends[index] = await inner.once("item", lambda each: work(each, each.values["item"]))
                errors_in_a_row *= not fresh
            except Wait as wait:
                waiting[index] = wait.approvals
            except Stop as stop:
                ends[index] = Failure(items[index], stop.reason, stop.detail)
                errors_in_a_row += stop.reason is Reason.MODEL_ERROR
                if stop.reason is Reason.BUDGET or errors_in_a_row >= min(OUTAGE, len(items)):
                    stopped.append(stop)
            if fresh:
                visit.scope.tell("item", node=visit.node.name, number=index + 1, of=len(items))
            if stopped:
                return

    await together(take_items() for _ in range(min(width or visit.scope.run.home.concurrency, len(items))))
    if stopped:
        raise stopped[0]
    await together(_park(inner, end) for inner, end in zip(visits, ends, strict=True) if _is_news(inner, end))
    if waiting:
        raise Wait(approval for index in sorted(waiting) for approval in waiting[index])
    return ends


def _is_news(visit: "Visit", end: Any) -> bool:
    return isinstance(end, Failure) or _aside(visit).done


def _aside(visit: "Visit") -> Step:
    """One key for an item in every attempt, so that a later one that passes takes the failure back."""
    return Step(visit.scope.step.journal, f"aside-{visit.scope.part}/{visit.label}")


async def _park(visit: "Visit", end: Any) -> None:
    """It is parked beside the graph, which goes on with the other items."""
    if not isinstance(end, Failure):
        await _aside(visit).forget()
        return
    scope, item = visit.scope, excerpt(as_text(end.item), LONGEST_ITEM)
    task = f'{visit.state.task.text}\n\nOnly this item of "{visit.node.name}": {item}'
    part = Part(f"{scope.part}/{visit.label}".lstrip("/"), visit.agent.name, scope.run.secrets.redact(task))
    parked = Parked(part, end.reason, end.detail, attempts=1)
    match visit.trail.take_parts():
        case [Parked() as gated]:
            parked = gated
        case parts:
            parked = replace(parked, parts=parts)
    await _aside(visit).record("aside", Parked, parked)
    scope.tell("item_failed", node=visit.node.name, item=part.id, reason=end.reason.value, detail=end.detail)
    await scope.run.park(parked)
