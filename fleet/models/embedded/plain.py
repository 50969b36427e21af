"""Answering a request as it stands. Tool calls come from a schema, since many chat templates drop tools."""

import json
from collections.abc import Sequence

from fleet.contracts.messages import Json, Message, Prompt, Reply, Request, ToolCall, ToolSpec, Working
from fleet.models.embedded.client import Client, TooLong
from fleet.prompts import excerpt, render

REPLY_TOKENS = 2048
SQUEEZED_RESULT_CHARS = 600


async def answer(client: Client, request: Request, limit: int = REPLY_TOKENS) -> Reply:
    try:
        return await _answer(client, request, limit, result_chars=None)
    except TooLong:
        return await _answer(client, request, limit, result_chars=SQUEEZED_RESULT_CHARS)


def seed_of(request: Request) -> int:
    """0 for a first try. A retry or a re-ask gets a seed, or it would only say the same again."""
    asked_again = sum(isinstance(message, Prompt) for message in request.messages[1:])
    feedback = request.job.task.feedback if isinstance(request.job, Working) else None
    return asked_again + (1 + sum(repr(feedback).encode()) if feedback else 0)


def calling(name: str, **arguments: object) -> Reply:
    return Reply(calls=(ToolCall("call", name, arguments),))


async def _answer(client: Client, request: Request, limit: int, result_chars: int | None) -> Reply:
    tools, shape = request.tools, request.schema
    system = render("small/actions", system=request.system, tools=tools) if tools else request.system
    chat = [system]
    for message in request.messages:
        text = _text(message, result_chars)
        if isinstance(message, Reply) == (len(chat) % 2 == 0):
            chat.append(text)
        else:
            chat[-1] += f"\n\n{text}"
    written = await client.write(chat, limit, seed_of(request), _action(tools, shape) if tools else shape)
    if written.cut or not tools:
        return Reply(written.text, finish="length" if written.cut else "stop")
    try:
        action = json.loads(written.text, strict=False)
    except ValueError:
        return Reply(written.text, finish="malformed")
    if "tool" in action:
        return Reply(calls=(ToolCall("call", action["tool"], action["arguments"]),))
    return Reply(json.dumps(action["answer"], ensure_ascii=False) if shape else action["answer"])


def _text(message: Message, result_chars: int | None) -> str:
    if isinstance(message, Prompt):
        return message.text
    if isinstance(message, Reply):
        actions = (json.dumps({"tool": call.name, "arguments": call.arguments}) for call in message.calls)
        return "\n".join(actions) or message.text
    return "\n\n".join(
        render("small/result", result=each, content=excerpt(each.content, result_chars or len(each.content)))
        for each in message.results
    )


def _action(tools: Sequence[ToolSpec], answer: Json | None) -> Json:
    """The schema of one tool call or the final answer."""
    shapes = [tool.parameters for tool in tools] + [answer or {}]
    calls = [record(tool={"const": tool.name}, arguments=tool.parameters) for tool in tools]
    return {
        "anyOf": [*calls, record(answer=answer or {"type": "string"})],
        # A reference is resolved from the top of the whole schema.
        "$defs": {name: shape for each in shapes for name, shape in each.get("$defs", {}).items()},
    }


def record(**properties: Json) -> Json:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }
