"""File writes and locks for `state/` that leave nothing damaged after a crash or a full disk."""

import contextlib
import glob
import os
import secrets
from collections.abc import Iterator
from pathlib import Path

from fleet.types.errors import FleetError

LOCK_WAIT_SECONDS = 60


class DiskError(FleetError):
    """An error in storing something. The run must stop, since the result of further work could be lost."""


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


@contextlib.contextmanager
def locked(path: Path) -> Iterator[None]:
    """Hold an exclusive lock on `path` across processes.

    The lock is a file beside `path`, or beside its target if `path` is a link.
    """
    from filelock import FileLock, Timeout

    real = path.resolve()
    lock = FileLock(real.with_name(f".{real.name}.lock"))
    with writing(path):
        real.parent.mkdir(parents=True, exist_ok=True)
        try:
            lock.acquire(timeout=LOCK_WAIT_SECONDS, poll_interval=0.01)
        except Timeout:
            raise DiskError(
                f"cannot write {path}: another process has held {lock.lock_file} for "
                f"{LOCK_WAIT_SECONDS} seconds. Let it finish or end it, then try again."
            ) from None
    try:
        yield
    finally:
        lock.release()


def remove_drafts(path: Path) -> None:
    """Delete what a killed `write_atomically` left beside a file. Nobody else may be writing that file."""
    with writing(path):
        for draft in path.parent.glob(f".{glob.escape(path.name)}.{'[0-9a-f]' * 8}.tmp"):
            draft.unlink()


def write_atomically(path: Path, content: bytes) -> None:
    """Replace a file and sync it. A reader sees the old content or the new, never a mix."""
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
    """Flush a folder's entries to disk, so that a new or renamed file survives a power cut."""
    descriptor = os.open(folder, os.O_RDONLY)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)
