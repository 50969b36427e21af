"""Writing to `state/` so that a crash or a full disk damages nothing."""

import contextlib
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from fleet.contracts.errors import FleetError


class DiskError(FleetError):
    """Something could not be stored. No work may go on, since its result could be lost."""


@contextlib.contextmanager
def writing(path: Path) -> Iterator[None]:
    """Turn a failed write into an error that names the file and the cause."""
    try:
        yield
    except OSError as error:
        raise DiskError(
            f"cannot write {path}: {error.strerror or error}. "
            "Free some space or make the folder writable, then try again."
        ) from error


def write_whole(path: Path, content: bytes) -> None:
    """Replace a file at once, and sync it: a reader sees the old content or the new, never a part."""
    path = path.resolve()
    draft = path.with_name(f".{path.name}.{secrets.token_hex(4)}.tmp")
    with writing(path):
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            with draft.open("wb") as file:
                file.write(content)
                file.flush()
                os.fsync(file.fileno())
            draft.replace(path)
        finally:
            draft.unlink(missing_ok=True)
        sync_folder(path.parent)


def sync_folder(folder: Path) -> None:
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
