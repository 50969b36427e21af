"""One visit of a node: its action, once or for each item, and what that writes."""

import contextlib
import json
from typing import Any

from fleet.graphs.actions import act
from fleet.graphs.channels import gathered, writes_of
from fleet.graphs.fan_out import ItemFailure
from fleet.graphs.live_rules import prepared
from fleet.graphs.loading.templates import as_text
from fleet.graphs.patterns import run_shape
from fleet.graphs.spec import Approve, Pattern, RunChecks, RunCommand, Template, find_all
from fleet.graphs.visit import Visit
from fleet.prompts import excerpt
from fleet.types.errors import Reason, Stop


async def run_node(visit: Visit) -> dict[str, Any]:
    """What it writes, by channel."""
    visit = await prepared(visit)
    node, channels = visit.node, visit.state.graph.channels
    if node.each is None:
        return await _writes(visit)
    ends = await visit.fan_out(_items(node.each, visit), lambda inner, _: _writes(inner), node.width)
    if ends and all(isinstance(end, ItemFailure) for end in ends):
        raise Stop(ends[0].reason, f"None of its items passed. The first: {ends[0].detail}")
    return gathered(node, [end for end in ends if not isinstance(end, ItemFailure)], channels)


async def _writes(visit: Visit) -> dict[str, Any]:
    node, action = visit.node, visit.node.action
    value = await (run_shape(visit) if isinstance(action, Pattern) else act(action, visit))
    # A no must never pass for a yes, so it stops the branch unless the node's own rules look at it.
    if isinstance(action, Approve | RunChecks) and not any(
        when.reads.intersection(node.writes) for when in find_all(node.next, Template)
    ):
        if isinstance(action, RunChecks) and not value["passed"]:
            raise Stop(Reason.FAILED_GRADING, "; ".join(value["failures"]))
        if isinstance(action, Approve) and not value["approved"]:
            raise Stop(Reason.DENIED, f"A person said no. {value['reason'] or ''}".strip())
    if isinstance(action, RunCommand) and value["exit_code"] and not node.writes:
        said = f"The command exited {value['exit_code']}. {excerpt(value['output'], 600)}"
        raise Stop(Reason.FAILED_GRADING, said.strip())
    return writes_of(node, value, visit.state.graph.channels)


def _items(channel: str, visit: Visit) -> list[Any]:
    """Text is a JSON list, or else has an item on each line."""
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
