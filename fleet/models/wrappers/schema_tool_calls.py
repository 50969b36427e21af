"""Tool calling by JSON Schema, for a model whose own tool calls cannot be relied on."""

import json
from collections.abc import Sequence
from dataclasses import dataclass, replace

from fleet.models.json_text import encode
from fleet.prompts import render
from fleet.types.messages import (
    Json,
    Message,
    Model,
    Prompt,
    Reply,
    Request,
    ToolCall,
    ToolSpec,
    images_in,
)
from fleet.types.schemas import strict_object


@dataclass(frozen=True, slots=True)
class SchemaToolCalls:
    """Wraps a model so that it calls tools through structured output.

    The tools are described in the system prompt, and a schema limits each reply to one tool call or the final
    answer.
    """

    model: Model

    async def complete(self, request: Request) -> Reply:
        if not request.tools:
            return await self.model.complete(request)
        # A model that repeats its last call is stuck in a loop, so it may now only answer.
        callable_tools = () if _repeats_itself(request.messages) else request.tools
        reply = await self.model.complete(
            replace(
                request,
                system=render("small/actions", system=request.system, tools=request.tools),
                messages=tuple(map(_as_text, request.messages)),
                tools=(),
                schema=_action_schema(callable_tools, request.schema),
            )
        )
        return _read_action(reply, request) if reply.finish == "stop" else reply


def _repeats_itself(messages: Sequence[Message]) -> bool:
    turns = [[(c.name, c.arguments) for c in each.calls] for each in messages if isinstance(each, Reply)]
    return len(turns) > 1 and bool(turns[-1]) and turns[-1] == turns[-2]


def _as_text(message: Message) -> Prompt | Reply:
    if isinstance(message, Prompt):
        return message
    if isinstance(message, Reply):
        actions = [{"tool": call.name, "arguments": call.arguments} for call in message.calls]
        return Reply("\n".join(json.dumps(each, ensure_ascii=False) for each in actions) or message.text)
    results = (render("small/result", result=result) for result in message.results)
    return Prompt("\n\n".join(results), images_in(message))


def _action_schema(tools: Sequence[ToolSpec], answer: Json | None) -> Json:
    calls = [strict_object(tool={"const": tool.name}, arguments=tool.parameters) for tool in tools]
    nested = [*(tool.parameters for tool in tools), answer or {}]
    return {
        "anyOf": [*calls, strict_object(answer=answer or {"type": "string"})],
        # A `$ref` is resolved from the root of the whole schema, so the definitions move there.
        "$defs": {name: each for schema in nested for name, each in schema.get("$defs", {}).items()},
    }


def _read_action(reply: Reply, request: Request) -> Reply:
    """Turn the reply's JSON into a tool call or an answer. A server may have ignored the schema."""
    try:
        action = json.loads(reply.text, strict=False)
    except (ValueError, RecursionError):
        action = None
    match action:
        case {"tool": str(name), "arguments": dict(arguments)}:
            return replace(
                reply, text="", calls=(ToolCall(f"call-{len(request.messages)}", name, arguments),)
            )
        case {"answer": str(answer)} if request.schema is None:
            return replace(reply, text=answer)
        case {"answer": answer}:
            return replace(reply, text=encode(answer))
    return replace(reply, finish="malformed")
