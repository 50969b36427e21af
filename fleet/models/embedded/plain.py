"""Answering a request as it stands. Tool calls come from a schema, since many chat templates drop tools."""

import json
from collections.abc import Sequence

from fleet.contracts.messages import Json, Message, Prompt, Reply, Request, ToolCall, ToolSpec
from fleet.models.embedded.client import Client
from fleet.prompts import render

REPLY_TOKENS = 2048


async def answer(client: Client, request: Request, limit: int = REPLY_TOKENS) -> Reply:
    tools, shape = request.tools, request.schema
    chat = [render("small/actions", system=request.system, tools=tools) if tools else request.system]
    for message in request.messages:
        if isinstance(message, Reply) == (len(chat) % 2 == 0):
            chat.append(_text(message))
        else:
            chat[-1] += f"\n\n{_text(message)}"
    if request.choices:
        return await client.weigh(chat, request.choices)
    reply = await client.write(chat, limit, schema=_action(tools, shape) if tools else shape)
    if reply.finish != "stop" or not tools:
        return reply
    try:
        action = json.loads(reply.text, strict=False)
    except ValueError:
        return Reply(reply.text, finish="malformed")
    if "tool" in action:
        return Reply(calls=(ToolCall("call", action["tool"], action["arguments"]),))
    return Reply(json.dumps(action["answer"], ensure_ascii=False) if shape else action["answer"])


def _text(message: Message) -> str:
    if isinstance(message, Prompt):
        return message.text
    if isinstance(message, Reply):
        actions = (json.dumps({"tool": call.name, "arguments": call.arguments}) for call in message.calls)
        return "\n".join(actions) or message.text
    return "\n\n".join(render("small/result", result=result) for result in message.results)


def _action(tools: Sequence[ToolSpec], shape: Json | None) -> Json:
    """The schema of one tool call or the final answer."""
    calls = [_record(tool={"const": tool.name}, arguments=tool.parameters) for tool in tools]
    nested = [*(tool.parameters for tool in tools), shape or {}]
    return {
        "anyOf": [*calls, _record(answer=shape or {"type": "string"})],
        # A reference is resolved from the top of the whole schema.
        "$defs": {name: each for schema in nested for name, each in schema.get("$defs", {}).items()},
    }


def _record(**properties: Json) -> Json:
    return {"type": "object", "properties": properties, "required": list(properties)}
