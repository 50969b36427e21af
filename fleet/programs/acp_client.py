"""The client's side of the Agent Client Protocol: one session with one prompt. It needs the extra `acp`.

Fleet offers the program no files and no terminal, and answers such a request with an error. The program has
its own, inside the sandbox.
"""

import contextlib
import json
import math
from collections.abc import AsyncIterator, Awaitable, Callable
from dataclasses import replace
from typing import Any, TypeVar

from acp import PROTOCOL_VERSION, RequestError, schema
from acp.connection import Connection
from acp.meta import AGENT_METHODS, CLIENT_METHODS
from pydantic import BaseModel, Field, NonNegativeInt, ValidationError

from fleet.programs.acp_transport import BrokenProtocol, LimitedTransport
from fleet.programs.launch import ProgramFailed, RunningProgram
from fleet.programs.transcript import Transcript
from fleet.types.errors import Reason, Stop
from fleet.types.messages import Json, Usage
from fleet.types.program import Claim

M = TypeVar("M", bound=BaseModel)
# Decides whether the program may do what it asks.
Permit = Callable[[Json], Awaitable[bool]]

# Any other kind of update is ignored, since the protocol keeps adding them.
_UPDATES: dict[str, type[BaseModel]] = {
    "agent_message_chunk": schema.AgentMessageChunk,
    "tool_call": schema.ToolCallStart,
    "tool_call_update": schema.ToolCallProgress,
    "plan": schema.AgentPlanUpdate,
    "usage_update": schema.UsageUpdate,
}
_EARLY_STOPS = {
    "max_tokens": (Reason.LIMIT, "stopped at its own limit of tokens"),
    "max_turn_requests": (Reason.LIMIT, "stopped at its own limit of turns"),
    "refusal": (Reason.DECLINED, "refused the task"),
    "cancelled": (Reason.AGENT_ERROR, "cancelled its work unasked"),
}
_NEEDS_LOGIN = RequestError.auth_required().code


class _PromptAnswer(schema.PromptResponse):
    """The answer to a prompt. Programs send `usage`, which is not in every version of the SDK."""

    usage: Any = None


class _Tokens(BaseModel):
    input: NonNegativeInt = Field(alias="inputTokens")
    output: NonNegativeInt = Field(alias="outputTokens")
    thoughts: NonNegativeInt | None = Field(None, alias="thoughtTokens")
    total: NonNegativeInt | None = Field(None, alias="totalTokens")


async def run_acp(running: RunningProgram, prompt: str, transcript: Transcript, permit: Permit) -> None:
    """Have the program work on the prompt, and put what it says in the transcript."""
    async with _Client(running, transcript, permit).connected() as client:
        new = schema.NewSessionRequest(cwd=str(running.folder), mcp_servers=[])
        session = await client.request("session_new", new, schema.NewSessionResponse)
        text = schema.TextContentBlock(type="text", text=prompt)
        asked = schema.PromptRequest(session_id=session.session_id, prompt=[text])
        answer = await client.request("session_prompt", asked, _PromptAnswer)
    transcript.usage = _with_tokens(transcript.usage, answer.usage)
    if answer.stop_reason in _EARLY_STOPS:
        raise Stop(*_EARLY_STOPS[answer.stop_reason])


async def greet(running: RunningProgram, transcript: Transcript) -> str:
    """Shake hands, with no session and no prompt. Return the name and version that the program gives."""

    async def refuse(_: Json) -> bool:
        return False

    async with _Client(running, transcript, refuse).connected() as client:
        return f"{client.agent.name} {client.agent.version}" if client.agent else ""


class _Client:
    def __init__(self, running: RunningProgram, transcript: Transcript, permit: Permit) -> None:
        self._running, self._transcript, self._permit = running, transcript, permit
        self._transport = LimitedTransport(running)
        self._connection = Connection(self._handle, self._transport)
        self._message_id: str | None = None
        self.agent: schema.Implementation | None = None

    @contextlib.asynccontextmanager
    async def connected(self) -> AsyncIterator["_Client"]:
        async with self._connection:
            nothing = schema.ClientCapabilities(fs=schema.FileSystemCapabilities(), terminal=False)
            hello = schema.InitializeRequest(protocol_version=PROTOCOL_VERSION, client_capabilities=nothing)
            answer = await self.request("initialize", hello, schema.InitializeResponse)
            if answer.protocol_version != PROTOCOL_VERSION:
                raise BrokenProtocol(f"it speaks version {answer.protocol_version}, not {PROTOCOL_VERSION}")
            self.agent = answer.agent_info
            yield self

    async def request(self, name: str, params: BaseModel, answer: type[M]) -> M:
        method = AGENT_METHODS[name]
        try:
            sent = params.model_dump(mode="json", by_alias=True, exclude_none=True)
            return _parsed(answer, await self._connection.send_request(method, sent), f"answer to {method}")
        except RequestError as error:
            cause = "is not logged in" if error.code == _NEEDS_LOGIN else f"answered {method} with an error"
            data = f" {json.dumps(error.data, ensure_ascii=False)}" if error.data else ""
            raise ProgramFailed(f"{cause}: {error}{data}") from None
        except ConnectionError:
            if self._transport.failure:
                raise self._transport.failure from None
        await self._running.require_clean_exit(f" before it answered {method}")
        raise BrokenProtocol(f"it exited before it answered {method}")

    async def _handle(self, method: str, params: Any, is_notification: bool) -> Json | None:
        try:
            if method == CLIENT_METHODS["session_update"] and is_notification:
                self._update(params)
            elif method == CLIENT_METHODS["session_request_permission"] and not is_notification:
                return await self._decide(_parsed(schema.RequestPermissionRequest, params, method))
        except Exception as error:  # The SDK would only log it, and the program would go on.
            self._transport.failure = self._transport.failure or error
            await self._connection.close()
        if is_notification:
            return None
        raise RequestError.method_not_found(method)

    def _update(self, params: Any) -> None:
        given = params.get("update") if isinstance(params, dict) else None
        if not (isinstance(given, dict) and isinstance(kind := given.get("sessionUpdate"), str)):
            raise BrokenProtocol("its session/update holds no update")
        transcript = self._transcript
        match _parsed(_UPDATES[kind], given, kind) if kind in _UPDATES else None:
            case schema.AgentMessageChunk(content=schema.TextContentBlock(text=text), message_id=message_id):
                if message_id != self._message_id:
                    transcript.end_message()
                self._message_id = message_id
                transcript.add_text(text)
            case schema.ToolCallStart() | schema.ToolCallProgress() as call:
                if isinstance(call, schema.ToolCallStart):
                    transcript.end_message()
                claim = Claim("tool", call.title or "", call.status or "", _content_text(call))
                transcript.claim(f"tool {call.tool_call_id}", claim)
            case schema.AgentPlanUpdate(entries=entries):
                steps = [f"{each.status}: {each.content}" for each in entries]
                left = (each.content for each in entries if each.status != "completed")
                transcript.claim("plan", Claim("plan", next(left, "all steps done"), "", "\n".join(steps)))
            case schema.UsageUpdate(cost=schema.Cost(amount=amount, currency="USD")) if 0 < amount < math.inf:
                # Programs also send 0 for a model whose price they do not know.
                transcript.usage = replace(transcript.usage, usd=amount)

    async def _decide(self, request: schema.RequestPermissionRequest) -> Json:
        call = request.tool_call
        asked = {
            "title": call.title,
            "kind": call.kind,
            "input": call.raw_input,
            "shows": _content_text(call),
        }
        allowed = await self._permit({name: value for name, value in asked.items() if value})
        # "Always" comes last, since it would keep later requests from a person.
        wanted = ("allow_once", "allow_always") if allowed else ("reject_once", "reject_always")
        chosen = next((each for kind in wanted for each in request.options if each.kind == kind), None)
        outcome = (
            {"outcome": "selected", "optionId": chosen.option_id} if chosen else {"outcome": "cancelled"}
        )
        return {"outcome": outcome}


def _with_tokens(usage: Usage, reported: Any) -> Usage:
    """Return the usage with the tokens that a program reported. In any other form they stay unknown."""
    try:
        used = _Tokens.model_validate(reported)
    except ValidationError:
        return usage
    if not (total := max(used.total or 0, used.input + used.output)):
        return usage
    # The total also holds cached tokens, which Fleet counts as input, and thoughts.
    output = min(used.output + (used.thoughts or 0), total - used.input)
    return replace(usage, input_tokens=total - output, output_tokens=output, tokens_unknown=False)


def _parsed(model: type[M], value: Any, what: str) -> M:
    try:
        return model.model_validate(value)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"])) or "the whole"
        raise BrokenProtocol(f"in its {what}, {place} is wrong: {first['msg']}") from None


def _content_text(call: schema.ToolCallStart | schema.ToolCallProgress | schema.ToolCallUpdate) -> str:
    """Return the text that a program attaches to a tool call, such as its result or an edit."""
    texts = []
    for each in call.content or ():
        if isinstance(each, schema.FileEditToolCallContent):
            texts.append(f"{each.path} becomes:\n{each.new_text}")
        elif isinstance(each, schema.ContentToolCallContent):
            texts += [each.content.text] if isinstance(each.content, schema.TextContentBlock) else []
    return "\n".join(texts)
