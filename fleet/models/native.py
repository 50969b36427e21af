"""The providers' own protocols. Pydantic AI writes and reads them, and our connection carries them."""

import json
import re
from contextvars import ContextVar
from typing import Any, cast

import httpx2
from pydantic_ai.direct import model_request
from pydantic_ai.exceptions import ContentFilterError, UserError
from pydantic_ai.models import Model
from pydantic_ai.settings import ModelSettings

from fleet.contracts.messages import Json, Reply, Request
from fleet.models.address import Address
from fleet.models.concessions import STALE_THINKING, STREAM
from fleet.models.connection import Connection
from fleet.models.endpoint import Tokens, mapping, read_body, refuse_chat_completions
from fleet.models.faults import Fault, Kind
from fleet.models.json_text import encode
from fleet.models.native_messages import read_response, write_messages, write_parameters
from fleet.models.native_settings import sort_settings, with_stale_thinking_dropped
from fleet.models.streams import AnthropicAssembler, Assembler, GoogleAssembler, ResponsesAssembler

_DEFAULTS: dict[str, Json] = {
    # Fleet sends the whole history each turn, so the provider need keep none of it.
    "openai": {"openai_store": False},
    "anthropic": {
        "max_tokens": 16_000,  # The protocol requires one, so this stands in for a limit that was rejected.
        "anthropic_cache_instructions": True,
        "anthropic_cache_tool_definitions": True,
        "anthropic_cache_messages": True,
    },
    "google": {},
}
_KEY_HEADERS = {
    "openai": ("authorization", "Bearer "),
    "anthropic": ("x-api-key", ""),
    "google": ("x-goog-api-key", ""),
}
_PROTOCOL_HEADERS = ("accept", "content-type", "user-agent", "anthropic-version", "anthropic-beta")
_NOT_THE_KEY = "set-by-the-transport"
# The retrier keeps time. Anthropic's SDK refuses a long reply unless it is given some limit of its own.
_SDK_SECONDS = 24 * 3600
# What the transport adds to the body of the request that the SDK is making.
_BODY_FIELDS: ContextVar[Json] = ContextVar("body_fields")


class NativeEndpoint:
    def __init__(self, name: str, address: Address, connection: Connection) -> None:
        self._protocol = address.protocol
        self._defaults = {"timeout": _SDK_SECONDS, **_DEFAULTS[address.protocol]}
        client = httpx2.AsyncClient(
            transport=_Transport(address, connection), trust_env=False, timeout=_SDK_SECONDS
        )
        self._model = _OPENERS[address.protocol](name, address.url, client)

    async def send(self, request: Request, settings: Json, without: frozenset[str]) -> tuple[Reply, Tokens]:
        known, fields = sort_settings(settings, self._protocol)
        if STALE_THINKING in without and self._protocol == "anthropic":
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
        except Exception as error:  # An SDK meets an odd reply with whatever error its parser happens on.
            raise _fault_behind(error) from None
        finally:
            _BODY_FIELDS.reset(token)
        return read_response(response, request)


class _Transport(httpx2.AsyncBaseTransport):
    """Gives the SDKs the same proxy, size limit, streaming and errors as any other model.

    The SDK asks for a whole reply and gets one, while the wire carries a stream. So a stream that was cut
    never reaches it, and a server may answer either way.

    SDKs fill headers from the process's environment, so only those that the protocol needs get through.
    """

    def __init__(self, address: Address, connection: Connection) -> None:
        header, prefix = _KEY_HEADERS[address.protocol]
        self._headers = {**address.headers, header: f"{prefix}{address.key}"}
        self._connection = connection
        self._protocol = address.protocol

    async def handle_async_request(self, request: httpx2.Request) -> httpx2.Response:
        headers = {name: request.headers[name] for name in _PROTOCOL_HEADERS if name in request.headers}
        url, sent, stream = str(request.url), await request.aread(), None
        fields = dict(_BODY_FIELDS.get())
        if fields.pop(STREAM, False):
            url, asking, stream = _streaming(self._protocol, request.url)
            fields |= asking
        if fields:
            sent = encode(json.loads(sent) | fields).encode()
        text = await self._connection.post(url, headers | self._headers, sent, stream)
        body = read_body(text)
        refuse_chat_completions(body)
        # The library drops a usage that is half there, or fails on it.
        counts = {name: count for name, count in mapping(body.get("usage")).items() if count is not None}
        body["usage"] = {"input_tokens": 0, "output_tokens": 0} | counts
        return httpx2.Response(200, json=body)


def _streaming(protocol: str, url: httpx2.URL) -> tuple[str, Json, Assembler]:
    """The address and the body's fields that ask for a stream, and what assembles it."""
    if protocol == "google":
        address = str(url.copy_add_param("alt", "sse")).replace(":generateContent", ":streamGenerateContent")
        return address, {}, GoogleAssembler()
    return str(url), {STREAM: True}, AnthropicAssembler() if protocol == "anthropic" else ResponsesAssembler()


def _fault_behind(error: Exception) -> Fault:
    cause: BaseException | None = error
    while cause:
        if isinstance(cause, Fault):
            return cause
        cause = cause.__cause__ or cause.__context__
    if isinstance(error, ContentFilterError):
        return Fault(Kind.REFUSED, error.message)
    if isinstance(error, UserError):
        return Fault(Kind.REJECTED, str(error))
    return Fault(Kind.PASSING, f"the reply could not be read: {type(error).__name__}: {error}")


def _openai(name: str, url: str, client: Any) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.openai import OpenAIProvider

    sdk = AsyncOpenAI(api_key=_NOT_THE_KEY, base_url=url, http_client=client, max_retries=0)
    return OpenAIResponsesModel(name, provider=OpenAIProvider(openai_client=sdk))


def _anthropic(name: str, url: str, client: Any) -> Model:
    from anthropic import AsyncAnthropic
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    sdk = AsyncAnthropic(api_key=_NOT_THE_KEY, base_url=_unversioned(url), http_client=client, max_retries=0)
    return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=sdk))


def _google(name: str, url: str, client: Any) -> Model:
    from google.genai.types import HttpRetryOptions
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider

    once = HttpRetryOptions(attempts=1)
    provider = GoogleProvider(
        api_key=_NOT_THE_KEY, base_url=_unversioned(url), http_client=client, retry_options=once
    )
    return GoogleModel(name, provider=provider)


def _unversioned(url: str) -> str:
    """These SDKs add the version themselves, and people are used to writing it."""
    return re.sub(r"/v1(beta)?/?$", "", url)


_OPENERS = {"openai": _openai, "anthropic": _anthropic, "google": _google}
