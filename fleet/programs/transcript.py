"""What a program says while it works: its answer, its claims and its usage, shown as they come."""

import math
import time
from collections.abc import Callable
from dataclasses import replace

from fleet.programs.launch import ProgramFailed
from fleet.prompts import excerpt
from fleet.store.secrets import Secrets
from fleet.tools.context import escape_surrogates
from fleet.types.messages import Usage
from fleet.types.program import Claim
from fleet.types.text import short

LONGEST_ANSWER = 1_000_000
MOST_CLAIMS = 500
UNKNOWN_USAGE = Usage(calls=1, usd=None, tokens_unknown=True)
_LONGEST_TITLE, _LONGEST_DETAIL = 200, 2000
_SHOWN_CHARACTERS, _SEARCHED_CHARACTERS = 200, 20_000
_SECONDS_BETWEEN_EVENTS = 0.2


class Transcript:
    """The record of one run of a program. `emit` sends a progress event, with `secrets` already redacted."""

    def __init__(self, secrets: Secrets, emit: Callable[..., None]) -> None:
        self.usage = UNKNOWN_USAGE
        self._secrets, self._emit = secrets, emit
        self._claims: dict[str, Claim] = {}
        self._message = self._earlier_message = ""
        self._shown_at = -math.inf

    @property
    def answer(self) -> str:
        """Its last message. It is not redacted."""
        return escape_surrogates(self._message if self._message.strip() else self._earlier_message)

    @property
    def claims(self) -> tuple[Claim, ...]:
        return tuple(self._claims.values())

    def add_text(self, text: str) -> None:
        """Add to the message that it is writing."""
        self._message += text
        if len(self._message) > LONGEST_ANSWER:
            raise ProgramFailed(f"flooded stdout with an answer of over {LONGEST_ANSWER:,} characters")
        if time.monotonic() - self._shown_at >= _SECONDS_BETWEEN_EVENTS:
            self._shown_at = time.monotonic()
            latest = self._secrets.redact_unfinished(self._message[-_SEARCHED_CHARACTERS:])
            self._emit("writing", tool=None, text=escape_surrogates(latest[-_SHOWN_CHARACTERS:]))

    def end_message(self) -> None:
        """Note that it goes on working after a message, which is then a claim and not its answer."""
        if self._message.strip():
            self._earlier_message = self._message
            self.claim(f"message {len(self._claims)}", Claim("message", self._message, detail=self._message))
        self._message = ""

    def claim(self, key: str, claim: Claim) -> None:
        """Add a claim, or update the one with this key. An empty field keeps what was said before."""
        earlier = self._claims.get(key, Claim(claim.kind, ""))
        now = replace(
            earlier,
            title=short(self.shown(claim.title), _LONGEST_TITLE) or earlier.title,
            status=claim.status or earlier.status,
            detail=excerpt(self.shown(claim.detail), _LONGEST_DETAIL) or earlier.detail,
        )
        if key in self._claims or len(self._claims) < MOST_CLAIMS:
            self._claims[key] = now
        if now.title and (now.title, now.status) != (earlier.title, earlier.status):
            self._emit("claim", about=now.kind, title=now.title, status=now.status or None)

    def shown(self, text: str) -> str:
        """Return its text as it may be stored or shown."""
        return self._secrets.redact(escape_surrogates(text))
