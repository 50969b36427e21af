"""People's decisions on calls that wait for approval.

Each decision is a file in the run's folder, so that another process can make it while the run goes on.
"""

import hashlib
import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass
from pathlib import Path

from fleet.store.disk import write_atomically, writing
from fleet.types.errors import FleetError


@dataclass(frozen=True, slots=True)
class Decision:
    """A person's yes or no to one call, with the reason that they gave."""

    approved: bool
    reason: str | None = None


class DecisionStore:
    """The decisions of one run. `approved_tools` were approved for the whole run, with `--approve`."""

    def __init__(self, run_folder: Path, approved_tools: Iterable[str] = ()) -> None:
        self._folder = run_folder / "decisions"
        self.approved_tools = frozenset(approved_tools)

    def on(self, approval_id: str) -> Decision | None:
        """Return the decision on a call, or None if nobody has made one."""
        path = self._folder / f"{approval_id}.json"
        try:
            stored = json.loads(path.read_bytes())
            if not isinstance(stored["approved"], bool):
                raise TypeError
            return Decision(stored["approved"], stored.get("reason"))
        except FileNotFoundError:
            return None
        except (OSError, ValueError, TypeError, KeyError):
            raise FleetError(f"{path}: this decision cannot be read. Delete it and decide again.") from None

    def made(self) -> dict[str, Decision]:
        """Return every decision so far, by approval id."""
        return {path.stem: each for path in self._folder.glob("*.json") if (each := self.on(path.stem))}

    def decide(self, approval_id: str, decision: Decision) -> bool:
        """Store a decision and return True, or return False if the call was decided before."""
        from filelock import FileLock

        with writing(self._folder), FileLock(self._folder / "lock"):
            if self.on(approval_id):
                return False
            write_atomically(self._folder / f"{approval_id}.json", json.dumps(asdict(decision)).encode())
        return True


def digest(*values: object) -> str:
    """A short name that is the same for equal JSON values."""
    return hashlib.sha256(json.dumps(values, sort_keys=True).encode()).hexdigest()[:12]
