"""The agent loop: call the model and run its tools until it answers. Planners and graders use it too."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from fleet.loop.history import CHARACTERS_PER_TOKEN, History, window_capacity
from fleet.loop.scope import Scope
from fleet.loop.tool_runner import ToolRunner
from fleet.models import CallContext, ContextOverflow, ImagesRefused, worst_case_usage
from fleet.prompts import render
from fleet.store import keys, kinds
from fleet.store.records import ModelCallRecord
from fleet.store.serialization import dump
from fleet.types.agent import Agent
from fleet.types.errors import InvalidReply, ModelError, Reason, Stop
from fleet.types.messages import Json, Message, Prompt, Reply, Request, ToolResults, Usage

T = TypeVar("T")

MAX_RE_ASKS = 2
MAX_BROKEN_TURNS = 3
MAX_CALLS_PER_TURN = 64
# How much of a streaming reply is shown as progress, and how much is first searched for secrets.
SHOWN_CHARACTERS, SEARCHED_CHARACTERS = 200, 20_000
# An interrupted reply is still paid for, so limits interrupt one only after the model's `timeout`, or this.
GRACE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Choices(Generic[T]):
    """A set of one-token answers. If the model reports their probabilities, `read` gets those."""

    words: tuple[str, ...]
    read: Callable[[Mapping[str, float]], T]


@dataclass(frozen=True, slots=True)
class Query(Generic[T]):
    """What `converse` asks a model, and how it reads the answer.

    `read` parses the model's final text, or raises `InvalidReply`. `minutes` limits the time spent in tools
    and in model requests that were answered; waits and failed requests do not count. `examples` are sample
    turns that come before the prompt. `addendum` is called after each turn's tool calls, and what it returns
    is appended to the prompt.
    """

    prompt: str
    read: Callable[[str], T]
    schema: Json | None = None
    minutes: float | None = None
    choices: Choices[T] | None = None
    examples: tuple[Message, ...] = ()
    addendum: Callable[[], str] = str

    def answer(self, reply: Reply) -> T:
        if self.choices and reply.probabilities:
            return self.choices.read(reply.probabilities)
        return self.read(reply.text)


class ReplyTooLong(InvalidReply):
    """The error for a reply, or its prompt, that went over a size limit."""


class _TimeLimit:
    """The time that a conversation has left."""

    def __init__(self, agent: Agent, minutes: float | None) -> None:
        self._agent, self._minutes = agent, minutes
        self.left = minutes * 60 if minutes else math.inf

    def require_time(self, spent: float = 0) -> None:
        if self.left <= spent:
            raise self._expired()

    async def run(self, calls: ToolRunner, reply: Reply, scope: Scope) -> ToolResults:
        self.require_time()
        started = time.monotonic()
        try:
            async with asyncio.timeout(self.left if self._minutes else None):
                return await calls.run(reply.calls, scope)
        except TimeoutError:
            raise self._expired() from None
        finally:
            self.left -= time.monotonic() - started

    def _expired(self) -> Stop:
        name = self._agent.name
        return Stop(Reason.LIMIT, f"{name} gave no answer within its limit of {self._minutes:g} minutes.")


async def converse(agent: Agent, query: Query[T], scope: Scope, calls: ToolRunner | None = None) -> T:
    """Run the loop and return the parsed answer. After too many invalid replies, raise `InvalidReply`."""
    redact = scope.run.secrets.redact_json
    words = query.choices.words if query.choices else ()
    tools = redact(calls.specs) if calls else ()
    request = Request(redact(agent.system_prompt), redact(query.examples), tools, query.schema, words)
    room = _history_capacity(agent, request, scope)
    history = History(redact(query.prompt), room, scope.run.request.attachments)
    time_limit = _TimeLimit(agent, query.minutes)
    re_asks = broken = 0
    for turn in itertools.count(1):
        if turn - re_asks > agent.limits.turns:
            break
        here = scope / keys.turn(turn)
        time_limit.require_time()
        reply = await _reply(agent, request, history, time_limit, here)
        if turn == 1 and (known := _history_capacity(agent, request, scope)) != room:
            history.resize(known)  # Ollama tells a model's window only once it has loaded the model.
        try:
            _require_usable(reply, history)
            if not reply.calls:
                return query.answer(reply)
            if calls is None:
                raise InvalidReply("You have no tools. Answer in text.")
        except InvalidReply as error:
            if (re_asks := re_asks + 1) > MAX_RE_ASKS:
                error.text = reply.text
                raise
            said = Reply(reply.text, opaque=None if reply.calls else reply.opaque, fallback=reply.fallback)
            history.add(said, Prompt(render("re_ask", problem=str(error))))
            continue
        broken = broken + 1 if all(call.broken for call in reply.calls) else 0
        if broken >= MAX_BROKEN_TURNS:
            raise ModelError(f"{agent.model} sent unreadable tool arguments {broken} times in a row.")
        results = redact(await time_limit.run(calls, reply, here))
        history.extend_task(query.addendum())
        history.add(reply, results)
    raise Stop(Reason.LIMIT, f"{agent.name} gave no answer within its limit of {agent.limits.turns} turns.")


def prompt_capacity(agent: Agent, scope: Scope) -> int:
    """Return how many characters an agent's prompt may take, besides its instructions."""
    room = window_capacity(scope.run.models.window(agent.model))
    return max(room // 4, room - len(agent.system_prompt))


def _history_capacity(agent: Agent, request: Request, scope: Scope) -> int:
    room = prompt_capacity(agent, scope)
    return max(room // 2, room - len(str(request.tools)))


def _require_usable(reply: Reply, history: History) -> None:
    """Raise if the reply was refused, truncated or malformed, or makes too many tool calls."""
    match reply.finish:
        case "refused":
            raise ModelError(f"The model refused on content grounds. {reply.text}".strip())
        case "length":
            raise ReplyTooLong(
                f"The reply was cut off at the token limit (max_tokens), after {reply.usage.output_tokens:,} "
                "tokens, so none of it was used. Write it again, in smaller steps if you can."
            )
        case "prompt_cut":
            history.shrink()
            raise ReplyTooLong("The server dropped the start of the prompt, so the reply was not used.")
        case "malformed":
            raise InvalidReply("The tool call was malformed, so nothing was run.")
    if (count := len(reply.calls)) > MAX_CALLS_PER_TURN:
        raise ReplyTooLong(
            f"The reply made {count:,} tool calls, and the limit is {MAX_CALLS_PER_TURN}. None was run."
        )


async def _reply(
    agent: Agent, request: Request, history: History, time_limit: _TimeLimit, scope: Scope
) -> Reply:
    """Return one turn's reply: from the journal, or else from the model, within the budget."""
    if journaled := scope.step.read(kinds.MODEL):
        return journaled.reply
    ledger, secrets = scope.run.ledger, scope.run.secrets
    caller = _call_context(agent, time_limit, scope)
    characters = len(request.system) + len(str(request.tools)) + history.size
    worst_case = worst_case_usage(agent.model, characters // CHARACTERS_PER_TOKEN)
    async with ledger.admit(scope.payers, scope.part, agent.name, worst_case):
        started = time.monotonic()
        with caller.calling():
            reply = await _complete(agent, request, history, scope)
        seconds = time.monotonic() - started - caller.waited
        answered_by = reply.fallback or str(agent.model)
        call = ModelCallRecord(scope.part, agent.name, answered_by, secrets.redact_json(reply), scope.payers)
        ledger.charge(call, seconds)
    time_limit.left -= seconds
    await _record(call, seconds, scope)
    return call.reply


def _call_context(agent: Agent, time_limit: _TimeLimit, scope: Scope) -> CallContext:
    """Return the callbacks with which the model's client checks limits and reports progress and cost."""
    ledger, secrets = scope.run.ledger, scope.run.secrets

    def show_progress(tool: str, text: str, seconds: float) -> None:
        if seconds > (agent.model.timeout or GRACE_SECONDS):
            time_limit.require_time(seconds)
            ledger.require_room(scope.payers)
        latest = secrets.redact_unfinished(text[-SEARCHED_CHARACTERS:])[-SHOWN_CHARACTERS:]
        scope.emit("writing", agent=agent.name, tool=secrets.redact(tool) or None, text=latest)

    async def record_failed_request(model: str, usage: Usage) -> None:
        """Journal a failed request as a step with an empty reply, so it is counted if the turn fails."""
        ledger.charge(
            call := ModelCallRecord(scope.part, agent.name, model, Reply(usage=usage), scope.payers)
        )
        places = (scope / keys.lost_try(number) for number in itertools.count(1))
        await _record(call, 0, next(place for place in places if not place.step.done))

    return CallContext(
        lambda: ledger.require_room(scope.payers), secrets.redact, show_progress, record_failed_request
    )


async def _record(call: ModelCallRecord, seconds: float, scope: Scope) -> None:
    await scope.step.record(kinds.MODEL, call, seconds)
    scope.emit("model", agent=call.agent, usage=dump(Usage, call.reply.usage))


async def _complete(agent: Agent, request: Request, history: History, scope: Scope) -> Reply:
    """Send the request. If it is too long or its images are refused, reduce the history and try again."""
    model = scope.run.models.get(agent.model)
    while True:
        try:
            return await model.complete(replace(request, messages=(*request.messages, *history.messages)))
        except ContextOverflow as error:
            if not history.shrink():
                raise Stop(Reason.LIMIT, error.detail) from None
        except ImagesRefused as error:
            # A planner or a grader can go by the text. Whoever does the work must see what was attached.
            does_the_work = agent.name != scope.run.home.grader and not agent.is_orchestrator
            if scope.run.request.attachments and does_the_work:
                raise ModelError(f"{agent.name} cannot be shown the attached images. {error}") from None
            scope.emit("notice", text=f"{agent.name} goes on without the images. {error}")
            history.drop_images(error.detail)
