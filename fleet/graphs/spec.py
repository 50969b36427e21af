"""A graph, as its graph.yaml describes it."""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal, TypeVar

from fleet.types.checks import Check, FunctionRef
from fleet.types.messages import Json, ModelSpec

T = TypeVar("T")

END = "end"
FAIL = "fail"
BUILT_IN_NAMES = ("task", "visits", "transcripts", "item")

Merge = Literal["replace", "append", "sum", "by_writer", "unique"]


@dataclass(frozen=True, slots=True)
class Template:
    """A template or a `when`. `reads` has the channels and built-in names that it uses.

    `transcripts` has the nodes that it names as `transcripts.<node>`, and `visits` likewise.
    """

    text: str
    reads: frozenset[str] = frozenset()
    transcripts: frozenset[str] = frozenset()
    visits: frozenset[str] = frozenset()
    line: int = field(default=1, compare=False)


@dataclass(frozen=True, slots=True)
class Channel:
    """With `unique`, `key` names the field that tells items apart. Without one the whole item does."""

    merge: Merge = "replace"
    key: str | None = None


@dataclass(frozen=True, slots=True)
class EdgeRule:
    """The first rule of a node that matches is followed. A fixed edge is a lone rule with no `when`."""

    when: Template | None
    to: tuple[str, ...]


@dataclass(frozen=True, slots=True)
class AgentCall:
    """A subagent's loop. Its task is the node's `input`."""

    agent: str
    gated: bool = False


@dataclass(frozen=True, slots=True)
class PromptCall:
    """One model call. With no `model` it is the folder's. `choices` gives the only answers allowed."""

    prompt: Template
    model: ModelSpec | None = None
    schema: Json | None = None
    choices: Any = None


@dataclass(frozen=True, slots=True)
class ToolUse:
    """Each text in `arguments`, at any depth, is a `Template`.

    With `may_fail`, an error does not fail the node, and the value is `{failed, result}`.
    """

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    may_fail: bool = False


@dataclass(frozen=True, slots=True)
class RunCommand:
    command: Template


@dataclass(frozen=True, slots=True)
class FunctionCall:
    """`reads` has the channels and built-in names that the function takes as parameters."""

    function: FunctionRef
    reads: frozenset[str] = frozenset()


@dataclass(frozen=True, slots=True)
class RunChecks:
    """The checks look at the node's `input`. The value is `{passed, failures}`."""

    checks: tuple[Check, ...]


@dataclass(frozen=True, slots=True)
class Approve:
    """Wait for a person. The value is `{approved, reason}`."""

    question: Template


@dataclass(frozen=True, slots=True)
class Pattern:
    """The base of the ready-made shapes."""


Basic = AgentCall | PromptCall | ToolUse | RunCommand | FunctionCall | RunChecks | Approve
NodeAction = Basic | Pattern


@dataclass(frozen=True, slots=True)
class GraphNode:
    """`each` names the list that it runs over. `verifies` is true of checks and skeptics too."""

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
        return tuple(dict.fromkeys(name for rule in self.next for name in rule.to))

    @property
    def reads(self) -> frozenset[str]:
        """What its action, its input and its `each` use. Its `when` rules are left out."""
        work = self.action, self.input
        readers: list[Template | FunctionCall] = [*find_all(work, Template), *find_all(work, FunctionCall)]
        return frozenset(filter(None, [self.each])).union(*(reader.reads for reader in readers))


@dataclass(frozen=True)
class Graph:
    """`nodes` are in declared order. `file` is the graph.yaml as a problem names it."""

    channels: Mapping[str, Channel]
    start: tuple[str, ...]
    output: Template
    max_nodes: int
    nodes: Mapping[str, GraphNode]
    file: str

    @cached_property
    def actions(self) -> tuple[NodeAction, ...]:
        return tuple(node.action for node in self.nodes.values())

    @cached_property
    def checks(self) -> tuple[Check, ...]:
        return tuple(find_all(self.actions, Check))

    @property
    def gates_parts(self) -> bool:
        """Whether any of its nodes has a subagent's work graded."""
        return any(call.gated for call in find_all(self.actions, AgentCall))

    @cached_property
    def models(self) -> tuple[ModelSpec | None, ...]:
        """The models that its own nodes can call. None stands for the folder's."""
        callers = (*find_all(self.actions, PromptCall), *find_all(self.actions, Pattern))
        return tuple(getattr(each, "model", None) for each in callers)


def find_all(value: object, kind: type[T]) -> Iterator[T]:
    """Every `kind` in a graph or in any part of one, however deep."""
    stack = [value]
    while stack:
        if isinstance(value := stack.pop(), kind):
            yield value
        elif isinstance(value, (dict, tuple, list)):
            stack += reversed(value.values() if isinstance(value, dict) else value)
        elif fields := getattr(type(value), "__dataclass_fields__", None):
            stack += [getattr(value, name) for name in reversed(fields)]
