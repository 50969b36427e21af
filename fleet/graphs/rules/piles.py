"""Which channels a model gets whole, and how many items each is known to hold."""

import re
from collections import defaultdict

from fleet.graphs.order import GraphOrder
from fleet.graphs.spec import AgentCall, Graph, GraphNode, PromptCall, Template
from fleet.types.home import HomeConfig
from fleet.types.messages import Json

_TAG = re.compile(r"\{\{.*?\}\}|\{%(?!-?\s*(?:el)?if\b).*?%\}", re.DOTALL)
_QUOTED = re.compile(r""" '[^']*' | "[^"]*" """, re.VERBOSE)
# A name with its fields, then whatever shows that only a part of it, or its length, is used.
_USE = re.compile(
    r"(?<![\w.])((\w+)(?:\.(?!\w+\()[^\W\d]\w*)*)(\s*\[|\.\d|\s*\|\s*(?:length|count|first|last|sum|min|max)\b)?"
)


def template_of(node: GraphNode) -> Template | None:
    """What a prompt or a subagent is told."""
    if isinstance(node.action, PromptCall):
        return node.action.prompt
    return node.input if isinstance(node.action, AgentCall) else None


def taken_whole(node: GraphNode, graph: Graph) -> list[str]:
    """The channels that a node puts before a model in full, and the fields of channels, as `votes.kept`."""
    if (template := template_of(node)) is None:
        return []
    code = _QUOTED.sub("", " ".join(_TAG.findall(template.text)))
    channels = template.reads & graph.channels.keys()
    return sorted({path for path, name, part in _USE.findall(code) if name in channels and not part})


def schema_of(node: GraphNode, home: HomeConfig) -> Json | None:
    match node.action:
        case PromptCall(schema=schema):
            return schema
        case AgentCall(agent=name) if name in home.agents:
            return home.agents[name].output_schema
    return None


class ChannelSizes:
    """A size is known from a schema's `minItems`, through each `each`, and from the number of writers."""

    def __init__(self, graph: Graph, order: GraphOrder, home: HomeConfig) -> None:
        self._graph, self._order, self._home = graph, order, home
        self._given: dict[str, dict[str, int]] = defaultdict(dict)
        for name in sorted(order.reachable, key=order.rank.__getitem__):
            for channel in graph.nodes[name].writes:
                self._given[channel][name] = self._gives(graph.nodes[name], channel)

    def at_least(self, channel: str, reader: str) -> int:
        order, declared = self._order, self._graph.channels.get(channel)
        given = {name: size for name, size in self._given[channel].items() if order.precedes(name, reader)}
        if not given or not declared or declared.merge not in ("replace", "append"):
            return 0
        if declared.merge == "replace":
            return list(given.values())[-1]
        # Writers on branches that exclude each other do not add up.
        counted: list[str] = []
        for name in given:
            if all(order.precedes(other, name) or order.can_run_together(other, name) for other in counted):
                counted.append(name)
        return max(sum(given[name] for name in counted), *given.values())

    def _gives(self, node: GraphNode, channel: str) -> int:
        if node.each:
            return self.at_least(node.each, node.name)
        schema = schema_of(node, self._home) or {}
        if len(node.writes) > 1:
            schema = schema.get("properties", {}).get(channel)
        if isinstance(schema, dict) and schema.get("type") == "array":
            return int(schema.get("minItems", 0))
        return int(isinstance(node.action, PromptCall | AgentCall))
