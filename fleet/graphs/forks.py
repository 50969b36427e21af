"""A node that writes works on a fork of its own, and its changes reach the graph through the merge gate."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

from fleet.gate.copies import enter_copy
from fleet.gate.judge import check_write_paths
from fleet.loop.scope import Scope
from fleet.store import keys
from fleet.store.records import Conflict
from fleet.types.agent import Agent
from fleet.types.errors import Reason, Stop
from fleet.workspace import land

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

T = TypeVar("T")


async def on_own_fork(
    visit: "Visit", writer: Agent, scope: Scope, work: Callable[[Scope], Awaitable[T]]
) -> T:
    """Work that meets a conflict is done once more, on what the others have written by then."""
    value, conflict = await _try(writer, scope / keys.fork(1), work)
    if conflict:
        visit.decide(f"Its changes collided with another node's, so it was done again. {conflict.detail}")
        visit.trail.take_parts()
        value, conflict = await _try(writer, scope / keys.fork(2), work)
    if conflict:
        raise Stop(Reason.MERGE_CONFLICT, conflict.detail)
    return value


async def _try(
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
