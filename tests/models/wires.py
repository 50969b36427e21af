"""Each protocol's wire format, for the scripted server. Nothing here comes from a model."""

import asyncio
import json
from dataclasses import dataclass, replace

from fleet.models import ModelPool
from fleet.models.transport.retry import RetryPolicy
from fleet.store.serialization import dump, load
from fleet.types.messages import ModelSpec, Prompt, Reply, Request, ToolResult, ToolResults, ToolSpec
from tests.support.server import Http, chat_events, event, thirds

KEY = "sk-test-0123456789abcdef"
QUICK = RetryPolicy(first_wait=0.001, longest_wait=0.004)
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
    counts = _usage(usage, "prompt_tokens", "completion_tokens")
    return Http(body={"choices": [choice], "usage": counts}, events=chat_events)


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
    counts = _usage(usage, "input_tokens", "output_tokens")
    return Http(body={"status": "completed", **body, "usage": counts}, events=openai_events)


def _typed(kind, **fields):
    return event({"type": kind, **fields}, kind)


def openai_events(body):
    yield _typed("response.created", response={**body, "status": "in_progress", "output": [], "usage": None})
    for index, item in enumerate(body["output"]):
        yield _typed("response.output_item.added", output_index=index, item=item)
        kind = "function_call_arguments" if "arguments" in item else "output_text"
        text = item["content"][0]["text"] if "content" in item else str(item.get("arguments") or "")
        for piece in thirds(text):
            yield _typed(f"response.{kind}.delta", output_index=index, delta=piece)
        yield _typed("response.output_item.done", output_index=index, item=item)
    yield _typed(f"response.{body['status']}", response=body)


def anthropic(text=None, calls=(), finish="stop", usage=(11, 7), signature=None):
    content = [{"type": "thinking", "thinking": "Hm.", "signature": signature}] if signature else []
    content += [{"type": "text", "text": text}] if text is not None else []
    content += [{"type": "tool_use", "id": id, "name": "rate", "input": arguments} for id, arguments in calls]
    reason = {"stop": "end_turn", "length": "max_tokens", "refused": "refusal"}.get(finish, finish)
    body = {"id": "msg_1", "type": "message", "role": "assistant", "model": "claude-sonnet-4-5"}
    counts = _usage(usage, "input_tokens", "output_tokens")
    return Http(
        body={**body, "content": content, "stop_reason": reason, "usage": counts}, events=anthropic_events
    )


def anthropic_events(body):
    counts = dict(body["usage"] or {})
    written = {"output_tokens": counts.pop("output_tokens", None)}
    yield _typed("message_start", message={**body, "content": [], "stop_reason": None, "usage": counts})
    yield _typed("ping")
    for index, block in enumerate(body["content"]):
        if (kind := block["type"]) == "tool_use":
            start, given = {**block, "input": {}}, block["input"] or ""
            pieces = thirds(given if isinstance(given, str) else json.dumps(given))
            deltas = [{"type": "input_json_delta", "partial_json": piece} for piece in pieces]
        else:
            start = {"type": kind, kind: ""}
            deltas = [{"type": f"{kind}_delta", kind: piece} for piece in thirds(block[kind])]
            if "signature" in block:
                deltas.append({"type": "signature_delta", "signature": block["signature"]})
        yield _typed("content_block_start", index=index, content_block=start)
        yield from (_typed("content_block_delta", index=index, delta=delta) for delta in deltas)
        yield _typed("content_block_stop", index=index)
    yield _typed("message_delta", delta={"stop_reason": body["stop_reason"]}, usage=written)
    yield _typed("message_stop")


def google(text=None, calls=(), finish="stop", usage=(11, 7), signature=None):
    parts = [{"functionCall": {"id": id, "name": "rate", "args": arguments}} for id, arguments in calls]
    if signature:
        parts[0]["thoughtSignature"] = signature
    parts = [{"text": text}, *parts] if text is not None else parts
    reason = {"stop": "STOP", "length": "MAX_TOKENS", "refused": "SAFETY"}.get(finish, finish)
    candidate = {"content": {"role": "model", "parts": parts}, "finishReason": reason}
    counts = _usage(usage, "promptTokenCount", "candidatesTokenCount")
    body = {"candidates": [candidate], "modelVersion": "gemini-2.5-flash", "usageMetadata": counts}
    return Http(body=body, events=google_events)


def google_events(body):
    candidate = body["candidates"][0]
    for part in candidate["content"]["parts"]:
        for piece in [{"text": text} for text in thirds(part["text"])] if "text" in part else [part]:
            yield event({"candidates": [{"content": {"role": "model", "parts": [piece]}}]})
    yield event({**body, "candidates": [{"finishReason": candidate["finishReason"]}]})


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


def using(spec, work, env=None, concurrency=16, retry_policy=QUICK, notify=lambda _: None):
    """Run `await work(model)` on a model that is closed afterwards."""

    async def main():
        models = ModelPool({"MY_KEY": KEY} if env is None else env, concurrency, notify, retry_policy)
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
