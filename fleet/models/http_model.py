"""A model behind a server: one request in, and one priced reply or one clear error out."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from fleet.models.address import EXTRA_HEADERS, Address
from fleet.models.call_context import current_call
from fleet.models.errors import ErrorKind, RequestError
from fleet.models.ollama import OllamaWindow, is_ollama
from fleet.models.prices import cost
from fleet.models.protocols.chat import ChatEndpoint
from fleet.models.protocols.endpoint import Endpoint
from fleet.models.protocols.request_fallbacks import (
    OLD_TOKEN_LIMIT,
    STREAM,
    STREAM_OPTIONS,
    apply_fallbacks,
    next_fallback,
)
from fleet.models.reply_limit import ReplyLimit, limit_setting
from fleet.models.tokens import Tokens, abandoned_tokens, prompt_was_cut, with_estimates
from fleet.models.transport.retry import Retrier
from fleet.models.transport.streams import DamagedStream
from fleet.models.transport.watchdog import Watchdog
from fleet.types.errors import Stop
from fleet.types.messages import Json, ModelSpec, Reply, Request, Usage

if TYPE_CHECKING:
    from fleet.models.transport.http_client import HttpClient

# After so many in a row, the server or a proxy is taken to damage every stream.
_MOST_DAMAGED_STREAMS = 3


class HttpModel:
    def __init__(
        self,
        spec: ModelSpec,
        address: Address,
        env: Mapping[str, str],
        retrier: Retrier,
        notify: Callable[[str], None],
    ) -> None:
        self._spec = spec
        self._address = address
        self._env = env
        self._retrier = retrier
        self._notify = notify
        self._connection: HttpClient | None = None
        self._endpoint: Endpoint | None = None
        self._without: frozenset[str] = frozenset()
        self._settings = _settings(spec, address)
        self._limit = ReplyLimit(spec)
        # False after a reply came unstreamed: such a server is silent for as long as its model writes.
        self._streams = True
        self._damaged_streams = 0
        self.ollama = OllamaWindow(spec, address, notify) if is_ollama(spec) else None

    async def complete(self, request: Request) -> Reply:
        try:
            endpoint = self._endpoint = self._endpoint or self._connect()
            await self._require_fit(request, None)
            reply, counted = await self._retrier.call(lambda: self._negotiate(endpoint, request))
            tokens = with_estimates(counted, request, reply)
            usage = self._usage(tokens, estimated=tokens != counted)
            await self._require_fit(request, usage)
        except RequestError as fault:
            raise self._address.error(fault) from None
        current_call().cached_tokens = tokens.cache_read
        if reply.finish == "stop" and prompt_was_cut(request, counted.input):
            return Reply(reply.text, finish="prompt_cut", usage=usage)
        if reply.finish != "stop":
            # Its calls never run, and a call with no result would spoil the history.
            return Reply(reply.text, finish=reply.finish, usage=usage)
        return replace(reply, usage=usage)

    async def aclose(self) -> None:
        if self._connection:
            await self._connection.aclose()
        self._connection = self._endpoint = None

    def _connect(self) -> Endpoint:
        from fleet.models.transport.http_client import HttpClient

        self._connection = self._connection or HttpClient(self._address.url, self._env)
        if self._address.protocol == "chat":
            return ChatEndpoint(self._spec.name, self._address, self._connection)
        from fleet.models.protocols.native.endpoint import NativeEndpoint

        return NativeEndpoint(self._spec.name, self._address, self._connection, self._env)

    async def _require_fit(self, request: Request, answered: Usage | None) -> None:
        """Check Ollama's window: before a call if it is known, and after, when the model is loaded."""
        if not (self.ollama and self._connection):
            return
        await self.ollama.look_up(self._connection)
        try:
            if answered or self.ollama.reported:
                self.ollama.require_fit(request)
        except RequestError:
            if answered:
                await current_call().on_lost(str(self._spec), answered)
            raise

    async def _negotiate(self, endpoint: Endpoint, request: Request) -> tuple[Reply, Tokens]:
        """Send the request, giving up one rejected thing after another. Only what worked is remembered."""
        without, limit = self._without, self._limit.tokens
        if self._damaged_streams >= _MOST_DAMAGED_STREAMS:
            without |= {STREAM}
        while True:
            settings = self._settings | limit_setting(limit)
            try:
                reply, tokens = await self._send(
                    endpoint, *apply_fallbacks(request, settings, without), without
                )
            except RequestError as fault:
                # Before it is shortened for the user, which could leave half of a key.
                fault.args = (current_call().redact(str(fault)),)
                if fault.kind is ErrorKind.MALFORMED:
                    return Reply(self._address.quote(fault), finish="malformed"), Tokens()
                if fault.kind is ErrorKind.REFUSED:
                    return Reply(self._address.quote(fault), finish="refused"), Tokens()
                rejected = fault.kind is ErrorKind.REJECTED
                concession = next_fallback(str(fault), request, settings, without) if rejected else None
                if concession != OLD_TOKEN_LIMIT and (lower := self._limit.lowered(limit, fault)) != limit:
                    limit = lower
                elif concession:
                    without |= {concession}
                else:
                    raise
            else:
                self._remember(without)
                if reply.finish == "length":
                    self._limit.raise_after_cut(limit, tokens.output)
                return reply, tokens

    async def _send(
        self, endpoint: Endpoint, request: Request, settings: Json, without: frozenset[str]
    ) -> tuple[Reply, Tokens]:
        """One request. If it fails after the model began on it, the caller is told what it may have cost."""
        caller = current_call()
        promptly = self._streams and bool(settings.get(STREAM)) and not self._spec.timeout
        progress = Watchdog(*self._retrier.timeouts(starts_promptly=promptly), self._retrier.note_content)
        try:
            answer = await progress.watch(endpoint.send(request, settings, without))
        except (RequestError, Stop) as error:
            self._damaged_streams += isinstance(error, DamagedStream)
            # These two become replies, which are counted as any other.
            is_reply = isinstance(error, RequestError) and error.kind in (
                ErrorKind.MALFORMED,
                ErrorKind.REFUSED,
            )
            if (progress.abandoned or progress.streamed) and not is_reply:
                lost = abandoned_tokens(request, progress.stream.characters if progress.stream else 0)
                await caller.on_lost(str(self._spec), self._usage(lost, estimated=True))
            raise
        self._streams = caller.streamed = progress.streamed
        self._damaged_streams = 0
        return answer

    def _usage(self, tokens: Tokens, *, estimated: bool) -> Usage:
        return Usage(1, tokens.input, tokens.output, cost(self._spec, tokens), estimated)

    def _remember(self, without: frozenset[str]) -> None:
        for name in sorted((without - self._without) & self._spec.settings.keys()):
            self._notify(f"The {self._address} rejects the setting {name}; going on without it.")
        self._without |= without


def _settings(spec: ModelSpec, address: Address) -> Json:
    """The model's settings, over those that Fleet adds. A server that rejects one of them goes without."""
    added: Json = {STREAM: True}
    if address.protocol == "chat":
        added[STREAM_OPTIONS] = {"include_usage": True}
        through_openrouter = spec.provider == "openrouter" or "//openrouter.ai/" in address.url
        if through_openrouter and "anthropic/" in spec.name:
            added["cache_control"] = {"type": "ephemeral"}  # Claude caches nothing unless it is asked to.
    return added | {name: value for name, value in spec.settings.items() if name != EXTRA_HEADERS}
