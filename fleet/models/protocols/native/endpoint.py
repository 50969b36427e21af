"""The endpoint for providers' own APIs. Pydantic AI handles their formats, and `HttpClient` sends them."""

import json
from collections.abc import Mapping
from contextvars import ContextVar
from typing import cast

import httpx2
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ContentFilterError, UserError
from pydantic_ai.settings import ModelSettings
from yarl import URL

from fleet.models.address import Address
from fleet.models.errors import ErrorKind, RequestError
from fleet.models.json_text import as_dict, encode
from fleet.models.protocols.endpoint import read_body, refuse_chat_completions
from fleet.models.protocols.native.credentials import Authorize, authorizer
from fleet.models.protocols.native.messages import read_response, write_messages, write_parameters
from fleet.models.protocols.native.providers import open_model
from fleet.models.protocols.native.settings import split_settings, with_stale_thinking_dropped
from fleet.models.protocols.native.streams import AnthropicAssembler, GoogleAssembler, ResponsesAssembler
from fleet.models.protocols.request_fallbacks import STALE_THINKING, STREAM
from fleet.models.tokens import Tokens
from fleet.models.transport.http_client import HttpClient
from fleet.models.transport.streams import Assembler
from fleet.types.messages import Json, Reply, Request

# Fleet enforces timeouts itself. Anthropic's SDK still refuses a long reply unless it is given one.
_SDK_SECONDS = 24 * 3600
_DEFAULTS: dict[str, Json] = {
    # Fleet sends the whole history each turn, so the provider need keep none of it.
    "openai": {"timeout": _SDK_SECONDS, "openai_store": False},
    "anthropic": {
        "timeout": _SDK_SECONDS,
        "max_tokens": 16_000,  # The API requires a limit. This one is used if the usual one was rejected.
        "anthropic_cache_instructions": True,
        "anthropic_cache_tool_definitions": True,
        "anthropic_cache_messages": True,
    },
    "google": {"timeout": _SDK_SECONDS},
    "bedrock": {
        "max_tokens": 4096,  # With none, the library would ask boto3 for a stream.
        "bedrock_cache_instructions": True,
        "bedrock_cache_tool_definitions": True,
        "bedrock_cache_messages": True,
    },
}
_PROTOCOL_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version", "anthropic-beta")
# What the transport adds to the body of the request that the SDK is making.
_BODY_FIELDS: ContextVar[Json] = ContextVar("body_fields")


class NativeEndpoint:
    """An `Endpoint` for the OpenAI Responses, Anthropic, Google or Bedrock API."""

    def __init__(self, name: str, address: Address, http_client: HttpClient, env: Mapping[str, str]) -> None:
        self._protocol = address.protocol
        self._defaults = _DEFAULTS[address.protocol]
        transport = _Transport(address, http_client, authorizer(address, env))
        client = httpx2.AsyncClient(transport=transport, trust_env=False, timeout=_SDK_SECONDS)
        self._model = open_model(name, address, client)

    async def send(self, request: Request, settings: Json, fallbacks: frozenset[str]) -> tuple[Reply, Tokens]:
        known, fields = split_settings(settings, self._protocol)
        if STALE_THINKING in fallbacks and self._protocol == "anthropic":
            known = with_stale_thinking_dropped(known)
        token = _BODY_FIELDS.set(fields)
        try:
            response = await model_request(
                self._model,
                write_messages(request),
                model_settings=cast(ModelSettings, self._defaults | known),
                model_request_parameters=write_parameters(request, self._model),
                instrument=False,
            )
        except Exception as error:  # On an unexpected reply, an SDK's parser may raise any kind of error.
            raise _as_request_error(error) from None
        finally:
            _BODY_FIELDS.reset(token)
        return read_response(response, request)


class _Transport(httpx2.AsyncBaseTransport):
    """Sends an SDK's requests with `HttpClient`, for the same proxy, limits and errors as other models.

    The SDK asks for a whole reply. This transport asks the server for a stream and assembles it. So the SDK
    never sees a truncated stream, and the server may answer with or without streaming.

    SDKs fill headers from the process's environment, so only those that the protocol needs get through.
    """

    def __init__(self, address: Address, http_client: HttpClient, authorize: Authorize) -> None:
        self._headers = address.headers
        self._authorize = authorize
        self._http_client = http_client
        self._protocol = address.protocol

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: request.headers[name] for name in _PROTOCOL_HEADERS if name in request.headers}
        url, sent, stream = str(request.url), await request.aread(), None
        fields = dict(_BODY_FIELDS.get())
        if fields.pop(STREAM, False):
            url, stream_fields, stream = _streaming(self._protocol, request.url)
            fields |= stream_fields
        if fields:
            sent = encode(json.loads(sent) | fields).encode()
        headers |= {**self._headers, **await self._authorize(url, sent)}
        # Without `encoded`, aiohttp would normalize the URL, which breaks AWS's signature.
        text = await self._http_client.post(URL(url, encoded=True), headers, sent, stream)
        body = read_body(text)
        refuse_chat_completions(body)
        # Pydantic AI drops incomplete usage, or fails on it.
        counts = {name: count for name, count in as_dict(body.get("usage")).items() if count is not None}
        body["usage"] = {"input_tokens": 0, "output_tokens": 0} | counts
        return httpx2.Response(200, json=body)


def _streaming(protocol: str, url: httpx2.URL) -> tuple[str, Json, Assembler]:
    """Return the URL and the body fields that ask for a stream, and the assembler for that stream."""
    if protocol == "google":
        address = str(url.copy_add_param("alt", "sse")).replace(":generateContent", ":streamGenerateContent")
        return address, {}, GoogleAssembler()
    if protocol == "bedrock":
        from fleet.models.protocols.native.bedrock import BedrockAssembler

        return f"{url}-stream", {}, BedrockAssembler()
    if protocol == "anthropic":  # Only its URL on Vertex ends in `:rawPredict`.
        return str(url).replace(":rawPredict", ":streamRawPredict"), {STREAM: True}, AnthropicAssembler()
    return str(url), {STREAM: True}, ResponsesAssembler()


def _as_request_error(error: Exception) -> RequestError:
    """Return the `RequestError` that an SDK wrapped, or else classify the SDK's own error."""
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, RequestError):
            return cause
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, ContentFilterError):
        return RequestError(ErrorKind.REFUSED, error.message)
    if isinstance(error, UserError):
        return RequestError(ErrorKind.REJECTED, str(error))
    return RequestError(ErrorKind.TRANSIENT, f"the reply could not be read: {type(error).__name__}: {error}")
