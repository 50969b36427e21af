"""How much of each run's trace the collector has, in the run's `trace.json`."""

import contextlib
from dataclasses import dataclass
from pathlib import Path

from fleet.store.runs import RunFolder
from fleet.store.versioned import read_versioned, write_versioned
from fleet.types.errors import FleetError

VERSION = 1
FILE_NAME = "trace.json"


@dataclass(slots=True)
class Exported:
    """How many `executions` are exported, and how many `spans` of the next.

    `pending` is true from the start of an export until all its spans have arrived.
    """

    executions: int = 0
    spans: int = 0
    pending: bool = False


def read_exported(folder: RunFolder) -> Exported:
    found = read_versioned(folder.path / FILE_NAME, Exported, VERSION, "the whole trace is sent again")
    return found or Exported()


def save_exported(folder: RunFolder, exported: Exported) -> None:
    write_versioned(folder.path / FILE_NAME, exported, VERSION)


def runs_to_export(state: Path) -> list[RunFolder]:
    """Return the runs whose last export has not finished.

    The one tried longest ago is first, so a trace that the collector always refuses blocks no other.
    """
    tried: dict[RunFolder, int] = {}
    for path in state.glob(f"runs/*/{FILE_NAME}"):
        # A resume reports a damaged file, and a run may be pruned meanwhile.
        with contextlib.suppress(FleetError, OSError):
            if read_exported(folder := RunFolder(path.parent)).pending:
                tried[folder] = path.stat().st_mtime_ns
    return sorted(tried, key=tried.__getitem__)
