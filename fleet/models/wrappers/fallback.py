"""A model with fallbacks: when it is down or out of credit, the next one takes the call."""

import time
from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace

from fleet.types.errors import ModelUnavailable
from fleet.types.messages import Message, Model, ModelSpec, Reply, Request, ToolResults

# How long a model that failed goes to the back of the line. Learning that it is down can take minutes.
REST_SECONDS = 600.0


class FallbackModel:
    """`specs` are the named model and then its fallbacks. A fallback's reply carries its name."""

    def __init__(
        self, specs: Sequence[ModelSpec], get: Callable[[ModelSpec], Model], notify: Callable[[str], None]
    ) -> None:
        self._specs = specs
        self._get = get
        self._notify = notify
        self._resting_until = [0.0] * len(specs)

    async def complete(self, request: Request) -> Reply:
        untried, causes = list(range(len(self._specs))), []
        while untried:
            untried.remove(place := min(untried, key=self._is_resting))
            spec = self._specs[place]
            name = str(spec) if place else None
            try:
                reply = await self._get(spec).complete(
                    replace(request, messages=tuple(_portable(request.messages, name)))
                )
            except ModelUnavailable as error:
                causes.append(error.detail)
                if untried and not self._is_resting(place):
                    following = self._specs[min(untried, key=self._is_resting)]
                    self._notify(f"Falling back to {following}: {error.detail}")
                self._resting_until[place] = time.monotonic() + REST_SECONDS
            else:
                self._resting_until[place] = 0.0
                return replace(reply, fallback=name)
        raise ModelUnavailable(f"Every fallback failed too. {' | '.join(causes)}")

    def _is_resting(self, place: int) -> bool:
        return time.monotonic() < self._resting_until[place]


def _portable(messages: Sequence[Message], reader: str | None) -> Iterator[Message]:
    """The conversation for one model, without the signatures and call ids that only another would accept."""
    ids: dict[str, str] = {}
    for turn, message in enumerate(messages):
        if isinstance(message, Reply) and message.fallback != reader:
            # Nine letters and digits: the one form that every provider takes.
            ids = {call.id: f"t{turn:05}c{number:02}" for number, call in enumerate(message.calls)}
            calls = tuple(replace(call, id=ids[call.id], opaque=None) for call in message.calls)
            yield replace(message, calls=calls, opaque=None)
        elif isinstance(message, ToolResults) and ids:
            yield ToolResults(tuple(replace(each, call_id=ids[each.call_id]) for each in message.results))
            ids = {}
        else:
            yield message
