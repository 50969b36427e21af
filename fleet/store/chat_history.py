"""The lines that were typed at `fleet chat`, kept in `state/chat.json` for the prompt's history."""

import json
from dataclasses import dataclass
from pathlib import Path

from fleet.store.disk import locked, write_atomically
from fleet.store.runs import make_state
from fleet.store.serialization import load
from fleet.types.errors import FleetError

VERSION = 1
MOST_LINES = 500
LONGEST_LINE = 10_000


@dataclass(frozen=True, slots=True)
class ChatHistory:
    """A home's chat history. Any number of chats may add to it at once."""

    state: Path

    @property
    def path(self) -> Path:
        return self.state / "chat.json"

    def read(self) -> list[str]:
        """Return the lines, oldest first."""
        try:
            stored = json.loads(self.path.read_bytes())
            if stored["version"] != VERSION:
                raise FleetError(f"{self.path}: version {stored['version']} needs a newer Fleet.")
            return load(list[str], stored["lines"])
        except FileNotFoundError:
            return []
        except (OSError, ValueError, TypeError, KeyError):
            raise FleetError(f"{self.path}: this history cannot be read. Delete it to start anew.") from None

    def add(self, line: str) -> None:
        """Store a line, whose keys are already redacted. One that is too long is not kept."""
        if len(line) > LONGEST_LINE:
            return
        make_state(self.state)
        with locked(self.path):
            lines = [*self.read(), line][-MOST_LINES:]
            write_atomically(self.path, json.dumps({"version": VERSION, "lines": lines}, indent=2).encode())
