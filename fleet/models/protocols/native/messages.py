"""Converting Fleet's messages to Pydantic AI's, and its responses to Fleet's replies."""

import base64
from dataclasses import replace
from typing import Literal

from pydantic import TypeAdapter
from pydantic_ai import messages as theirs
from pydantic_ai.models import Model, ModelRequestParameters
from pydantic_ai.output import OutputObjectDefinition
from pydantic_ai.tools import ToolDefinition

from fleet.models.errors import ErrorKind, RequestError
from fleet.models.protocols.endpoint import EMPTY_PLACEHOLDER, read_call, with_ids
from fleet.models.tokens import Tokens
from fleet.types.images import Image
from fleet.types.messages import Json, Message, Prompt, Reply, Request, ToolResult

_RESPONSE = TypeAdapter(theirs.ModelResponse)
_KEPT = {"parts", "model_name", "provider_name", "provider_details"}
_OPAQUE = "pydantic_ai"


def write_parameters(request: Request, model: Model) -> ModelRequestParameters:
    tools = [
        ToolDefinition(name=tool.name, description=tool.description, parameters_json_schema=tool.parameters)
        for tool in request.tools
    ]
    system = [theirs.InstructionPart(_sendable(request.system))] if request.system.strip() else []
    parameters = ModelRequestParameters(function_tools=tools, instruction_parts=system)
    if request.schema and model.profile.get("supports_json_schema_output"):
        output_object = OutputObjectDefinition(request.schema, name="reply")
        return replace(parameters, output_mode="native", output_object=output_object)
    return parameters


def write_messages(request: Request) -> list[theirs.ModelMessage]:
    return [_write(message) for message in request.messages]


def _write(message: Message) -> theirs.ModelMessage:
    if isinstance(message, Prompt):
        return theirs.ModelRequest([theirs.UserPromptPart(_content(message.text, message.images))])
    if isinstance(message, Reply):
        return _write_turn(message)
    return theirs.ModelRequest([_write_result(result) for result in message.results])


def _write_result(result: ToolResult) -> theirs.ToolReturnPart:
    outcome: Literal["failed", "success"] = "failed" if result.is_error else "success"
    content = _content(result.content, result.images)
    return theirs.ToolReturnPart(result.name, content, result.call_id, outcome=outcome)


def _content(text: str, images: tuple[Image, ...]) -> str | list[theirs.UserContent]:
    files = [theirs.BinaryContent(base64.b64decode(each.data), media_type=each.media_type) for each in images]
    return [_sendable(text), *files] if files else _sendable(text)


def _sendable(text: str) -> str:
    """Return text that is not empty and has no lone surrogate, such as a non-UTF-8 file name leaves."""
    return text.encode(errors="replace").decode() if text.strip() else EMPTY_PLACEHOLDER


def _write_turn(reply: Reply) -> theirs.ModelResponse:
    """Rebuild an earlier reply from the provider's own parts, with Fleet's call ids and arguments."""
    if kept := (reply.opaque or {}).get(_OPAQUE):
        response = _RESPONSE.validate_python(kept)
    else:
        unfilled = (theirs.ToolCallPart(call.name) for call in reply.calls)
        response = theirs.ModelResponse([theirs.TextPart(reply.text), *unfilled])
    calls = iter(reply.calls)
    parts: list[theirs.ModelResponsePart] = []
    for part in response.parts:
        if isinstance(part, theirs.ToolCallPart):
            if call := next(calls, None):
                parts.append(_as_call(part, call.name, call.arguments, call.id))
        elif not isinstance(part, theirs.TextPart) or part.content.strip():
            parts.append(part)
    if not reply.calls and not reply.text.strip():
        parts.append(theirs.TextPart(EMPTY_PLACEHOLDER))
    return replace(response, parts=parts)


def _as_call(part: theirs.ToolCallPart, name: str, arguments: Json, call_id: str) -> theirs.ToolCallPart:
    return replace(part, tool_name=name, args=arguments, tool_call_id=call_id)


def read_response(response: theirs.ModelResponse, request: Request) -> tuple[Reply, Tokens]:
    used = response.usage
    counts = used.input_tokens, used.output_tokens, used.cache_read_tokens, used.cache_write_tokens
    text = "".join(part.content or "" for part in response.parts if isinstance(part, theirs.TextPart))
    calls = [read_call(_given_id(part), part.tool_name, part.args) for part in response.tool_calls]
    finish = _finish(response)
    if finish == "refused":
        details = response.provider_details or {}
        text = str(details.get("refusal") or text or details.get("finish_reason") or "")
    # Store the calls blank: `Reply.calls` already holds their ids and arguments.
    parts = [
        _as_call(part, "", {}, "") if isinstance(part, theirs.ToolCallPart) else part
        for part in response.parts
    ]
    kept = _RESPONSE.dump_python(
        replace(response, parts=parts), mode="json", include=_KEPT, exclude_none=True
    )
    return Reply(text, with_ids(calls, request), finish, opaque={_OPAQUE: kept}), Tokens(*counts)


def _given_id(part: theirs.ToolCallPart) -> str | None:
    """Return the provider's id for a call.

    Pydantic AI fills a blank id with a random one, which would make identical runs send different prompts.
    """
    return None if (part.tool_call_id or "").startswith("pyd_ai_") else part.tool_call_id


def _finish(response: theirs.ModelResponse) -> Literal["stop", "length", "malformed", "refused"]:
    reason = str((response.provider_details or {}).get("finish_reason"))
    if response.finish_reason == "content_filter":
        return "refused"
    if response.finish_reason == "length" or reason == "incomplete":
        return "length"
    if "MALFORMED" in reason.upper() or "TOOL_CALL" in reason or reason == "schema_enforcement_failed":
        return "malformed"
    blank = response.finish_reason is None and not response.parts
    if blank or response.finish_reason == "error" or response.state != "complete":
        raise RequestError(ErrorKind.TRANSIENT, f"the provider did not finish its reply ({reason})")
    return "stop"
