"""Finding the places in a graph where a row's fact holds."""

import itertools
import posixpath
from collections.abc import Callable, Iterator

from fleet.graphs.order import GraphOrder
from fleet.graphs.patterns.spec import Discover
from fleet.graphs.rules.piles import ChannelSizes, schema_of, taken_whole
from fleet.graphs.spec import AgentCall, Graph, GraphNode, PromptCall, Template, find_all
from fleet.types.home import HomeConfig
from fleet.types.rule_table import Fact, RuleRow, speedup

Places = Iterator[tuple[GraphNode, str]]


class Facts:
    def __init__(self, graph: Graph, home: HomeConfig) -> None:
        self._graph, self._home = graph, home
        self._order = GraphOrder(graph)
        self._nodes = [node for node in graph.nodes.values() if node.name in self._order.successors]

    def where(self, row: RuleRow) -> Places:
        """Each node that the fact holds of, with the rest of a sentence that starts with its name."""
        finders: dict[Fact, Callable[[], Places]] = {
            Fact.TRANSCRIPT: self._transcripts,
            Fact.PILE: lambda: self._piles(row.threshold),
            Fact.SHARED_FILE: self._shared_files,
            Fact.UNSEEN_CYCLE: self._unseen_cycles,
            Fact.LOW_SPEEDUP: lambda: self._low_speedups(row.threshold),
            Fact.NO_SCHEMA: self._missing_schemas,
        }
        return finders[row.fact]() if row.fact in finders else iter(())

    def _transcripts(self) -> Places:
        for node in self._nodes:
            if node.verifies and "transcripts" in node.reads:
                templates = find_all((node.action, node.input), Template)
                named = sorted({f"transcripts.{name}" for each in templates for name in each.transcripts})
                yield node, f"verifies, and reads {', '.join(named) or 'transcripts'}"

    def _piles(self, window: float) -> Places:
        piles = ChannelSizes(self._graph, self._order, self._home)
        for node in self._nodes:
            for channel in taken_whole(node, self._graph):
                if (size := piles.at_least(channel, node.name)) > window:
                    yield node, f'gets {size:,} or more items of "{channel}", and a call holds {window:g}'

    def _shared_files(self) -> Places:
        for first, second in itertools.combinations([node for node in self._nodes if node.files], 2):
            if (path := shared_path(first, second)) and self._order.can_run_together(first.name, second.name):
                yield second, f'can run together with "{first.name}", and both declare "{path}"'

    def _unseen_cycles(self) -> Places:
        for head, names in self._order.loops.items():
            members = [node for node in self._nodes if node.name in names]
            gatherers = [node for node in members if self._written(node, "append")]
            if gatherers and not self._sees_at_discovery(members) and not self._is_bounded(head, members):
                channel = self._written(gatherers[0], "append")[0]
                yield (
                    gatherers[0],
                    f'adds to "{channel}" each time round, and may find the same things for ever',
                )

    def _sees_at_discovery(self, members: list[GraphNode]) -> bool:
        """A seen-set that is written only after a verdict lacks what was rejected, which then comes back."""
        verifiers = [node.name for node in members if node.verifies]
        return any(
            (isinstance(node.action, Discover) or self._written(node, "unique"))
            and not any(name == node.name or self._order.precedes(name, node.name) for name in verifiers)
            for node in members
        )

    def _is_bounded(self, head: str, members: list[GraphNode]) -> bool:
        """Whether every way round passes an edge that a `when` on `visits` decides."""
        free = {node.name: _unbounded_targets(node) for node in members}
        reached = list(free[head])
        for name in reached:
            reached += [target for target in free.get(name, ()) if target not in reached]
        return head not in reached

    def _written(self, node: GraphNode, merge: str) -> list[str]:
        channels = self._graph.channels
        return [name for name in node.writes if name in channels and channels[name].merge == merge]

    def _low_speedups(self, share: float) -> Places:
        for node in self._nodes:
            fraction, width = node.parallel_fraction, node.each and node.width
            if width and fraction is not None and (finding := shortfall(fraction, width, share)):
                yield node, finding

    def _missing_schemas(self) -> Places:
        for node in self._nodes:
            action = node.action
            calls_model = isinstance(action, PromptCall) or (
                isinstance(action, AgentCall) and action.agent in self._home.agents
            )
            if node.each and calls_model and schema_of(node, self._home) is None:
                yield node, f'calls a model for each of "{node.each}", and takes any text back'


def shortfall(parallel_fraction: float, width: int, share: float) -> str | None:
    """Why a fan-out does not pay, if it does not."""
    ceiling = speedup(parallel_fraction, width)
    # Rounded, so that a ceiling that is exactly on the line is not refused for a float's last digit.
    if round(ceiling - width * share, 9) >= 0:
        return None
    return (
        f"is at most {ceiling:.2f} times faster with width {width} and p = {parallel_fraction:.2f}, "
        f"and must reach {width * share:g}"
    )


def shared_path(first: GraphNode, second: GraphNode) -> str | None:
    """A path that both declare, however it is spelt. A folder covers all that is in it."""
    for one, other in itertools.product(first.files, second.files):
        outer, inner = sorted((posixpath.normpath(path.replace("\\", "/")) for path in (one, other)), key=len)
        if f"{inner}/".startswith(f"{outer}/"):
            return inner
    return None


def _unbounded_targets(node: GraphNode) -> list[str]:
    """A rule on `visits` decides its own edge, and those of the rules after it."""
    rules = itertools.takewhile(lambda rule: not (rule.when and "visits" in rule.when.reads), node.next)
    return [target for rule in rules for target in rule.to]
