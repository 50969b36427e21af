"""Each protocol's wire format, for the scripted server. Nothing here comes from a model."""

import asyncio
import json
from dataclasses import dataclass, replace

from fleet.contracts.messages import ModelSpec, Prompt, Reply, Request, ToolResult, ToolResults, ToolSpec
from fleet.models import Models
from fleet.models.retry import Patience
from fleet.store.steps import dump, load
from tests.support.server import Http

KEY = "sk-test-0123456789abcdef"
QUICK = Patience(first_wait=0.001, longest_wait=0.004)
SCORE = {"type": "integer", "minimum": 0, "maximum": 5}
SCHEMA = {"type": "object", "properties": {"score": SCORE}, "required": ["score"]}
HELLO = Request("Be brief.", (Prompt("Hello"),))
WITH_TOOL = replace(HELLO, tools=(ToolSpec("rate", "Rate it.", SCHEMA),))


@dataclass
class Wire:
    """`reply(text, calls, finish, usage, signature)` builds a response. A call is `(id, arguments)`."""

    provider: str | None
    name: str
    reply: object
    history: str
    schema_field: str

    def spec(self, server, **fields):
        return ModelSpec(self.provider, self.name, server.url, "MY_KEY", **fields)


def chat(text=None, calls=(), finish="stop", usage=(11, 7), signature=None):
    listed = [{"id": id, "function": {"name": "rate", "arguments": arguments}} for id, arguments in calls]
    message = {"role": "assistant", "content": text, "tool_calls": listed or None}
    if signature:
        message["reasoning_details"] = [{"signature": signature}]
    choice = {"message": message, "finish_reason": {"refused": "content_filter"}.get(finish, finish)}
    return Http(body={"choices": [choice], "usage": _usage(usage, "prompt_tokens", "completion_tokens")})


def openai(text=None, calls=(), finish="stop", usage=(11, 7), signature=None):
    output = []
    if signature:
        output.append({"type": "reasoning", "id": "rs_1", "summary": [], "encrypted_content": signature})
    if text is not None:
        content = [{"type": "output_text", "text": text, "annotations": []}]
        output.append({"type": "message", "id": "msg_1", "role": "assistant", "content": content})
    for number, (id, arguments) in enumerate(calls):
        call = {"type": "function_call", "id": f"fc_{number}", "name": "rate"}
        output.append({**call, "call_id": id, "arguments": arguments})
    reason = {"length": "max_output_tokens", "refused": "content_filter"}.get(finish)
    body = {"id": "resp_1", "object": "response", "created_at": 1, "model": "gpt-5", "output": output}
    body |= {"status": "incomplete", "incomplete_details": {"reason": reason}} if reason else {}
    return Http(body={"status": "completed", **body, "usage": _usage(usage, "input_tokens", "output_tokens")})


def anthropic(text=None, calls=(), finish="stop", usage=(11, 7), signature=None):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": signature}] if signature else []
    content += [{"type": "text", "text": text}] if text is not None else []
    content += [{"type": "tool_use", "id": id, "name": "rate", "input": arguments} for id, arguments in calls]
    reason = {"stop": "end_turn", "length": "max_tokens", "refused": "refusal"}[finish]
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    counts = _usage(usage, "input_tokens", "output_tokens")
    return Http(body={**body, "content": content, "stop_reason": reason, "usage": counts})


def google(text=None, calls=(), finish="stop", usage=(11, 7), signature=None):
    parts = [{"functionCall": {"id": id, "name": "rate", "args": arguments}} for id, arguments in calls]
    if signature:
        parts[0]["thoughtSignature"] = signature
    parts = [{"text": text}, *parts] if text is not None else parts
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}.get(finish, finish)
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": reason}
    counts = _usage(usage, "promptTokenCount", "candidatesTokenCount")
    return Http(body={"candidates": [candidate], "modelVersion": "gemini-2.5-flash", "usageMetadata": counts})


def _usage(counts, *names):
    return counts and {name: count for name, count in zip(names, counts, strict=True) if count is not None}


CHAT = Wire(None, "scripted", chat, "messages", "response_format")
OPENAI = Wire("openai", "gpt-5", openai, "input", "json_schema")
ANTHROPIC = Wire("anthropic", "claude-sonnet-4-5", anthropic, "messages", "json_schema")
GOOGLE = Wire("google", "gemini-2.5-flash", google, "contents", "responseJsonSchema")
WIRES = [CHAT, OPENAI, ANTHROPIC, GOOGLE]


def error(status, message, headers=None, **fields):
    return Http(status, {"error": {"message": message, **fields}}, headers or {})


def in_turn(*answers):
    """A script that gives these answers in order, and then repeats the last."""
    waiting = list(answers)
    return lambda _: waiting.pop(0) if len(waiting) > 1 else waiting[0]


def using(spec, work, env=None, concurrency=16, patience=QUICK, notify=lambda _: None):
    """Run `await work(model)` on a model that is closed afterwards."""

    async def main():
        models = Models({"MY_KEY": KEY} if env is None else env, concurrency, notify, patience)
        try:
            return await work(models.get(spec))
        finally:
            await models.aclose()

    return asyncio.run(main())


def ask(spec, request=HELLO, **options):
    return using(spec, lambda model: model.complete(request), **options)


def continued(request, reply, content="done"):
    """The next request of a tool loop, with the reply as the journal gives it back after a resume."""
    reply = load(Reply, json.loads(json.dumps(dump(Reply, reply))))
    results = tuple(ToolResult(call.id, call.name, content) for call in reply.calls)
    return replace(
        request, messages=(*request.messages, reply, ToolResults(results) if results else Prompt("Go"))
    )
