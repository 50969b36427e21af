"""The clouds' wire formats, for the scripted server. All credentials here are made up."""

import json
import struct
from dataclasses import replace
from zlib import crc32

from tests.models.wires import ANTHROPIC, GOOGLE, OPENAI, Wire
from tests.support.server import Http, thirds

CLOUD_ENV = {"AWS_REGION": "eu-west-1", "GOOGLE_CLOUD_PROJECT": "my-project"}


def frame(kind, payload, message="event"):
    """One message of AWS's event stream: its lengths, typed headers, payload and checksums."""
    fields = {":message-type": message, f":{message}-type": kind}
    headers = b"".join(
        struct.pack(f">B{len(name)}sBH{len(value)}s", len(name), name.encode(), 7, len(value), value.encode())
        for name, value in fields.items()
    )
    body = headers + json.dumps(payload).encode()
    prelude = struct.pack(">II", len(body) + 16, len(headers))
    unsealed = prelude + struct.pack(">I", crc32(prelude)) + body
    return unsealed + struct.pack(">I", crc32(unsealed))


def bedrock(text=None, calls=(), finish="stop", usage=(11, 7), signature=None):
    thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": signature}}}
    content = [thought] if signature else []
    content += [{"text": text}] if text is not None else []
    content += [{"toolUse": {"toolUseId": id, "name": "rate", "input": given}} for id, given in calls]
    reason = {"stop": "end_turn", "length": "max_tokens", "refused": "content_filtered"}.get(finish, finish)
    body = {"output": {"message": {"role": "assistant", "content": content}}, "stopReason": reason}
    counts = {"inputTokens": usage[0], "outputTokens": usage[1], "totalTokens": sum(usage)}
    return Http(body={**body, "usage": counts}, events=bedrock_events)


def bedrock_events(body):
    yield frame("messageStart", {"role": "assistant"})
    for index, block in enumerate(body["output"]["message"]["content"]):
        at = {"contentBlockIndex": index}
        if call := block.get("toolUse"):
            yield frame(
                "contentBlockStart",
                {**at, "start": {"toolUse": {"toolUseId": call["toolUseId"], "name": "rate"}}},
            )
            given = call["input"] if isinstance(call["input"], str) else json.dumps(call["input"])
            deltas = [{"toolUse": {"input": piece}} for piece in thirds(given)]
        elif "text" in block:
            deltas = [{"text": piece} for piece in thirds(block["text"])]
        else:
            deltas = [
                {"reasoningContent": {k: v}} for k, v in block["reasoningContent"]["reasoningText"].items()
            ]
        yield from (frame("contentBlockDelta", {**at, "delta": delta}) for delta in deltas)
        yield frame("contentBlockStop", at)
    yield frame("messageStop", {"stopReason": body["stopReason"]})
    yield frame("metadata", {"usage": body["usage"], "metrics": {"latencyMs": 1}})


AZURE = replace(OPENAI, provider="azure")
BEDROCK = Wire("bedrock", "us.anthropic.claude-sonnet-4-5-20250929-v1:0", bedrock, "messages", "outputConfig")
VERTEX_GEMINI = replace(GOOGLE, provider="vertex")
VERTEX_CLAUDE = replace(ANTHROPIC, provider="vertex", name="claude-sonnet-4-5@20250929")
CLOUD_WIRES = [AZURE, BEDROCK, VERTEX_GEMINI, VERTEX_CLAUDE]
