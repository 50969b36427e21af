"""The run's store of file contents, by hash. It is one SQLite database, so 50,000 files cost a few syncs."""

import contextlib
import hashlib
import sqlite3
import threading
import weakref
from collections.abc import Iterator, Mapping, Sequence
from pathlib import Path

from fleet.store.disk import writing
from fleet.types.errors import FleetError

VERSION = 1
_NAMES_PER_QUERY = 500
_SMALL_BYTES = 2**17
_SCHEMA = f"""
    BEGIN IMMEDIATE;
    CREATE TABLE IF NOT EXISTS blobs (name TEXT PRIMARY KEY, content BLOB NOT NULL);
    PRAGMA user_version = {VERSION};
    COMMIT;
"""


def blob_name(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


class BlobStore:
    """A thread-safe store of contents by name. The first content stored under a name is never replaced."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._lock = threading.Lock()
        self._connection: sqlite3.Connection | None = None

    def put(self, contents: Mapping[str, bytes]) -> None:
        """Store the contents durably, in one transaction."""
        if contents:
            with writing(self._path), self._database() as database, database:
                database.executemany("INSERT OR IGNORE INTO blobs VALUES (?, ?)", contents.items())

    def add(self, content: bytes) -> str:
        """Store one content under its hash, and return that name."""
        self.put({(name := blob_name(content)): content})
        return name

    def find(self, name: str) -> bytes | None:
        return self._select([name]).get(name)

    def get(self, name: str) -> bytes:
        return next(self.each([name]))

    def each(self, names: Sequence[str]) -> Iterator[bytes]:
        """Yield the contents in order. Small ones are fetched in batches, since each query locks the file."""
        for start in range(0, len(names), _NAMES_PER_QUERY):
            some = names[start : start + _NAMES_PER_QUERY]
            small = self._select(some, f"AND length(content) < {_SMALL_BYTES}")
            for name in some:
                if (content := small[name] if name in small else self.find(name)) is None:
                    raise FleetError(f"{self._path} has lost a file of this run. Start the goal again.")
                yield content

    def _select(self, names: Sequence[str], condition: str = "") -> dict[str, bytes]:
        query = f"SELECT name, content FROM blobs WHERE name IN ({','.join('?' * len(names))}) {condition}"
        try:
            with self._database() as database:
                return dict(database.execute(query, names))
        except OSError as error:
            raise FleetError(
                f"cannot use {self._path}: {error}. Check the folder, then try again."
            ) from error

    @contextlib.contextmanager
    def _database(self) -> Iterator[sqlite3.Connection]:
        with self._lock:
            try:
                self._connection = self._connection or self._open()
                yield self._connection
            except sqlite3.Error as error:
                raise OSError(str(error)) from error

    def _open(self) -> sqlite3.Connection:
        self._path.parent.mkdir(parents=True, exist_ok=True)
        if not self._path.exists():
            self._path.touch(0o600)
        connection = sqlite3.connect(self._path, timeout=60, check_same_thread=False)
        weakref.finalize(self, connection.close)
        (version,) = connection.execute("PRAGMA user_version").fetchone()
        if version > VERSION:
            raise FleetError(f"{self._path}: store version {version} needs a newer Fleet.")
        if not version:
            connection.executescript(_SCHEMA)
        return connection
