"""Reading and writing a small state file that has a `version`, and locking it against other processes."""

import contextlib
import json
from collections.abc import AsyncIterator
from pathlib import Path
from typing import TypeVar

from fleet.store.disk import write_atomically, writing
from fleet.store.serialization import dump, load
from fleet.types.errors import FleetError

T = TypeVar("T")


def read_versioned(path: Path, value_type: type[T], version: int, if_deleted: str) -> T | None:
    """Return a file's value, or None if there is no file. `if_deleted` ends the advice for a damaged one."""
    try:
        stored = json.loads(path.read_bytes())
        if stored["version"] != version:
            raise FleetError(f"{path}: version {stored['version']} needs a newer Fleet.")
        return load(value_type, stored)
    except FileNotFoundError:
        return None
    except OSError as error:
        raise FleetError(f"{path}: cannot be read ({error.strerror}).") from None
    except (ValueError, TypeError, KeyError):
        raise FleetError(f"{path}: this file is damaged. Delete it, and {if_deleted}.") from None


def write_versioned(path: Path, value: object, version: int) -> None:
    write_atomically(path, json.dumps({"version": version, **dump(type(value), value)}, indent=2).encode())


@contextlib.asynccontextmanager
async def held(path: Path, wait_seconds: float) -> AsyncIterator[bool]:
    """Lock a file across processes, and yield whether that succeeded in time."""
    from filelock import AsyncFileLock, Timeout

    lock = AsyncFileLock(path.with_suffix(".lock"), run_in_executor=False)
    with writing(path), contextlib.suppress(Timeout):
        await lock.acquire(timeout=wait_seconds)
    try:
        yield lock.is_locked
    finally:
        await lock.release()
