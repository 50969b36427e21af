"""A conversation that stays inside its model's window, keeping the task and the latest results."""

from dataclasses import replace

from fleet.contracts.messages import Message, Prompt, Reply, ToolResults
from fleet.prompts import excerpt

CHARACTERS_A_TOKEN = 3
ASSUMED_WINDOW = 100_000
SHORTEST_RESULT = 200


def room_in(window: int | None) -> int:
    """The characters that a prompt may take, with a quarter of the window left for the reply."""
    return (window or ASSUMED_WINDOW) * CHARACTERS_A_TOKEN * 3 // 4


class History:
    """The task, then pairs of a reply and the answer to it."""

    def __init__(self, prompt: str, room: int) -> None:
        self.messages: list[Message] = [Prompt(prompt)]
        self.size = len(prompt)
        self._room = room

    def add(self, reply: Reply, answer: Prompt | ToolResults) -> None:
        self.messages += [reply, answer]
        self.size += _size(reply) + _size(answer)
        if self.size > self._room:
            self._cut_to(self._room // 2)

    def shrink(self) -> bool:
        """The model said that this is too long. Halve it for good, and say whether that helped."""
        before = self.size
        self._room = before * 3 // 4
        self._cut_to(before // 2)
        return self.size < before

    def _cut_to(self, size: int) -> None:
        """Cut deep and seldom: every cut changes the prompt's start, and so misses the provider's cache."""
        for index in range(2, len(self.messages) - 1, 2):
            if self.size > size:
                self._shorten(index, SHORTEST_RESULT)
        while self.size > size and len(self.messages) > 3:
            self.size -= _size(self.messages.pop(1)) + _size(self.messages.pop(1))
        latest = self.messages[-1]
        if self.size > self._room and isinstance(latest, ToolResults):
            left = self._room - (self.size - _size(latest))
            self._shorten(-1, max(SHORTEST_RESULT, left * 9 // 10 // len(latest.results)))

    def _shorten(self, index: int, limit: int) -> None:
        message = self.messages[index]
        if isinstance(message, ToolResults):
            self.messages[index] = ToolResults(
                tuple(
                    replace(result, content=excerpt(result.content, limit))
                    if len(result.content) > limit + 50
                    else result
                    for result in message.results
                )
            )
            self.size += _size(self.messages[index]) - _size(message)


def _size(message: Message) -> int:
    if isinstance(message, ToolResults):
        return sum(len(result.content) + 40 for result in message.results)
    if isinstance(message, Reply):
        return len(message.text) + sum(len(str(call.arguments)) + 40 for call in message.calls)
    return len(message.text)
