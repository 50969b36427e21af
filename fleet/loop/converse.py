"""The one loop: ask the model, run its tools, and go on until it answers. Planners and graders use it too."""

import asyncio
import itertools
import math
import time
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from typing import Generic, TypeVar

from fleet.loop.history import CHARACTERS_A_TOKEN, History, window_capacity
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

RE_ASKS = 2
BROKEN_TURNS = 3
MOST_CALLS = 64
# How much of a reply that is still arriving is shown, and how much is searched for keys to that end.
SHOWN_CHARACTERS, SEARCHED_CHARACTERS = 200, 20_000
# A reply is paid for, so no limit stops it until it has lasted its model's `timeout`, or this long.
GRACE_SECONDS = 300


@dataclass(frozen=True, slots=True)
class Choices(Generic[T]):
    """One-token answers to weigh. If the model gives their probabilities, `read` makes the answer of them."""

    words: tuple[str, ...]
    read: Callable[[Mapping[str, float]], T]


@dataclass(frozen=True, slots=True)
class Query(Generic[T]):
    """`read` turns the model's last text into the answer, or raises `InvalidReply`.

    `minutes` bounds the time in tools and in the tries that the model answered. Waiting for it is free.
    `examples` are worked turns that come before the prompt. `addendum` is asked after each turn's tool
    calls for any text that the prompt now needs.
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
    """The reply, or the prompt behind it, did not fit."""


class _TimeLimit:
    """The time that a conversation has left."""

    def __init__(self, agent: Agent, minutes: float | None) -> None:
        self._agent, self._minutes = agent, minutes
        self.left = minutes * 60 if minutes else math.inf

    def require_time(self, spent: float = 0) -> None:
        if self.left <= spent:
            raise self._run_out()

    async def run(self, calls: ToolRunner, reply: Reply, scope: Scope) -> ToolResults:
        self.require_time()
        started = time.monotonic()
        try:
            async with asyncio.timeout(self.left if self._minutes else None):
                return await calls.run(reply.calls, scope)
        except TimeoutError:
            raise self._run_out() from None
        finally:
            self.left -= time.monotonic() - started

    def _run_out(self) -> Stop:
        name = self._agent.name
        return Stop(Reason.LIMIT, f"{name} gave no answer within its limit of {self._minutes:g} minutes.")


async def converse(agent: Agent, ask: Query[T], scope: Scope, calls: ToolRunner | None = None) -> T:
    """The answer. When the re-asks run out, the last `InvalidReply` is raised."""
    redact = scope.run.secrets.redact_json
    words = ask.choices.words if ask.choices else ()
    tools = redact(calls.specs) if calls else ()
    request = Request(redact(agent.system_prompt), redact(ask.examples), tools, ask.schema, words)
    room = _history_room(agent, request, scope)
    history = History(redact(ask.prompt), room, scope.run.request.attachments)
    clock = _TimeLimit(agent, ask.minutes)
    re_asks = broken = 0
    for turn in itertools.count(1):
        if turn - re_asks > agent.limits.turns:
            break
        here = scope / keys.turn(turn)
        clock.require_time()
        reply = await _reply(agent, request, history, clock, here)
        if turn == 1 and (known := _history_room(agent, request, scope)) != room:
            history.resize(known)  # Ollama tells a model's window only once it has loaded the model.
        try:
            _require_whole(reply, history)
            if not reply.calls:
                return ask.answer(reply)
            if calls is None:
                raise InvalidReply("You have no tools. Answer in text.")
        except InvalidReply as error:
            if (re_asks := re_asks + 1) > RE_ASKS:
                error.text = reply.text
                raise
            said = Reply(reply.text, opaque=None if reply.calls else reply.opaque, fallback=reply.fallback)
            history.add(said, Prompt(render("re_ask", problem=str(error))))
            continue
        broken = broken + 1 if all(call.broken for call in reply.calls) else 0
        if broken >= BROKEN_TURNS:
            raise ModelError(f"{agent.model} sent unreadable tool arguments {broken} times in a row.")
        results = redact(await clock.run(calls, reply, here))
        history.extend_task(ask.addendum())
        history.add(reply, results)
    raise Stop(Reason.LIMIT, f"{agent.name} gave no answer within its limit of {agent.limits.turns} turns.")


def prompt_capacity(agent: Agent, scope: Scope) -> int:
    """The characters that an agent's prompt may take, besides its instructions."""
    room = window_capacity(scope.run.models.window(agent.model))
    return max(room // 4, room - len(agent.system_prompt))


def _history_room(agent: Agent, request: Request, scope: Scope) -> int:
    room = prompt_capacity(agent, scope)
    return max(room // 2, room - len(str(request.tools)))


def _require_whole(reply: Reply, history: History) -> None:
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
    if (count := len(reply.calls)) > MOST_CALLS:
        raise ReplyTooLong(
            f"The reply made {count:,} tool calls, and the limit is {MOST_CALLS}. None was run."
        )


async def _reply(agent: Agent, request: Request, history: History, clock: _TimeLimit, scope: Scope) -> Reply:
    if journaled := scope.step.read(kinds.MODEL):
        return journaled.reply
    ledger, secrets = scope.run.ledger, scope.run.secrets
    caller = _caller(agent, clock, scope)
    characters = len(request.system) + len(str(request.tools)) + history.size
    most = worst_case_usage(agent.model, characters // CHARACTERS_A_TOKEN)
    async with ledger.admit(scope.payers, scope.part, agent.name, most):
        started = time.monotonic()
        with caller.calling():
            reply = await _complete(agent, request, history, scope)
        seconds = time.monotonic() - started - caller.waited
        answered_by = reply.fallback or str(agent.model)
        call = ModelCallRecord(scope.part, agent.name, answered_by, secrets.redact_json(reply), scope.payers)
        ledger.charge(call, seconds)
    clock.left -= seconds
    await _record(call, seconds, scope)
    return call.reply


def _caller(agent: Agent, clock: _TimeLimit, scope: Scope) -> CallContext:
    ledger, secrets = scope.run.ledger, scope.run.secrets

    def show(tool: str, text: str, seconds: float) -> None:
        if seconds > (agent.model.timeout or GRACE_SECONDS):
            clock.require_time(seconds)
            ledger.require_room(scope.payers)
        latest = secrets.redact_unfinished(text[-SEARCHED_CHARACTERS:])[-SHOWN_CHARACTERS:]
        scope.emit("writing", agent=agent.name, tool=secrets.redact(tool) or None, text=latest)

    async def count_lost(model: str, usage: Usage) -> None:
        """A failed try is a step of its own with an empty reply, so its cost outlasts a failed turn."""
        ledger.charge(
            call := ModelCallRecord(scope.part, agent.name, model, Reply(usage=usage), scope.payers)
        )
        places = (scope / keys.lost_try(number) for number in itertools.count(1))
        await _record(call, 0, next(place for place in places if not place.step.done))

    return CallContext(lambda: ledger.require_room(scope.payers), secrets.redact, show, count_lost)


async def _record(call: ModelCallRecord, seconds: float, scope: Scope) -> None:
    await scope.step.record(kinds.MODEL, call, seconds)
    scope.emit("model", agent=call.agent, usage=dump(Usage, call.reply.usage))


async def _complete(agent: Agent, request: Request, history: History, scope: Scope) -> Reply:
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
