"""An outbox: the notifications about one run, or about broken schedules. It never holds a target's URL."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from fleet.store.versioned import held, read_versioned, write_versioned

VERSION = 1
FILE_NAME = "outbox.json"


@dataclass(frozen=True, slots=True)
class Notification:
    """A message for people. `topics` name the things that it tells of, such as each waiting call."""

    status: str
    topics: tuple[str, ...]
    title: str
    body: str


@dataclass(frozen=True, slots=True)
class Delivery:
    """A notification for one target, which is named by its variable. `error` is that of the last try."""

    target: str
    notification: Notification
    sent: bool = False
    failures: int = 0
    error: str | None = None


@dataclass(frozen=True, slots=True)
class Outbox:
    """The content of an outbox file.

    `journal_bytes` is the size of the run's journal when the deliveries were last brought up to date. If it
    has grown, the run may have been killed after it ended and before its message was stored.
    """

    deliveries: tuple[Delivery, ...] = ()
    journal_bytes: int = 0

    @property
    def unsent(self) -> list[Delivery]:
        return [each for each in self.deliveries if not each.sent]


@dataclass(frozen=True, slots=True)
class OutboxFile:
    """The file of an outbox. Change it only while it is `held`."""

    path: Path

    def read(self) -> Outbox:
        return read_versioned(self.path, Outbox, VERSION, "a message may be sent a second time") or Outbox()

    def save(self, outbox: Outbox) -> None:
        write_versioned(self.path, outbox, VERSION)

    def held(self, wait_seconds: float) -> contextlib.AbstractAsyncContextManager[bool]:
        return held(self.path, wait_seconds)
