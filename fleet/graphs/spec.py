"""The data types of a graph, and `NodeAction`, the base class of every type of node."""

from __future__ import annotations

import itertools
import posixpath
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Literal, Self, TypeVar

from fleet.types.checks import Check, FunctionRef
from fleet.types.messages import ModelSpec
from fleet.types.rule_table import SCALE

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit
    from fleet.types.agent import Agent
    from fleet.types.home import HomeConfig

T = TypeVar("T")

END = "end"
FAIL = "fail"
BUILT_IN_NAMES = ("task", "visits", "transcripts", "item")

Merge = Literal["replace", "append", "sum", "by_writer", "unique"]


@dataclass(frozen=True, slots=True)
class Template:
    """A Jinja template, or the expression of a `when`.

    `reads` has the channels and built-in names that it uses. `transcripts` has the nodes that it names as
    `transcripts.<node>`, and `visits` those that it names as `visits.<node>`.
    """

    text: str
    reads: frozenset[str] = frozenset()
    transcripts: frozenset[str] = frozenset()
    visits: frozenset[str] = frozenset()
    line: int = field(default=1, compare=False)


@dataclass(frozen=True, slots=True)
class Channel:
    """A named value in a graph's state, and how writes to it are merged.

    With `unique`, `key` names the field that tells items apart. Without a key, whole items are compared.
    """

    merge: Merge = "replace"
    key: str | None = None

    @property
    def is_list(self) -> bool:
        return self.merge in ("append", "unique")


@dataclass(frozen=True, slots=True)
class EdgeRule:
    """One entry of a node's `next`. The first that matches is followed; with no `when` it always matches."""

    when: Template | None
    to: tuple[str, ...]


class NodeAction:
    """What a node does. Each type of node is a frozen dataclass in `nodes/` that derives from this one.

    The rest of Fleet knows a type only through these members. The defaults describe an action that calls no
    model, asks no person and writes no file.
    """

    __slots__ = ()

    # The key that selects this type in graph.yaml, which is also its `kind` in `fleet plan`.
    yaml_key: ClassVar[str]
    # A pattern is made of other actions, which it runs as sub-steps.
    is_pattern: ClassVar[bool] = False
    # The node is a verifier, even without `verifies: true`.
    always_verifies: ClassVar[bool] = False
    # It waits for a person, so `--approve` accepts the node's name.
    asks_person: ClassVar[bool] = False
    # It runs over many items even without `each`.
    fans_out: ClassVar[bool] = False
    # It skips what it has found before, so a loop through it needs no `unique` channel.
    skips_seen: ClassVar[bool] = False

    async def run(self, visit: Visit) -> Any:
        """Do the work and return the node's value, which must be plain JSON. Raise `Stop` or `Wait`."""
        raise NotImplementedError

    def raise_on_failure(self, value: Any, node: GraphNode) -> None:
        """Raise `Stop` if `value` reports a failure that the graph would otherwise ignore."""

    @property
    def nested(self) -> tuple[NodeAction, ...]:
        """This action, and the actions that are configured inside it."""
        return (self,)

    @property
    def subject(self) -> str | None:
        """What `fleet plan` shows beside the type, such as the name of a subagent."""
        return None

    @property
    def models(self) -> tuple[ModelSpec | None, ...]:
        """The models that it calls itself. None stands for the folder's."""
        return ()

    @property
    def is_gated(self) -> bool:
        """Whether it has a subagent's work graded as a part."""
        return False

    @property
    def python_function(self) -> FunctionRef | None:
        """The user's function that it calls outside the sandbox, which the audit reports."""
        return None

    @property
    def parameter_reads(self) -> frozenset[str]:
        """The channels and built-in names that it reads other than through a template."""
        return frozenset()

    @property
    def private_writes(self) -> frozenset[str]:
        """The channels that its own sub-steps write for each other."""
        return frozenset()

    def is_capped(self, node: GraphNode) -> bool:
        """Whether the scale gate limits its number of items, as it does when each item calls a model."""
        return False

    def judged_results(self, node: GraphNode, passed: list[tuple[Any, Any]]) -> list[Any] | None:
        """If it judges its own items, those that it kept of these (item, value) pairs. For the scale gate."""
        return None

    def is_read_only(self, home: HomeConfig) -> bool:
        """Whether it surely changes nothing but its channels, so that a fake edge to it may be cut."""
        return False

    def writes_files(self, owner: Agent, home: HomeConfig) -> bool:
        """Whether it can write to the workspace. `owner` is the agent whose graph it is in."""
        return False

    def has_own_copy(self, home: HomeConfig) -> bool:
        """Whether it hands work to an agent that gets a private copy of the workspace."""
        return False

    def inspects(self, earlier: NodeAction, home: HomeConfig) -> bool:
        """Whether it looks at what `earlier` did other than through a channel, which makes an edge real."""
        return False


