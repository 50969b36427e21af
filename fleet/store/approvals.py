"""People's decisions on waiting calls. Each is a file, so that another process can make it."""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from fleet.store.disk import write_whole


@dataclass(frozen=True, slots=True)
class Decision:
    approved: bool
    reason: str | None = None


class Decisions:
    """`approved_tools` were approved for the whole run, with `--approve`."""

    def __init__(self, run_folder: Path, approved_tools: Iterable[str] = ()) -> None:
        self._folder = run_folder / "decisions"
        self.approved_tools = frozenset(approved_tools)

    def on(self, approval_id: str) -> Decision | None:
        try:
            return Decision(**json.loads((self._folder / f"{approval_id}.json").read_bytes()))
        except FileNotFoundError:
            return None

    def decide(self, approval_id: str, decision: Decision) -> None:
        write_whole(self._folder / f"{approval_id}.json", json.dumps(asdict(decision)).encode())


def digest(*values: object) -> str:
    """A short name that is the same for equal JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]
