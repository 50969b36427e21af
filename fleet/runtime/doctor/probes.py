"""`fleet doctor --live`: three small calls that test what a model can do, with a fix for each failure."""

from dataclasses import dataclass, replace
from typing import Literal

from fleet.loop.specialist import read_output
from fleet.loop.text_calls import CallAsText, refuse_call_as_text
from fleet.models import CallContext, ModelPool
from fleet.types.errors import InvalidReply, ModelError, ModelUnavailable, Stop
from fleet.types.messages import (
    Model,
    ModelSpec,
    Prompt,
    Reply,
    Request,
    ToolResult,
    ToolResults,
    ToolSpec,
    Usage,
)
from fleet.types.schemas import strict_object

_CITY = strict_object(city={"type": "string"})
_WEATHER = Request(
    "Use the tool to answer. Then answer in one sentence.",
    (Prompt("What is the weather in Lima?"),),
    (ToolSpec("weather", "Get the weather in a city.", _CITY),),
)
_STRUCTURED = Request(
    'Reply with one JSON object and nothing else: {"city": "<name>"}',
    (Prompt("What is the capital of Peru?"),),
    schema=_CITY,
)
_FORECAST = "foggy"
_TOOLS_ADVICE = (
    "Have the server parse this model's tool calls (llama.cpp: --jinja; vLLM: --enable-auto-tool-choice and "
    "--tool-call-parser), or give the model `small: true`, which calls tools through a schema."
)
_STREAMS_ADVICE = "Its streams break off. If a proxy cuts them, give the model `settings: {stream: false}`."
_UNFINISHED = {
    "length": "The reply was cut off. Raise `max_tokens` under the model's `settings`.",
    "malformed": f"The server could not read the model's tool call. {_TOOLS_ADVICE}",
    "refused": "The provider refused a harmless prompt. Check the account's content filter.",
    "prompt_cut": "The server dropped the start of the prompt. Raise its context length.",
}


@dataclass(frozen=True, slots=True)
class Probe:
    """The result of one test of a model."""

    name: str
    status: Literal["ready", "note", "miss"]
    detail: str


class _ProbeFailed(Exception):
    """A failed test. The message says what went wrong, and how to fix it."""


class _ProbeSession:
    """The calls made to one model, with what they showed about its usage, streaming and cache."""

    def __init__(self, model: Model) -> None:
        self._model = model
        self.usage = Usage()
        self.answered = self.streamed = False
        self.cached_tokens = 0
        self.stop: Stop | None = None

    async def ask(self, request: Request) -> Reply:
        caller = CallContext(on_lost=self._count)
        try:
            with caller.calling():
                reply = await self._model.complete(request)
        except Stop as stop:
            self.stop = stop
            rejects_tools = request is _WEATHER and not isinstance(stop, ModelUnavailable)
            raise _ProbeFailed(f"{stop.detail}\n{_TOOLS_ADVICE}" if rejects_tools else stop.detail) from None
        self.usage += reply.usage
        self.answered, self.streamed = True, self.streamed or caller.streamed
        self.cached_tokens += caller.cached_tokens
        if reply.finish != "stop":
            raise _ProbeFailed(_UNFINISHED[reply.finish])
        return reply

    async def _count(self, model: str, usage: Usage) -> None:
        self.usage += usage


async def probe(spec: ModelSpec, models: ModelPool, *, needs_tools: bool) -> list[Probe]:
    """Run every test on a model. Raises `Stop` if it cannot be called at all."""
    session = _ProbeSession(models.get(spec))
    structured = await _structured_reply(session)
    if session.stop and not session.answered:
        if session.usage.output_tokens:
            raise ModelError(f"{session.stop.detail}\n{_STREAMS_ADVICE}")
        raise session.stop
    tools = await _tool_use(session)
    if not needs_tools:
        tools = [replace(each, status="note") if each.status == "miss" else each for each in tools]
    served = [] if spec.provider == "local" else [_streaming(session), _cache(session)]
    return [*tools, structured, *served, _usage(session), _window(models.window(spec)), _cost(session.usage)]


async def _structured_reply(session: _ProbeSession) -> Probe:
    try:
        read_output((await session.ask(_STRUCTURED)).text, _CITY)
    except _ProbeFailed as failed:
        return Probe("structured reply", "miss", str(failed))
    except InvalidReply as error:
        advice = "Plans and verdicts need one. Name a stronger model, or a server that has a schema mode."
        return Probe("structured reply", "miss", f"{error}\n{advice}")
    return Probe("structured reply", "ready", "fits its schema")


async def _tool_use(session: _ProbeSession) -> list[Probe]:
    try:
        reply = await session.ask(_WEATHER)
        _require_call(reply)
    except _ProbeFailed as failed:
        return [Probe("tool call", "miss", str(failed))]
    called = Probe("tool call", "ready", "made, with valid arguments")
    results = ToolResults(tuple(ToolResult(call.id, call.name, _FORECAST) for call in reply.calls))
    try:
        answer = await session.ask(replace(_WEATHER, messages=(*_WEATHER.messages, reply, results)))
    except _ProbeFailed as failed:
        return [called, Probe("tool result", "miss", str(failed))]
    if "fog" in answer.text.lower():
        return [called, Probe("tool result", "ready", "read and used")]
    unused = "The answer did not use it. Check that the server's chat template shows tool results."
    return [called, Probe("tool result", "miss", unused)]


def _require_call(reply: Reply) -> None:
    if not reply.calls:
        try:
            refuse_call_as_text(reply.text, ["weather"])
        except CallAsText:
            raise _ProbeFailed(f"The call came back as text. {_TOOLS_ADVICE}") from None
        raise _ProbeFailed(
            f"It answered without the tool, which its server may not have shown it. {_TOOLS_ADVICE}"
        )
    call = reply.calls[0]
    if call.name != "weather" or not isinstance(call.arguments.get("city"), str):
        raise _ProbeFailed(
            f"The call did not fit the tool: {call.broken or 'wrong name or arguments'}. {_TOOLS_ADVICE}"
        )


def _streaming(session: _ProbeSession) -> Probe:
    if session.streamed:
        return Probe("streaming", "ready", "replies arrive as they are written")
    return Probe("streaming", "note", "Replies come whole. Set the model's `timeout` to cover its longest.")


def _cache(session: _ProbeSession) -> Probe:
    if session.cached_tokens:
        return Probe("cache", "ready", f"{session.cached_tokens:,} prompt tokens were read from its cache")
    return Probe(
        "cache", "note", "No cached tokens were reported. Most providers cache no prompt this short."
    )


def _usage(session: _ProbeSession) -> Probe:
    if session.usage.estimated:
        return Probe("usage", "note", "The server left out token counts, so costs and budgets are estimates.")
    return Probe("usage", "ready", "tokens are counted")


def _window(tokens: int | None) -> Probe:
    if tokens is None:
        return Probe("window", "note", "It is not known. Set the model's `context`, in tokens.")
    return Probe("window", "ready", f"{tokens:,} tokens")


def _cost(usage: Usage) -> Probe:
    spent = f"{usage.tokens:,} tokens"
    if usage.usd is None:
        return Probe(
            "cost of this test", "note", f"{spent}. For a cost and `usd` budgets, set the model's `price`."
        )
    return Probe("cost of this test", "ready", f"{spent}, ${usage.usd:.4f}")