@dataclass(frozen=True, slots=True)
class GraphNode:
    """A node of a graph: its action, what it writes and where it leads.

    `each` names the channel whose items it runs over. `line` is its line in graph.yaml.
    """

    name: str
    line: int
    action: NodeAction
    input: Template | None = None
    writes: tuple[str, ...] = ()
    next: tuple[EdgeRule, ...] = (EdgeRule(None, (END,)),)
    after: tuple[str, ...] = ()
    each: str | None = None
    width: int | None = None
    parallel_fraction: float | None = None
    files: tuple[str, ...] = ()
    verifies: bool = False

    @property
    def targets(self) -> tuple[str, ...]:
        """Every node that its `next` can lead to, with `end` and `fail`."""
        return tuple(dict.fromkeys(name for rule in self.next for name in rule.to))

    @property
    def reads(self) -> frozenset[str]:
        """The names that its action, its input and its `each` use. Its `when` rules are left out."""
        return frozenset(filter(None, [self.each])).union(
            *(template.reads for template in find_all((self.action, self.input), Template)),
            *(action.parameter_reads for action in self.action.nested),
        )

    def shared_file(self, other: GraphNode) -> str | None:
        """Return a path that both nodes' `files` have, however it is spelt. A folder covers all inside it."""
        for pair in itertools.product(self.files, other.files):
            outer, inner = sorted((posixpath.normpath(path.replace("\\", "/")) for path in pair), key=len)
            if f"{inner}/".startswith(f"{outer}/"):
                return inner
        return None


@dataclass(frozen=True)
class Graph:
    """A loaded graph.yaml. `nodes` are in declared order, and `file` is the path that errors show."""

    channels: Mapping[str, Channel]
    start: tuple[str, ...]
    output: Template
    max_nodes: int
    nodes: Mapping[str, GraphNode]
    file: str

    @cached_property
    def actions(self) -> tuple[NodeAction, ...]:
        """Every action, including those inside patterns."""
        return tuple(action for node in self.nodes.values() for action in node.action.nested)

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        """The checks that its nodes run."""
        return tuple(find_all([node.action for node in self.nodes.values()], Check))

    @cached_property
    def models(self) -> tuple[ModelSpec | None, ...]:
        """The models that its own nodes can call, the prompts' first. None stands for the folder's."""
        actions = sorted(self.actions, key=lambda action: action.is_pattern)
        return tuple(model for action in actions for model in action.models)

    @cached_property
    def functions(self) -> tuple[FunctionRef, ...]:
        """The user's Python functions that it calls outside the sandbox, each once."""
        return tuple(dict.fromkeys(filter(None, (action.python_function for action in self.actions))))

    @property
    def gates_parts(self) -> bool:
        """Whether any of its nodes has a subagent's work graded."""
        return any(action.is_gated for action in self.actions)

    @property
    def approval_names(self) -> list[str]:
        """The names under which it can ask a person, which `--approve` accepts."""
        nodes = self.nodes.values()
        asking = [node.name for node in nodes if node.action.asks_person]
        return asking + [SCALE for node in nodes if node.each or node.action.fans_out]

    def with_model(self, model: ModelSpec) -> Self:
        """Return a copy that has `model` in place of every model that its nodes name."""
        return replace(self, nodes=_with_model(self.nodes, model))


def _with_model(value: Any, model: ModelSpec) -> Any:
    if isinstance(value, ModelSpec):
        return model
    if isinstance(value, dict):
        return {name: _with_model(each, model) for name, each in value.items()}
    if not any(find_all(value, ModelSpec)):
        return value
    changed = {each.name: _with_model(getattr(value, each.name), model) for each in fields(value)}
    return replace(value, **changed)


def find_all(value: object, kind: type[T]) -> Iterator[T]:
    """Yield every instance of `kind` in nested dataclasses, dicts, tuples and lists, in declared order."""
    stack = [value]
    while stack:
        if isinstance(value := stack.pop(), kind):
            yield value
        elif isinstance(value, (dict, tuple, list)):
            stack += reversed(value.values() if isinstance(value, dict) else value)
        elif names := getattr(type(value), "__dataclass_fields__", None):
            stack += [getattr(value, name) for name in reversed(names)]
