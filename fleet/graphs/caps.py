"""How many items each fan-out has been trusted with, kept in `state/scale.json`."""

import json
from pathlib import Path

from fleet.store.disk import write_atomically, writing
from fleet.types.errors import FleetError

VERSION = 1


class CapStore:
    def __init__(self, state: Path) -> None:
        self._path = state / "scale.json"

    def of(self, agent: str, node: str) -> int | None:
        return self._read().get(f"{agent}/{node}")

    def raise_to(self, agent: str, node: str, cap: int) -> None:
        from filelock import FileLock

        with writing(self._path), FileLock(self._path.with_suffix(".lock")):
            caps = self._read()
            if caps.get(f"{agent}/{node}", 0) < cap:
                content = {"version": VERSION, "caps": {**caps, f"{agent}/{node}": cap}}
                write_atomically(self._path, json.dumps(content, indent=2).encode())

    def _read(self) -> dict[str, int]:
        try:
            stored = json.loads(self._path.read_bytes())
            if stored["version"] != VERSION:
                raise FleetError(f"{self._path}: version {stored['version']} needs a newer Fleet.")
            caps: dict[str, int] = stored["caps"]
            if not all(type(cap) is int and cap > 0 for cap in caps.values()):
                raise ValueError("a cap must be a whole number above 0")
        except FileNotFoundError:
            return {}
        except (OSError, ValueError, TypeError, KeyError, AttributeError) as error:
            raise FleetError(
                f"{self._path}: cannot be read ({error}). Mend it, or delete it to start each cap afresh."
            ) from None
        return caps
