"""The five merges, and which channels a node's value goes to."""

import json
from collections.abc import Mapping, Sequence
from typing import Any

from fleet.graphs.spec import Channel, GraphNode
from fleet.prompts import excerpt
from fleet.types.errors import Reason, Stop

GATHERING = frozenset({"append", "unique"})


def merged(channel: Channel, held: Any, writes: Sequence[tuple[str, Any]]) -> Any:
    """What a channel holds after these (writer, value) pairs. `held` is None at first, and is not changed."""
    values = [value for _, value in writes]
    match channel.merge:
        case "replace":
            return values[-1] if values else held
        case "sum":
            return sum(values, held or 0)
        case "by_writer":
            return {**(held or {}), **dict(writes)}
    items = [*(held or ()), *(item for value in values for item in as_list(value))]
    if channel.merge == "append":
        return items
    first: dict[str, Any] = {}
    for item in items:
        first.setdefault(key_of(item, channel.key), item)
    return list(first.values())


def as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def key_of(item: Any, key: str | None) -> str:
    return json.dumps(item[key] if key else item, sort_keys=True)


def writes_of(node: GraphNode, value: Any, channels: Mapping[str, Channel]) -> dict[str, Any]:
    """The value by channel. A mapping by channel is taken apart, and None writes nothing."""
    if value is None or not node.writes:
        return {}
    by_channel = isinstance(value, dict) and value.keys() <= set(node.writes)
    if len(node.writes) == 1 and not (by_channel and value):
        value = {node.writes[0]: value}
    elif not by_channel:
        raise _unfit(value, f"a mapping with no keys but {', '.join(node.writes)}")
    writes = {name: each for name, each in value.items() if each is not None}
    for name, each in writes.items():
        _require_fit(name, channels[name], each)
    return writes


def gathered(
    node: GraphNode, writes: Sequence[Mapping[str, Any]], channels: Mapping[str, Channel]
) -> dict[str, Any]:
    """What an `each` writes: its items' values, as one write to each channel."""
    whole: dict[str, Any] = {}
    for name in node.writes:
        found = [each[name] for each in writes if name in each]
        if channels[name].merge in GATHERING:
            found = [item for value in found for item in as_list(value)]
        whole[name] = sum(found) if channels[name].merge == "sum" else found
    return whole


def _require_fit(name: str, channel: Channel, value: Any) -> None:
    if channel.merge == "sum" and not isinstance(value, int | float):
        raise _unfit(value, f'a number, since "{name}" is a sum')
    for item in as_list(value) if channel.key else ():
        if not isinstance(item, dict) or channel.key not in item:
            raise _unfit(item, f'a mapping with "{channel.key}", the key of "{name}"')


def _unfit(value: Any, wanted: str) -> Stop:
    return Stop(Reason.AGENT_ERROR, f"It gave {excerpt(json.dumps(value), 200)}, and must give {wanted}.")
