"""A model behind a server: one request in, and one priced reply or one clear error out."""

from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING

from fleet.contracts.messages import ModelSpec, Reply, Request, Usage
from fleet.models.address import EXTRA_HEADERS, Address
from fleet.models.caller import current_caller
from fleet.models.chat import ChatEndpoint
from fleet.models.concessions import conceding, next_concession
from fleet.models.endpoint import Endpoint, Tokens
from fleet.models.faults import Fault, Kind
from fleet.models.metering import filled_in, prompt_was_cut
from fleet.models.prices import cost
from fleet.models.retry import Retrier

if TYPE_CHECKING:
    from fleet.models.connection import Connection


class ServedModel:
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
        self._connection: Connection | None = None
        self._endpoint: Endpoint | None = None
        self._without: frozenset[str] = frozenset()

    async def complete(self, request: Request) -> Reply:
        try:
            endpoint = self._endpoint = self._endpoint or self._connect()
            reply, counted = await self._retrier.call(lambda: self._negotiate(endpoint, request))
        except Fault as fault:
            raise self._address.error(fault) from None
        tokens = filled_in(counted, request, reply)
        usage = Usage(1, tokens.input, tokens.output, cost(self._spec, tokens), estimated=tokens != counted)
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
        from fleet.models.connection import Connection

        self._connection = self._connection or Connection(self._address.url, self._env)
        if self._address.protocol == "chat":
            return ChatEndpoint(self._spec.name, self._address, self._connection)
        from fleet.models.native import NativeEndpoint

        return NativeEndpoint(self._spec.name, self._address, self._connection)

    async def _negotiate(self, endpoint: Endpoint, request: Request) -> tuple[Reply, Tokens]:
        """Send the request, giving up one rejected thing after another. Only what worked is remembered."""
        settings = {name: value for name, value in self._spec.settings.items() if name != EXTRA_HEADERS}
        without = self._without
        while True:
            try:
                answer = await endpoint.send(*conceding(request, settings, without), without)
            except Fault as echoed:
                # Before it is shortened for the user, which could leave half of a key.
                fault = Fault(echoed.kind, current_caller().redact(str(echoed)), echoed.retry_after)
                if fault.kind is Kind.MALFORMED:
                    return Reply(self._address.quote(fault), finish="malformed"), Tokens()
                if fault.kind is Kind.REFUSED:
                    return Reply(self._address.quote(fault), finish="refused"), Tokens()
                if fault.kind is not Kind.REJECTED:
                    raise fault from None
                if not (concession := next_concession(str(fault), request, settings, without)):
                    raise fault from None
                without |= {concession}
            else:
                self._remember(without)
                return answer

    def _remember(self, without: frozenset[str]) -> None:
        for name in sorted((without - self._without) & self._spec.settings.keys()):
            self._notify(f"The {self._address} rejects the setting {name}; going on without it.")
        self._without |= without
