"""The `list_parked` and `park_item` tools, which read the parked list and ask to add to it."""

from fleet.prompts import excerpt
from fleet.store.records import ParkRequest
from fleet.tools.built_in.definition import BuiltInTool
from fleet.tools.context import BuiltInContext
from fleet.types.errors import ToolError
from fleet.types.messages import Json

_SHOWN_FIELDS = ("id", "agent", "task", "reason", "detail", "parked_at", "times_parked")


@BuiltInTool(effect="read", exposes_private_data=True, for_orchestrators=True)
def list_parked(ctx: BuiltInContext) -> list[Json]:
    """List the work that is parked, from this run and earlier ones, with the reason for each."""
    return [{key: _shortened(item.get(key)) for key in _SHOWN_FIELDS} for item in ctx.parked]


@BuiltInTool(effect="read", exposes_private_data=False, for_orchestrators=True, parks_work=True)
async def park_item(ctx: BuiltInContext, reason: str, task: str = "") -> str:
    """Park work that you cannot do, for a person to look at. Never guess instead.

    Args:
        reason: Why it cannot be done, and what is missing.
        task: One piece of the work, to park while you do the rest. Leave it out to give up your whole task.
    """
    if not reason.strip():
        raise ToolError("Give a reason: why the work cannot be done, and what is missing.")
    ctx.parking = ParkRequest(reason.strip(), task.strip() or None)
    return "That piece is parked. Go on with the rest." if ctx.parking.task else "Your task is parked."


def _shortened(value: object) -> object:
    return excerpt(value, 1000) if isinstance(value, str) else value
