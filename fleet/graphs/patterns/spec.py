"""The five ready-made shapes of a graph's node, as its file describes them."""

from collections.abc import Mapping
from dataclasses import dataclass, field

from fleet.graphs.spec import Basic, EdgeRule, Pattern, Template
from fleet.types.checks import Check
from fleet.types.messages import ModelSpec

BATCH = 40
LENSES: Mapping[str, str] = {
    "correctness": "Does the finding follow from the evidence that it gives?",
    "recency": "Is the finding free of any sign that it is out of date?",
    "source": "Does the finding name a source that could know this?",
}


@dataclass(frozen=True, slots=True)
class Route(Pattern):
    """`labels` maps each label to what it means. A `model` of None is the folder's, in every shape."""

    labels: Mapping[str, str]
    model: ModelSpec | None = None


@dataclass(frozen=True, slots=True)
class Skeptics(Pattern):
    """`over` is an expression for the findings. `lenses` maps a name to a question; yes is a vote to keep.

    With an `agent`, that subagent looks through each lens. `text` is what the `anchor` checks of an `item`.
    The value of a `run` check in the anchor is a `Template`.
    """

    over: Template
    lenses: Mapping[str, str] = field(default_factory=lambda: LENSES)
    anchor: tuple[Check, ...] = ()
    text: Template | None = None
    agent: str | None = None
    model: ModelSpec | None = None


@dataclass(frozen=True, slots=True)
class Summarize(Pattern):
    """`over` is an expression for the items. The node's `input` says what the summary is for."""

    over: Template
    batch: int = BATCH
    model: ModelSpec | None = None


@dataclass(frozen=True, slots=True)
class Discover(Pattern):
    """`finder` gives a list each round. It and the node's `input` may use `seen` and `round`."""

    finder: Basic
    key: str | None = None
    dry_rounds: int = 2
    rounds: int = 10
    tokens: int | None = None


@dataclass(frozen=True, slots=True)
class Worker:
    """`about` tells the supervising model what the worker is for."""

    action: Basic
    writes: str
    input: Template | None = None
    about: str = ""


@dataclass(frozen=True, slots=True)
class Supervise(Pattern):
    """Each of the `rules` leads to one of the `workers`, to `end` or to `fail`."""

    workers: Mapping[str, Worker]
    rules: tuple[EdgeRule, ...] = ()
    turns: int = 20
    model: ModelSpec | None = None
