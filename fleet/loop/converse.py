"""The one loop: ask the model, run its tools, and go on until it answers. Planners and graders use it too."""

import itertools
import time
from collections.abc import Callable
from dataclasses import dataclass
from typing import Generic, TypeVar

from fleet.contracts.agent import Agent
from fleet.contracts.errors import InvalidReply, ModelError, Reason, Stop
from fleet.contracts.messages import Job, Json, Prompt, Reply, Request
from fleet.loop.calls import Calls
from fleet.loop.history import CHARACTERS_A_TOKEN, History, room_in
from fleet.loop.scope import Scope
from fleet.models import ContextOverflow
from fleet.prompts import render
from fleet.store.budget import Call
from fleet.store.steps import dump

T = TypeVar("T")

RE_ASKS = 2
BROKEN_TURNS = 3


@dataclass(frozen=True, slots=True)
class Ask(Generic[T]):
    """`read` turns the model's last text into the answer, or raises `InvalidReply`."""

    prompt: str
    read: Callable[[str], T]
    schema: Json | None = None
    job: Job | None = None


class CutOff(InvalidReply):
    """The reply, or the prompt behind it, did not fit."""


async def converse(agent: Agent, ask: Ask[T], scope: Scope, calls: Calls | None = None) -> T:
    """The answer. When the re-asks run out, the last `InvalidReply` is raised."""
    history = History(ask.prompt, room_for(agent, scope))
    re_asks = broken = 0
    for turn in itertools.count(1):
        if turn - re_asks > agent.limits.turns:
            break
        here = scope / f"turn-{turn}"
        reply = await _reply(agent, ask, history, calls, here)
        try:
            _require_whole(reply, history)
            if not reply.calls:
                return ask.read(reply.text)
            if calls is None:
                raise InvalidReply("You have no tools. Answer in text.")
        except InvalidReply as error:
            if (re_asks := re_asks + 1) > RE_ASKS:
                error.text = reply.text
                raise
            said = Reply(reply.text, opaque=None if reply.calls else reply.opaque)
            history.add(said, Prompt(render("re_ask", problem=str(error))))
            continue
        broken = broken + 1 if all(call.broken for call in reply.calls) else 0
        if broken >= BROKEN_TURNS:
            raise ModelError(f"{agent.model} sent unreadable tool arguments {broken} times in a row.")
        history.add(reply, await calls.run(reply.calls, here))
    raise Stop(Reason.LIMIT, f"{agent.name} gave no answer within its limit of {agent.limits.turns} turns.")


def room_for(agent: Agent, scope: Scope) -> int:
    """The characters that an agent's prompt may take, besides its instructions."""
    room = room_in(scope.run.models.window(agent.model))
    return max(room // 4, room - len(agent.instructions))


def _require_whole(reply: Reply, history: History) -> None:
    match reply.finish:
        case "refused":
            raise ModelError(f"The model refused on content grounds. {reply.text}".strip())
        case "length":
            raise CutOff("The reply was cut off at the token limit, so none of it was used. Be briefer.")
        case "prompt_cut":
            history.shrink()
            raise CutOff("The server dropped the start of the prompt, so the reply was not used.")
        case "malformed":
            raise InvalidReply("The tool call was malformed, so nothing was run.")


async def _reply(agent: Agent, ask: Ask[T], history: History, calls: Calls | None, scope: Scope) -> Reply:
    if journaled := scope.step.result(Call):
        return journaled.reply
    run, tools = scope.run, calls.specs if calls else ()
    started = time.monotonic()
    async with run.ledger.admit(scope.payers, str(agent.model), history.size // CHARACTERS_A_TOKEN):
        while True:
            request = Request(agent.instructions, tuple(history.messages), tools, ask.schema, ask.job)
            try:
                reply = await run.models.get(agent.model).complete(request)
                break
            except ContextOverflow as error:
                if not history.shrink():
                    raise Stop(Reason.LIMIT, error.detail) from None
        call = Call(scope.part, agent.name, str(agent.model), reply, scope.payers)
        run.ledger.charge(call)
    seconds = time.monotonic() - started
    run.ledger.charge_time(scope.payers, seconds)
    await scope.step.record("model", Call, call, seconds)
    scope.tell("model", agent=agent.name, usage=dump(type(reply.usage), reply.usage))
    return reply
