"""The journal file: one line of JSON for each finished step, on disk before its result is used.

This module treats values as plain JSON. `steps.py` reads and writes them as typed records.
"""

import asyncio
import json
import os
import time
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields
from pathlib import Path
from typing import Any

from fleet.store import keys
from fleet.store.disk import DiskError, sync_folder, writing
from fleet.types.errors import FleetError

VERSION = 1
# The kind of a line that withdraws the earlier entry with the same key.
FORGOTTEN = "forgotten"
_sync = getattr(os, "fdatasync", os.fsync)


@dataclass(frozen=True, slots=True)
class Entry:
    """One line of the journal: a finished step. `at` is when it ended, and `value` is plain JSON."""

    key: str
    kind: str
    value: Any
    at: float = 0.0
    seconds: float = 0.0


_FIELDS = frozenset(each.name for each in fields(Entry))


class Journal:
    """A run's entries by key, in the order written. With no path, the journal lives only in memory."""

    def __init__(self, path: Path | None = None, entries: Iterable[Entry] = ()) -> None:
        self.path = path
        self._entries: dict[str, Entry] = {}
        self._below: dict[str, dict[str, Entry]] = {}
        self._added: dict[str, list[Entry]] = {}
        for entry in entries:
            self._index(entry)
        self._file: int | None = None
        self._lines_written = self._lines_synced = 0
        self._failure: DiskError | None = None

    @classmethod
    def read(cls, path: Path) -> "Journal":
        """Return a snapshot, in memory, of what a run has journaled. The run may still be going."""
        return cls(None, _parse(path)[0])

    @classmethod
    def open(cls, path: Path) -> "Journal":
        """Open for appending, dropping a last line that a crash cut short."""
        entries, length = _parse(path)
        journal = cls(path, entries)
        with writing(path):
            journal._file = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
            os.ftruncate(journal._file, length)
            if not length:
                journal._write({"version": VERSION})
                sync_folder(path.parent)
        return journal

    def close(self) -> None:
        if self._file is not None:
            os.close(self._file)
            self._file = None

    def get(self, key: str) -> Entry | None:
        return self._entries.get(key)

    def __iter__(self) -> Iterator[Entry]:
        return iter(list(self._entries.values()))

    def below(self, key: str) -> list[Entry]:
        """Return the entries at any depth under a key, oldest first."""
        return list(self._below.get(key, {}).values())

    def added(self, kind: str, start: int = 0) -> list[Entry]:
        """Return the entries of a kind from the `start`th on, including any forgotten or replaced since."""
        return self._added.get(kind, [])[start:]

    async def add(self, key: str, kind: str, value: Any, seconds: float = 0.0) -> None:
        """Append an entry, which replaces an earlier one with its key, and wait until it is on disk."""
        entry = Entry(key, kind, value, round(time.time(), 3), round(seconds, 3))
        if self.path is not None:
            self._write({"key": key, "kind": kind, "at": entry.at, "seconds": entry.seconds, "value": value})
        self._index(entry)
        if self.path is not None:
            await self._synced()

    def _index(self, entry: Entry) -> None:
        self._added.setdefault(entry.kind, []).append(entry)
        indexes, ancestor = [self._entries], entry.key
        while ancestor:
            ancestor = keys.parent(ancestor)
            indexes.append(self._below.setdefault(ancestor, {}))
        for index in indexes:
            if entry.kind == FORGOTTEN:
                index.pop(entry.key, None)
            else:
                index[entry.key] = entry

    def _write(self, record: dict[str, Any]) -> None:
        # A failed write may have left half a line. Another line after it would put that damage mid-file.
        if self._failure:
            raise self._failure
        assert self.path is not None and self._file is not None
        line = json.dumps(record, separators=(",", ":")).encode() + b"\n"
        try:
            with writing(self.path):
                while line:
                    line = line[os.write(self._file, line) :]
        except DiskError as error:
            self._failure = error
            raise

    async def _synced(self) -> None:
        """Wait until the line just written is on disk.

        Steps that end in the same turn of the event loop share one sync. A step whose line is already synced
        does not sync again for the sake of a later line.
        """
        self._lines_written = line = self._lines_written + 1
        await asyncio.sleep(0)
        if self._lines_synced < line and self.path is not None and self._file is not None:
            self._lines_synced = self._lines_written
            try:
                with writing(self.path):
                    _sync(self._file)
            except DiskError as error:
                self._failure = error
        if self._failure:
            raise self._failure


def read_history(path: Path) -> list[Entry]:
    """Return every line of a journal in order, including those that were later replaced or withdrawn."""
    return _parse(path)[0]


def _parse(path: Path) -> tuple[list[Entry], int]:
    """Return the entries on complete lines, and the number of bytes that those lines take."""
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return [], 0
    except OSError as error:
        raise FleetError(f"{path}: cannot be read ({error.strerror}).") from None
    length = content.rfind(b"\n") + 1
    entries = []
    for number, line in enumerate(content[:length].splitlines(), 1):
        try:
            record = json.loads(line)
            if number > 1:
                entries.append(_entry(record, f"{path}:{number}"))
            elif record["version"] != VERSION:
                raise FleetError(f"{path}: journal version {record['version']} needs a newer Fleet.")
        except (ValueError, TypeError, KeyError, RecursionError):
            raise FleetError(
                f"{path}:{number}: this line of the journal is damaged. "
                "Delete it and all after it to resume from there."
            ) from None
    return entries, length


def _entry(record: Any, place: str) -> Entry:
    """Return the entry for a parsed line, or raise `TypeError` if it is damaged.

    A line with an unknown field gets its own error: a newer Fleet wrote it, and it must not be deleted.
    """
    entry = Entry(**{name: record[name] for name in _FIELDS.intersection(record)})
    named = isinstance(entry.key, str) and isinstance(entry.kind, str)
    if not (named and isinstance(entry.at, int | float) and isinstance(entry.seconds, int | float)):
        raise TypeError
    if unknown := record.keys() - _FIELDS:
        raise FleetError(
            f"{place}: the field {json.dumps(min(unknown))} needs a newer Fleet. If none wrote it, remove it."
        )
    return entry
