"""A model with fallbacks: when it is down or out of credit, the next one takes the call."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fleet.types.errors import ModelUnavailable
from fleet.types.messages import Message, Model, ModelSpec, Reply, Request, ToolResults

# For this long, a model that failed is tried last. Finding out again that it is down can take minutes.
COOLDOWN_SECONDS = 600.0


class FallbackModel:
    """Tries a list of models in order until one is available.

    `specs` are the primary model and then its fallbacks. A reply from a fallback names it in
    `Reply.fallback`.
    """

    def __init__(
        self, specs: Sequence[ModelSpec], get: Callable[[ModelSpec], Model], notify: Callable[[str], None]
    ) -> None:
        self._specs = specs
        self._get = get
        self._notify = notify
        self._cooldown_until = [0.0] * len(specs)

    async def complete(self, request: Request) -> Reply:
        untried, causes = list(range(len(self._specs))), []
        while untried:
            untried.remove(index := min(untried, key=self._in_cooldown))
            spec = self._specs[index]
            name = str(spec) if index else None
            try:
                reply = await self._get(spec).complete(
                    replace(request, messages=tuple(_portable(request.messages, name)))
                )
            except ModelUnavailable as error:
                causes.append(error.detail)
                if untried and not self._in_cooldown(index):
                    following = self._specs[min(untried, key=self._in_cooldown)]
                    self._notify(f"Falling back to {following}: {error.detail}")
                self._cooldown_until[index] = time.monotonic() + COOLDOWN_SECONDS
            else:
                self._cooldown_until[index] = 0.0
                return replace(reply, fallback=name)
        raise ModelUnavailable(f"Every fallback failed too. {' | '.join(causes)}")

    def _in_cooldown(self, index: int) -> bool:
        return time.monotonic() < self._cooldown_until[index]


def _portable(messages: Sequence[Message], reader: str | None) -> Iterator[Message]:
    """Yield the conversation for the model `reader`, without other models' signatures and call ids."""
    ids: dict[str, str] = {}
    for turn, message in enumerate(messages):
        if isinstance(message, Reply) and message.fallback != reader:
            # An id of nine letters and digits is the one form that every provider accepts.
            ids = {call.id: f"t{turn:05}c{number:02}" for number, call in enumerate(message.calls)}
            calls = tuple(replace(call, id=ids[call.id], opaque=None) for call in message.calls)
            yield replace(message, calls=calls, opaque=None)
        elif isinstance(message, ToolResults) and ids:
            yield ToolResults(tuple(replace(each, call_id=ids[each.call_id]) for each in message.results))
            ids = {}
        else:
            yield message
