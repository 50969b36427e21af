"""Requests to a model, its replies, and the settings of a model. The journal stores replies."""

from collections.abc import Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Literal, Protocol

from fleet.types.images import Image
from fleet.types.work import Evidence, Task

Json = dict[str, Any]


@dataclass(frozen=True, slots=True)
class Usage:
    """What model calls consumed. `usd` is None when a price is not known.

    With `tokens_unknown`, a program did not report its tokens, and the counts are only of those known.
    """

    calls: int = 0
    input_tokens: int = 0
    output_tokens: int = 0
    usd: float | None = 0.0
    estimated: bool = False
    tokens_unknown: bool = False

    @property
    def tokens(self) -> int:
        return self.input_tokens + self.output_tokens

    def __add__(self, other: "Usage") -> "Usage":
        return Usage(
            self.calls + other.calls,
            self.input_tokens + other.input_tokens,
            self.output_tokens + other.output_tokens,
            None if self.usd is None or other.usd is None else self.usd + other.usd,
            self.estimated or other.estimated,
            self.tokens_unknown or other.tokens_unknown,
        )


@dataclass(frozen=True, slots=True)
class ToolSpec:
    """A tool as it is offered to a model. `parameters` is a JSON Schema."""

    name: str
    description: str
    parameters: Json


@dataclass(frozen=True, slots=True)
class ToolCall:
    """A model's call to a tool.

    `id` only pairs the call with its result. `broken` says why the arguments could not be parsed.
    """

    id: str
    name: str
    arguments: Json
    broken: str | None = None
    opaque: Json | None = None


@dataclass(frozen=True, slots=True)
class ToolResult:
    """The result of one tool call, as the model is shown it."""

    call_id: str
    name: str
    content: str
    is_error: bool = False
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class Prompt:
    """A user turn."""

    text: str
    images: tuple[Image, ...] = ()


@dataclass(frozen=True, slots=True)
class Reply:
    """A model's turn. `opaque` holds the provider's own fields, which go back to it as they came.

    Nothing is run or accepted from a reply whose `finish` is not `stop`: `length` was cut at the token
    limit, `malformed` is a tool call that the provider could not read, `refused` was turned down on content
    grounds, and `prompt_cut` answers a prompt whose start the server dropped. `probabilities` answers a
    request's `choices`, from a model that can give them. `fallback` names the model that answered, if that
    was not the one asked.
    """

    text: str = ""
    calls: tuple[ToolCall, ...] = ()
    finish: Literal["stop", "length", "malformed", "refused", "prompt_cut"] = "stop"
    usage: Usage = Usage(calls=1, usd=None)
    opaque: Json | None = None
    probabilities: Mapping[str, float] | None = None
    fallback: str | None = None


@dataclass(frozen=True, slots=True)
class ToolResults:
    """The results of all the calls in one reply, in the order of the calls."""

    results: tuple[ToolResult, ...]


Message = Prompt | Reply | ToolResults


def images_in(message: Message) -> tuple[Image, ...]:
    if isinstance(message, ToolResults):
        return tuple(image for result in message.results for image in result.images)
    return message.images if isinstance(message, Prompt) else ()


@dataclass(frozen=True, slots=True)
class GradingRequest:
    """The work that the grader is asked to score.

    `of_plan` is true when `output` is a plan, as JSON, and `task` is the goal.
    """

    task: Task
    criteria: Mapping[str, str]
    output: str
    evidence: Evidence
    of_plan: bool = False


@dataclass(frozen=True, slots=True)
class Request:
    """One call to a model.

    `schema` asks for the provider's schema mode; the reply is validated by the caller in any case.
    `choices` are one-token answers in lower case, whose probabilities the caller would like to have.
    """

    system: str
    messages: tuple[Message, ...]
    tools: tuple[ToolSpec, ...] = ()
    schema: Json | None = None
    choices: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Price:
    """US dollars for a million tokens."""

    input: float
    output: float


@dataclass(frozen=True, slots=True)
class ModelSpec:
    """A model as a home names it. `provider` is `local`, a hosted one, or None for any `base_url`.

    `small` marks a model that needs narrow questions: its replies are held to schemas, and an agent on it
    runs its graph.small.yaml, if it has one. `fallback` holds the models that take its calls, in order,
    while it is unavailable.
    """

    provider: str | None
    name: str
    base_url: str | None = None
    api_key_env: str | None = None
    settings: Mapping[str, Any] = field(default_factory=dict)
    context: int | None = None
    price: Price | None = None
    timeout: float | None = None
    retries: int | None = None
    small: bool = False
    fallback: tuple["ModelSpec", ...] = ()
    images: bool = True
    region: str | None = None

    def __str__(self) -> str:
        return ":".join(word for word in (self.provider, self.name) if word)

    @property
    def may_take_images(self) -> bool:
        """False if the model is known to take no images. Otherwise its server accepts or refuses them."""
        return self.images and self.provider != "local"

    @property
    def without_fallbacks(self) -> "ModelSpec":
        """The model without its fallbacks."""
        return replace(self, fallback=()) if self.fallback else self

    @property
    def chain(self) -> list["ModelSpec"]:
        """The model and its fallbacks, each once. A fallback's own fallbacks are not included."""
        return list(
            {repr(each.without_fallbacks): each.without_fallbacks for each in (self, *self.fallback)}.values()
        )


class Model(Protocol):
    """Anything that answers requests: a provider, or a wrapper around one."""

    async def complete(self, request: Request) -> Reply:
        """Answer one request, or raise `ModelError`."""
