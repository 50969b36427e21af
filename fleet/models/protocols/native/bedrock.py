"""Bedrock's Converse API. boto3 writes requests and reads replies, and this module assembles streams."""

import asyncio
import json
from collections.abc import Iterator
from concurrent.futures import Future
from contextvars import ContextVar
from dataclasses import dataclass
from io import StringIO
from typing import Any

import httpx2
from botocore import UNSIGNED
from botocore.awsrequest import AWSResponse
from botocore.config import Config
from botocore.eventstream import EventStreamBuffer, ParserError
from botocore.session import Session
from pydantic_ai.messages import ModelResponse
from pydantic_ai.models.bedrock import BedrockConverseModel
from pydantic_ai.providers.bedrock import BedrockProvider

from fleet.models.errors import http_error
from fleet.models.protocols.native.streams import arguments_of
from fleet.models.transport.streams import Assembler
from fleet.types.clouds import Cloud
from fleet.types.messages import Json

_STATUSES = {"validationException": 400, "throttlingException": 429}
# The requests that boto3's thread has handed to the event loop for the present call.
_SENDING: ContextVar[list[Future[httpx2.Response]]] = ContextVar("sending")


class BedrockModel(BedrockConverseModel):
    """Pydantic AI's Bedrock model, with its requests sent by our own HTTP client.

    boto3 runs in a thread and hands each request to `client`, which signs and sends it.
    """

    def __init__(self, name: str, cloud: Cloud, client: httpx2.AsyncClient) -> None:
        self._http, self._loop = client, asyncio.get_running_loop()
        config = Config(signature_version=UNSIGNED, retries={"total_max_attempts": 1}, defaults_mode="legacy")
        # boto3 does not sign here, so it is kept from loading the user's profile, which may not exist.
        session = Session({"profile": (None, None, None, None)})
        sdk = session.create_client("bedrock-runtime", cloud.region, endpoint_url=cloud.url, config=config)
        sdk.meta.events.register("before-send", self._send)
        super().__init__(name, provider=BedrockProvider(bedrock_client=sdk))

    async def request(self, *arguments: Any, **named: Any) -> ModelResponse:
        sending: list[Future[httpx2.Response]] = []
        token = _SENDING.set(sending)
        try:
            return await super().request(*arguments, **named)
        finally:
            _SENDING.reset(token)
            for each in sending:  # The thread cannot be cancelled, but its request can.
                each.cancel()

    def _send(self, request: Any, **_: Any) -> Any:
        post = self._http.post(
            request.url, content=request.body, headers={"content-type": "application/json"}
        )
        _SENDING.get().append(answer := asyncio.run_coroutine_threadsafe(post, self._loop))
        body = answer.result().json()
        body["usage"] = {"inputTokens": 0, "outputTokens": 0} | body["usage"]
        return AWSResponse(request.url, 200, {}, _Body(json.dumps(body).encode()))


@dataclass(frozen=True, slots=True)
class _Body:
    content: bytes

    def stream(self) -> Iterator[bytes]:
        yield self.content


class _FrameReader:
    """Reads AWS's event stream, whose frames carry checksums, as JSON events of the form {type: payload}."""

    def __init__(self) -> None:
        self._frames = EventStreamBuffer()

    def feed(self, chunk: bytes) -> Iterator[str]:
        self._frames.add_data(chunk)
        try:
            for frame in self._frames:
                headers, payload = frame.headers, frame.payload.decode()
                if headers[":message-type"] != "event":
                    kind = headers.get(":exception-type") or headers.get(":error-code")
                    raise http_error(_STATUSES.get(kind, 500), payload or str(kind), {})
                yield f"{{{json.dumps(headers[':event-type'])}:{payload}}}"
        except ParserError as error:
            raise ValueError(str(error)) from None


class BedrockAssembler(Assembler):
    """Builds a Converse response from its event stream."""

    def __init__(self) -> None:
        super().__init__(_FrameReader())
        self._blocks: dict[int, Json] = {}
        self._fields: Json = {}

    def starts(self, chunk: bytes) -> bool:
        return chunk[0] == 0  # A frame starts with its length, in four bytes.

    def _add(self, event: Json) -> None:
        ((kind, fields),) = event.items()
        if kind in ("messageStop", "metadata"):
            self._fields |= fields
            self.done = {"stopReason", "usage"} <= self._fields.keys()
        elif kind in ("contentBlockStart", "contentBlockDelta"):
            block = self._blocks.setdefault(fields["contentBlockIndex"], {})
            for name, delta in (fields.get("start") or fields.get("delta") or {}).items():
                if name == "toolUse":
                    call = block.setdefault(name, {})
                    self._merge(call, {"arguments": delta.pop("input", ""), **delta}, call.get("name", ""))
                elif name == "reasoningContent" and "redactedContent" not in delta:
                    self._merge(block.setdefault(name, {}).setdefault("reasoningText", {"text": ""}), delta)
                elif name in ("text", "reasoningContent"):
                    self._merge(block, {name: delta})

    def _body(self) -> Json | None:
        if "stopReason" not in self._fields:
            return None
        for call in (block["toolUse"] for block in self._blocks.values() if "toolUse" in block):
            call["input"] = arguments_of(call.pop("arguments", StringIO()).getvalue() or "{}")
        message = {"role": "assistant", "content": list(self._blocks.values())}
        return self._fields | {"output": {"message": message}}
