"""The full-text index of a vault. It lives in the agent's cache, and reads again only what changed."""

import contextlib
import hashlib
import json
import posixpath
import re
import sqlite3
import time
import unicodedata
from collections.abc import Iterator

from filelock import FileLock
from note import Note, key, parse

from fleet import ToolContext, ToolError

VERSION = 1
CLOCK_TICK = 2  # Seconds. The coarsest file systems cannot tell two edits apart within it.

_SCHEMA = """
CREATE TABLE IF NOT EXISTS notes (path TEXT PRIMARY KEY, stamp, digest, fault);
CREATE TABLE IF NOT EXISTS marks (path, kind, value);
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, path, heading, text);
CREATE INDEX IF NOT EXISTS marks_by_path ON marks (path);
CREATE INDEX IF NOT EXISTS marks_by_value ON marks (kind, value);
CREATE INDEX IF NOT EXISTS passages_by_path ON passages (path);
CREATE VIRTUAL TABLE IF NOT EXISTS words
    USING fts5 (names, text, tokenize = 'porter unicode61 remove_diacritics 2');
"""
UNSPACED = re.compile(r"[\u3040-\u30ff\u3400-\u9fff]")


class Index:
    def __init__(self, db: sqlite3.Connection) -> None:
        self._db = db

    def refresh(self, ctx: ToolContext, paths: list[str]) -> None:
        known = {row[0]: row[1:] for row in self._db.execute("SELECT path, stamp, digest FROM notes")}
        for path in known.keys() - set(paths):
            self._forget(path)
        for path in paths:
            old_stamp, old_digest = known.get(path, (None, None))
            try:
                stamp = _stamp(ctx, path)
                if stamp and stamp == old_stamp:
                    continue
                text = ctx.read(path)
            except (ToolError, OSError) as error:
                self._store(path, "", Note(set(), set(), set(), [], str(error)))
                continue
            digest = hashlib.sha256(text.encode()).hexdigest()
            if digest != old_digest:
                self._store(path, digest, parse(text))
            self._db.execute("UPDATE notes SET stamp = ? WHERE path = ?", (stamp, path))

    def search(self, words: list[str], tags: list[str], limit: int) -> list[tuple[str, str, str]]:
        """The path, heading and text of the best passages with any of the words, in notes with all tags."""
        within = set.intersection(*map(self._tagged, tags)) if tags else None
        rows = self._db.execute(
            "SELECT path, heading, passages.text FROM words JOIN passages ON id = words.rowid "
            "WHERE words MATCH ?1 AND (?2 IS NULL OR path IN (SELECT value FROM json_each(?2))) "
            "ORDER BY bm25(words), path, id LIMIT ?3",
            (" OR ".join(map(_phrase, words)), None if within is None else json.dumps([*within]), limit),
        )
        return rows.fetchall()

    def has(self, word: str) -> bool:
        return bool(self._column("SELECT 1 FROM words WHERE words MATCH ? LIMIT 1", _phrase(word)))

    def resolve(self, name: str, origin: str = "") -> list[str]:
        """The notes that a name can mean: by a path from `origin`, by a file's name, or by an alias."""
        beside = posixpath.normpath(posixpath.join(posixpath.dirname(origin), name))
        for kind, value in ("path", beside), ("name", name.lstrip("/")), ("alias", name):
            query = "SELECT path FROM marks WHERE kind = ? AND value = ? ORDER BY path"
            if paths := self._column(query, kind, key(value)):
                return paths
        return []

    def marks(self, path: str, kind: str) -> list[str]:
        return self._column("SELECT value FROM marks WHERE path = ? AND +kind = ? ORDER BY value", path, kind)

    def backlinks(self, path: str) -> list[str]:
        names = {posixpath.basename(each) for each in [key(path), *self.marks(path, "alias")]}
        links = self._db.execute("SELECT path, value FROM marks WHERE kind = 'link'").fetchall()
        likely = [(origin, link) for origin, link in links if posixpath.basename(link) in names]
        return sorted({origin for origin, link in likely if path in self.resolve(link, origin)})

    def faults(self) -> list[str]:
        return self._column("SELECT path || ': ' || fault FROM notes WHERE fault != '' ORDER BY path")

    def _tagged(self, tag: str) -> set[str]:
        query = "SELECT path FROM marks WHERE kind = 'tag' AND instr(value || '/', ? || '/') = 1"
        return set(self._column(query, key(tag)))

    def _column(self, query: str, *values: str) -> list[str]:
        return [row[0] for row in self._db.execute(query, values)]

    def _store(self, path: str, digest: str, note: Note) -> None:
        self._forget(path)
        self._db.execute("INSERT INTO notes VALUES (?, '', ?, ?)", (path, digest, note.fault))
        steps = key(path).split("/")
        marks = {"path": {key(path)}, "name": {"/".join(steps[at:]) for at in range(len(steps))}}
        marks |= {"alias": note.aliases, "tag": note.tags, "link": note.links}
        rows = [(path, kind, value) for kind, values in marks.items() for value in values]
        self._db.executemany("INSERT INTO marks VALUES (?, ?, ?)", rows)
        for heading, text in note.passages:
            row = self._db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?)", (path, heading, text))
            names = " ".join([key(path), heading, *note.aliases, *note.tags])
            self._db.execute(
                "INSERT INTO words (rowid, names, text) VALUES (?, ?, ?)",
                (row.lastrowid, _spaced(names), _spaced(text)),
            )

    def _forget(self, path: str) -> None:
        self._db.execute("DELETE FROM words WHERE rowid IN (SELECT id FROM passages WHERE path = ?)", (path,))
        for table in "notes", "marks", "passages":
            self._db.execute(f"DELETE FROM {table} WHERE path = ?", (path,))


@contextlib.contextmanager
def open_index(ctx: ToolContext, paths: list[str]) -> Iterator[Index]:
    """The index of these notes, up to date. A damaged one is made again."""
    file = ctx.cache / f"notes-{VERSION}-{hashlib.sha256(bytes(ctx.workspace)).hexdigest()[:16]}.db"
    with FileLock(file.with_suffix(".lock")):
        try:
            db = _refreshed(sqlite3.connect(file), ctx, paths)
        except sqlite3.DatabaseError:
            file.unlink()
            db = _refreshed(sqlite3.connect(file), ctx, paths)
        with contextlib.closing(db):
            yield Index(db)


def _refreshed(db: sqlite3.Connection, ctx: ToolContext, paths: list[str]) -> sqlite3.Connection:
    try:
        db.executescript(_SCHEMA)
        with db:
            Index(db).refresh(ctx, paths)
    except BaseException:
        db.close()
        raise
    return db


def _stamp(ctx: ToolContext, path: str) -> str:
    """Empty for a file so new that another edit could leave its times as they are."""
    status = (ctx.workspace / path).stat()
    if time.time() - status.st_ctime < CLOCK_TICK:
        return ""
    return f"{status.st_ino} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}"


def _spaced(text: str) -> str:
    """SQLite splits words at spaces, which Chinese and Japanese do without."""
    return UNSPACED.sub(r" \g<0> ", unicodedata.normalize("NFKC", text))


def _phrase(word: str) -> str:
    """In quotation marks, no word is an operator."""
    return '"{}"'.format(_spaced(word).replace('"', '""'))
