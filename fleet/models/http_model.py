"""A model that is called over HTTP, whether a provider hosts it or a local server does."""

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

# After this many damaged streams in a row, streaming is turned off: the server or a proxy breaks it.
_MOST_DAMAGED_STREAMS = 3


class HttpModel:
    """A `Model` on an HTTP server. A call returns a reply with its cost, or raises a `ModelError`.

    It retries transient errors, and remembers which parts of a request this server rejects.
    """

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
        self._client: HttpClient | None = None
        self._endpoint: Endpoint | None = None
        self._fallbacks: frozenset[str] = frozenset()
        self._settings = _settings(spec, address)
        self._limit = ReplyLimit(spec)
        # False once a reply has come unstreamed. Such a server is silent until its model has finished, so it
        # must not get the short first-byte timeout.
        self._streams = True
        self._damaged_streams = 0
        self.ollama = OllamaWindow(spec, address, notify) if is_ollama(spec) else None

    async def complete(self, request: Request) -> Reply:
        try:
            endpoint = self._endpoint = self._endpoint or self._connect()
            await self._require_fit(request, None)
            reply, counted = await self._retrier.call(lambda: self._send_with_fallbacks(endpoint, request))
            tokens = with_estimates(counted, request, reply)
            usage = self._usage(tokens, estimated=tokens != counted)
            await self._require_fit(request, usage)
        except RequestError as error:
            raise self._address.error(error) from None
        current_call().cached_tokens = tokens.cache_read
        if reply.finish == "stop" and prompt_was_cut(request, counted.input):
            return Reply(reply.text, finish="prompt_cut", usage=usage)
        if reply.finish != "stop":
            # Drop its tool calls: they never run, and a call with no result makes the history invalid.
            return Reply(reply.text, finish=reply.finish, usage=usage)
        return replace(reply, usage=usage)

    async def aclose(self) -> None:
        if self._client:
            await self._client.aclose()
        self._client = self._endpoint = None

    def _connect(self) -> Endpoint:
        from fleet.models.transport.http_client import HttpClient

        self._client = self._client or HttpClient(self._address.url, self._env)
        if self._address.protocol == "chat":
            return ChatEndpoint(self._spec.name, self._address, self._client)
        from fleet.models.protocols.native.endpoint import NativeEndpoint

        return NativeEndpoint(self._spec.name, self._address, self._client, self._env)

    async def _require_fit(self, request: Request, answered: Usage | None) -> None:
        """Raise if the prompt exceeds Ollama's context window.

        This is checked before a call if the window is known, and again after it, when the model is loaded and
        Ollama reports the window. `answered` is the usage of that call.
        """
        if not (self.ollama and self._client):
            return
        await self.ollama.look_up(self._client)
        try:
            if answered or self.ollama.reported:
                self.ollama.require_fit(request)
        except RequestError:
            if answered:
                await current_call().on_lost(str(self._spec), answered)
            raise

    async def _send_with_fallbacks(self, endpoint: Endpoint, request: Request) -> tuple[Reply, Tokens]:
        """Send the request, applying one request fallback after another while the server rejects it.

        The fallbacks are remembered for later calls only if the request then succeeds.
        """
        fallbacks, limit = self._fallbacks, self._limit.tokens
        if self._damaged_streams >= _MOST_DAMAGED_STREAMS:
            fallbacks |= {STREAM}
        while True:
            settings = self._settings | limit_setting(limit)
            try:
                reply, tokens = await self._send(
                    endpoint, *apply_fallbacks(request, settings, fallbacks), fallbacks
                )
            except RequestError as error:
                # Redact first. Shortening the text for the user could leave half of a key.
                error.args = (current_call().redact(str(error)),)
                if error.kind is ErrorKind.MALFORMED:
                    return Reply(self._address.quote(error), finish="malformed"), Tokens()
                if error.kind is ErrorKind.REFUSED:
                    return Reply(self._address.quote(error), finish="refused"), Tokens()
                rejected = error.kind is ErrorKind.REJECTED
                fallback = next_fallback(str(error), request, settings, fallbacks) if rejected else None
                if fallback != OLD_TOKEN_LIMIT and (lower := self._limit.lowered(limit, error)) != limit:
                    limit = lower
                elif fallback:
                    fallbacks |= {fallback}
                else:
                    raise
            else:
                self._remember(fallbacks)
                if reply.finish == "length":
                    self._limit.raise_after_cut(limit, tokens.output)
                return reply, tokens

    async def _send(
        self, endpoint: Endpoint, request: Request, settings: Json, fallbacks: frozenset[str]
    ) -> tuple[Reply, Tokens]:
        """Send one request. If it fails after the model began work, report its likely cost to the caller."""
        context = current_call()
        promptly = self._streams and bool(settings.get(STREAM)) and not self._spec.timeout
        watchdog = Watchdog(*self._retrier.timeouts(starts_promptly=promptly), self._retrier.note_content)
        try:
            answer = await watchdog.watch(endpoint.send(request, settings, fallbacks))
        except (RequestError, Stop) as error:
            self._damaged_streams += isinstance(error, DamagedStream)
            # These two kinds are turned into replies, whose usage is counted like that of any reply.
            is_reply = isinstance(error, RequestError) and error.kind in (
                ErrorKind.MALFORMED,
                ErrorKind.REFUSED,
            )
            if (watchdog.abandoned or watchdog.streamed) and not is_reply:
                lost = abandoned_tokens(request, watchdog.stream.characters if watchdog.stream else 0)
                await context.on_lost(str(self._spec), self._usage(lost, estimated=True))
            raise
        self._streams = context.streamed = watchdog.streamed
        self._damaged_streams = 0
        return answer

    def _usage(self, tokens: Tokens, *, estimated: bool) -> Usage:
        return Usage(1, tokens.input, tokens.output, cost(self._spec, tokens), estimated)

    def _remember(self, fallbacks: frozenset[str]) -> None:
        for name in sorted((fallbacks - self._fallbacks) & self._spec.settings.keys()):
            self._notify(f"The {self._address} rejects the setting {name}; going on without it.")
        self._fallbacks |= fallbacks


def _settings(spec: ModelSpec, address: Address) -> Json:
    """Return Fleet's default settings, overridden by the model's. Any that a server rejects is dropped."""
    added: Json = {STREAM: True}
    if address.protocol == "chat":
        added[STREAM_OPTIONS] = {"include_usage": True}
        through_openrouter = spec.provider == "openrouter" or "//openrouter.ai/" in address.url
        if through_openrouter and "anthropic/" in spec.name:
            added["cache_control"] = {"type": "ephemeral"}  # Claude caches nothing unless it is asked to.
    return added | {name: value for name, value in spec.settings.items() if name != EXTRA_HEADERS}
