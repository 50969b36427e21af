"""Ranking passages of text against a query, so that a small model is shown only the best few."""

import contextlib
import re
from collections.abc import Iterable, Sequence

MOST_WORDS = 200
LONGEST_SENTENCE = 400

# A line that goes on in lower case is one sentence, wrapped.
_BREAK = re.compile(r"(?<=[.!?])\s+(?![a-z\s])|(?<=[。！？])|\n(?![ \t]*[a-z])")
_MARGIN = re.compile(r"^(?:[-*+>#]+|\d+\.)\s+")


def matching(texts: Sequence[str], query: str) -> list[int]:
    """Return the indexes of the texts that share a word with the query, best first by BM25."""
    import sqlite3

    words = list(dict.fromkeys(re.findall(r"[^\W_]+", query.lower())))[:MOST_WORDS]
    if not words:
        return []
    with contextlib.closing(sqlite3.connect(":memory:")) as index:
        index.execute("CREATE VIRTUAL TABLE texts USING fts5(body, tokenize = 'porter unicode61')")
        rows = ((at, text.encode(errors="replace").decode()) for at, text in enumerate(texts))
        index.executemany("INSERT INTO texts (rowid, body) VALUES (?, ?)", rows)
        any_word = " OR ".join(f'"{word}"' for word in words)
        found = index.execute("SELECT rowid FROM texts WHERE texts MATCH ? ORDER BY rank, rowid", [any_word])
        return [at for (at,) in found]


def closest(texts: Iterable[str], query: str, count: int) -> list[str]:
    """Return the `count` texts that best match the query. Those that do not match come last, in order."""
    listed = list(dict.fromkeys(texts))
    order = dict.fromkeys([*matching(listed, query), *range(len(listed))])
    return [listed[at] for at in list(order)[:count]]


def sentences(text: str) -> list[str]:
    """Return the sentences and list items that can be quoted: three words or more, and not too long."""
    pieces = (_MARGIN.sub("", " ".join(piece.split())) for piece in _BREAK.split(text))
    return [each for each in pieces if len(each.split()) >= 3 and len(each) <= LONGEST_SENTENCE]
