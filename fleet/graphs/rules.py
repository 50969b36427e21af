"""Applying the rule table to a graph before it runs: finding the nodes of which each row's fact holds."""

import itertools
import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import Any

from fleet.graphs.nodes.models import ModelNode
from fleet.graphs.order import GraphOrder
from fleet.graphs.spec import Graph, GraphNode, Template, find_all
from fleet.types.agent import Agent
from fleet.types.errors import Problem
from fleet.types.home import HomeConfig
from fleet.types.rule_table import Fact, RuleRow

# Nodes that break a rule, each with the rest of a sentence that starts with its name.
Violations = Iterator[tuple[GraphNode, str]]

_TAG = re.compile(r"\{\{.*?\}\}|\{%(?!-?\s*(?:el)?if\b).*?%\}", re.DOTALL)
_QUOTED = re.compile(r""" '[^']*' | "[^"]*" """, re.VERBOSE)
# A variable with its fields, then any index or filter which shows that not all of it is used.
_USE = re.compile(
    r"(?<![\w.])((\w+)(?:\.(?!\w+\()[^\W\d]\w*)*)(\s*\[|\.\d|\s*\|\s*(?:length|count|first|last|sum|min|max)\b)?"
)


def refusals(graph: Graph, agent: Agent, home: HomeConfig) -> list[Problem]:
    """Return an error or a warning for each node of which a row's fact holds."""
    finder = _FactFinder(graph, agent, home)
    return [
        Problem(graph.file, node.line, row.message(f'"{node.name}" {finding}'), warning=not row.refused_edge)
        for row in home.rules.rows.values()
        for node, finding in finder.violations(row)
    ]


def speedup(parallel_fraction: float, width: int) -> float:
    """Return how many times faster work can be at most with `width` items at a time, by Amdahl's law."""
    return 1 / ((1 - parallel_fraction) + parallel_fraction / width)


def speedup_shortfall(parallel_fraction: float, width: int, share: float) -> str | None:
    """Say why a fan-out is not worth its width, or return None if it reaches `share` of that width."""
    ceiling = speedup(parallel_fraction, width)
    # Rounded, so that a ceiling that is exactly on the line is not refused for a float's last digit.
    if round(ceiling - width * share, 9) >= 0:
        return None
    return (
        f"is at most {ceiling:.2f} times faster with width {width} and p = {parallel_fraction:.2f}, "
        f"and must reach {width * share:g}"
    )


def channels_shown_whole(node: GraphNode, graph: Graph) -> list[str]:
    """Return the channels that a node shows a model in full, and such fields of them as `votes.kept`."""
    if not isinstance(node.action, ModelNode) or (template := node.action.template(node)) is None:
        return []
    code = _QUOTED.sub("", " ".join(_TAG.findall(template.text)))
    channels = template.reads & graph.channels.keys()
    return sorted({path for path, name, part in _USE.findall(code) if name in channels and not part})


