"""The message history of a conversation, trimmed to fit the model's context window."""

from dataclasses import replace

from fleet.prompts import excerpt
from fleet.types.images import IMAGE_TOKENS, Image
from fleet.types.messages import Json, Message, Prompt, Reply, ToolResult, ToolResults, images_in

CHARACTERS_PER_TOKEN = 3
ASSUMED_WINDOW = 100_000
SHORTEST_RESULT = 200
# The characters that a call or a result takes besides its text. An excerpt's marker takes as many.
OVERHEAD = 50


def window_capacity(window: int | None) -> int:
    """Return how many characters a prompt may take, leaving a quarter of the window for the reply."""
    return (window or ASSUMED_WINDOW) * CHARACTERS_PER_TOKEN * 3 // 4


class History:
    """A conversation's messages: the task, then pairs of a reply and the response to it.

    When they exceed `room` characters, older ones are shortened or dropped. The task and the latest results
    are kept.
    """

    def __init__(self, prompt: str, room: int, images: tuple[Image, ...] = ()) -> None:
        self.messages: list[Message] = [Prompt(prompt, images)]
        self.size = self._task_size = _size(self.messages[0])
        self._capacity = room

    def add(self, reply: Reply, answer: Prompt | ToolResults) -> None:
        self.messages += [reply, answer]
        self.size += _size(reply) + _size(answer)
        if self.size > self._capacity:
            self._trim()

    def extend_task(self, text: str) -> None:
        """Append text to the first message, which is never trimmed."""
        if text and isinstance(first := self.messages[0], Prompt):
            self.messages[0] = replace(first, text=f"{first.text}\n\n{text}")
            self.size, self._task_size = sum(map(_size, self.messages)), _size(self.messages[0])

    def resize(self, room: int) -> None:
        self._capacity = room

    def shrink(self) -> bool:
        """Lower the size limit after a prompt was too long. Return whether the history got shorter."""
        before = self.size
        self._capacity = self._task_size + (before - self._task_size) * 3 // 4
        self._trim()
        return self.size < before

    def drop_images(self, why: str) -> None:
        """Put a note in place of every image."""
        self.messages = [_without_images(message, why) for message in self.messages]
        self.size, self._task_size = sum(map(_size, self.messages)), _size(self.messages[0])

    def _trim(self) -> None:
        """Trim well below the limit, to do so rarely: each trim misses the provider's prompt cache."""
        target = (self._task_size + self._capacity) // 2
        for index in range(1, len(self.messages) - 2):
            if self.size > target:
                self._shorten(index, SHORTEST_RESULT)
        while self.size > target and len(self.messages) > 3:
            self.size -= _size(self.messages.pop(1)) + _size(self.messages.pop(1))
        if self.size > self._capacity and len(self.messages) > 1:
            self._trim_latest()

    def _trim_latest(self) -> None:
        """Trim the last turn, starting with the model's own reply, since it needs the results more."""
        self._shorten(-2, SHORTEST_RESULT)
        latest = self.messages[-1]
        limit = left = self._capacity - (self.size - _size(latest))
        while limit > SHORTEST_RESULT and _size(_shortened(latest, limit)) > left:
            limit = limit * 9 // 10
        self._shorten(-1, max(limit, SHORTEST_RESULT))

    def _shorten(self, index: int, limit: int) -> None:
        whole = self.messages[index]
        self.messages[index] = _shortened(whole, limit)
        self.size += _size(self.messages[index]) - _size(whole)


def _shortened(message: Message, limit: int) -> Message:
    if isinstance(message, ToolResults):
        return ToolResults(tuple(_shortened_result(each, limit) for each in message.results))
    if isinstance(message, Reply):
        calls = tuple(
            replace(each, arguments=_shortened_arguments(each.arguments, limit)) for each in message.calls
        )
        return replace(message, text=_shortened_text(message.text, limit), calls=calls)
    return message


def _shortened_result(result: ToolResult, limit: int) -> ToolResult:
    if result.images and limit <= SHORTEST_RESULT:
        return replace(
            result, content=_missing_images_note(result.images, "It was left out to save room."), images=()
        )
    return replace(result, content=_shortened_text(result.content, limit))


def _without_images(message: Message, why: str) -> Message:
    if isinstance(message, Prompt) and message.images:
        return Prompt(f"{message.text}\n\n{_missing_images_note(message.images, why)}")
    if isinstance(message, ToolResults):
        results = (
            replace(each, content=_missing_images_note(each.images, why), is_error=True, images=())
            if each.images
            else each
            for each in message.results
        )
        return ToolResults(tuple(results))
    return message


def _missing_images_note(images: tuple[Image, ...], why: str) -> str:
    return f"[You cannot see {', '.join(image.name for image in images)}. {why}]"


def _shortened_arguments(arguments: Json, limit: int) -> Json:
    """Shorten a call's long arguments. Short ones, such as a path, stay as they are."""
    kept = {
        name: excerpt(str(value), limit) if len(str(value)) > limit + OVERHEAD else value
        for name, value in arguments.items()
    }
    return kept if len(str(kept)) <= 10 * limit else {"arguments": excerpt(str(kept), limit)}


def _shortened_text(text: str, limit: int) -> str:
    return excerpt(text, limit) if len(text) > limit + OVERHEAD else text


def _size(message: Message) -> int:
    return _text_size(message) + len(images_in(message)) * IMAGE_TOKENS * CHARACTERS_PER_TOKEN


def _text_size(message: Message) -> int:
    if isinstance(message, ToolResults):
        return sum(len(result.content) + OVERHEAD for result in message.results)
    if isinstance(message, Reply):
        # A provider's own fields hold the model's reasoning, and often its text again.
        said = max(len(message.text), len(str(message.opaque or "")))
        return said + sum(len(str(call.arguments)) + OVERHEAD for call in message.calls)
    return len(message.text)
