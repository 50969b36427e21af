"""The prompt of `fleet chat`: line editing, history, and completion of slash commands."""

from collections.abc import Iterator, Mapping, Sequence

from prompt_toolkit import PromptSession
from prompt_toolkit.completion import CompleteEvent, Completer, Completion
from prompt_toolkit.document import Document
from prompt_toolkit.history import InMemoryHistory


def open_prompt(history: Sequence[str], commands: Mapping[str, str]) -> PromptSession[str]:
    """Return the prompt. `history` is oldest first, and `commands` says what each slash command does."""
    return PromptSession(
        "fleet> ",
        history=InMemoryHistory(history),
        completer=_SlashCommands(commands),
        complete_while_typing=False,
        reserve_space_for_menu=4,
    )


class _SlashCommands(Completer):
    """Completes a slash command at the start of the line, and nothing in a goal."""

    def __init__(self, commands: Mapping[str, str]) -> None:
        self._commands = commands

    def get_completions(self, document: Document, complete_event: CompleteEvent) -> Iterator[Completion]:
        typed = document.text_before_cursor
        for name, does in self._commands.items():
            if f"/{name}".startswith(typed):
                yield Completion(f"/{name}", -len(typed), display_meta=does)