class _FactFinder:
    """Tests the facts of the rule table on one graph, with one method for each."""

    def __init__(self, graph: Graph, agent: Agent, home: HomeConfig) -> None:
        self._graph, self._agent, self._home = graph, agent, home
        self._order = GraphOrder(graph)
        self._nodes = [node for node in graph.nodes.values() if node.name in self._order.successors]

    def violations(self, row: RuleRow) -> Violations:
        finders: dict[Fact, Callable[[], Violations]] = {
            Fact.TRANSCRIPT: self._transcript_readers,
            Fact.PILE: lambda: self._oversized_inputs(row.threshold),
            Fact.SHARED_FILE: self._shared_files,
            Fact.UNSEEN_CYCLE: self._unseen_cycles,
            Fact.LOW_SPEEDUP: lambda: self._low_speedups(row.threshold),
            Fact.NO_SCHEMA: self._missing_schemas,
        }
        return finders[row.fact]() if row.fact in finders else iter(())

    def _transcript_readers(self) -> Violations:
        for node in self._nodes:
            if node.verifies and "transcripts" in node.reads:
                templates = find_all((node.action, node.input), Template)
                named = sorted({f"transcripts.{name}" for each in templates for name in each.transcripts})
                yield node, f"verifies, and reads {', '.join(named) or 'transcripts'}"

    def _oversized_inputs(self, window: float) -> Violations:
        sizes = _ChannelSizes(self._graph, self._order, self._agent, self._home)
        for node in self._nodes:
            for channel in channels_shown_whole(node, self._graph):
                if (size := sizes.at_least(channel, node.name)) > window:
                    yield node, f'gets {size:,} or more items of "{channel}", and a call holds {window:g}'

    def _shared_files(self) -> Violations:
        for first, second in itertools.combinations([node for node in self._nodes if node.files], 2):
            if (path := first.shared_file(second)) and self._order.can_run_together(first.name, second.name):
                yield second, f'can run together with "{first.name}", and both declare "{path}"'

    def _unseen_cycles(self) -> Violations:
        for head, names in self._order.loops.items():
            members = [node for node in self._nodes if node.name in names]
            gatherers = [node for node in members if self._channels_written(node, "append")]
            if gatherers and not self._marks_seen_early(members) and not self._is_bounded(head, members):
                channel = self._channels_written(gatherers[0], "append")[0]
                yield (
                    gatherers[0],
                    f'adds to "{channel}" each time round, and may find the same things for ever',
                )

    def _marks_seen_early(self, members: list[GraphNode]) -> bool:
        """Whether a loop notes its findings as seen before any verifier judges them.

        If it notes them only afterwards, those that were rejected are found again in every round.
        """
        verifiers = [node.name for node in members if node.verifies]
        return any(
            (node.action.skips_seen or self._channels_written(node, "unique"))
            and not any(name == node.name or self._order.precedes(name, node.name) for name in verifiers)
            for node in members
        )

    def _is_bounded(self, head: str, members: list[GraphNode]) -> bool:
        """Whether every path around a loop has an edge that depends on a `when` about `visits`."""
        free = {node.name: _unbounded_targets(node) for node in members}
        reached = list(free[head])
        for name in reached:
            reached += [target for target in free.get(name, ()) if target not in reached]
        return head not in reached

    def _channels_written(self, node: GraphNode, merge: str) -> list[str]:
        channels = self._graph.channels
        return [name for name in node.writes if name in channels and channels[name].merge == merge]

    def _low_speedups(self, share: float) -> Violations:
        for node in self._nodes:
            fraction, width = node.parallel_fraction, node.each and node.width
            if width and fraction is not None and (finding := speedup_shortfall(fraction, width, share)):
                yield node, finding

    def _missing_schemas(self) -> Violations:
        for node in self._nodes:
            answerer = _answerer(node, self._agent, self._home) if node.each else None
            if answerer and answerer.output_schema is None:
                yield node, f'calls a model for each of "{node.each}", and takes any text back'


class _ChannelSizes:
    """The least number of items that each channel is known to hold.

    It follows from schemas' `minItems`, from what each `each` runs over, and from the number of writers.
    """

    def __init__(self, graph: Graph, order: GraphOrder, agent: Agent, home: HomeConfig) -> None:
        self._graph, self._order, self._agent, self._home = graph, order, agent, home
        self._by_writer: dict[str, dict[str, int]] = defaultdict(dict)
        for name in sorted(order.reachable, key=order.rank.__getitem__):
            for channel in graph.nodes[name].writes:
                self._by_writer[channel][name] = self._items_written(graph.nodes[name], channel)

    def at_least(self, channel: str, reader: str) -> int:
        """Return the least size of a channel when the node `reader` runs."""
        order, declared = self._order, self._graph.channels.get(channel)
        given = {
            name: size for name, size in self._by_writer[channel].items() if order.precedes(name, reader)
        }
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

    def _items_written(self, node: GraphNode, channel: str) -> int:
        if node.each:
            return self.at_least(node.each, node.name)
        answerer = _answerer(node, self._agent, self._home)
        schema: Any = (answerer and answerer.output_schema) or {}
        if len(node.writes) > 1:
            schema = schema.get("properties", {}).get(channel)
        if isinstance(schema, dict) and schema.get("type") == "array":
            return int(schema.get("minItems", 0))
        return int(isinstance(node.action, ModelNode))


def _answerer(node: GraphNode, owner: Agent, home: HomeConfig) -> Agent | None:
    return node.action.answerer(owner, home) if isinstance(node.action, ModelNode) else None


def _unbounded_targets(node: GraphNode) -> list[str]:
    """Return the targets of the rules before the first on `visits`, which also guards all after it."""
    rules = itertools.takewhile(lambda rule: not (rule.when and "visits" in rule.when.reads), node.next)
    return [target for rule in rules for target in rule.to]
