"""`--events`: a run's events as JSON Lines on stdout."""

import contextlib
import json
import os

from fleet.store.events import Event
from fleet.store.secrets import Secrets
from fleet.types.home import HomeConfig

VERSION = 1


class EventStream:
    def __init__(self, home: HomeConfig) -> None:
        self._secrets = Secrets.of(home)
        self._run_id: str | None = None
        # A descriptor of its own, since stdout leads to stderr while an agent's own tool runs.
        self._out = os.dup(1)

    def write(self, event: Event) -> None:
        if event.kind == "started":
            self._run_id = event.data["run_id"]
        line = {
            "version": VERSION,
            "kind": event.kind,
            "run_id": self._run_id,
            "part": event.part or None,
            "at": round(event.at, 3),
            "data": self._secrets.redact_json(dict(event.data)),
        }
        # A reader that has gone must not cost the user the run.
        with contextlib.suppress(OSError), open(self._out, "w", closefd=False) as out:
            print(json.dumps(line), file=out)
