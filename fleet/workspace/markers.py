"""Keeping redaction markers out of users' files.

An agent sees a marker wherever a file holds a key, and writes that marker back when it rewrites the file.
The key is then put back. That happens only in a file that held the key, or an agent could obtain any key by
writing its marker.
"""

from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path

from fleet.parsing.source import encoding_of
from fleet.store.secrets import MARKER, Secrets
from fleet.types.work import FileChange, FileState, Patch
from fleet.workspace.blobs import BlobStore
from fleet.workspace.tree import Files, compare, write_file


class UnknownMarker(ValueError):
    """A marker stands for no key that the file held, or for several. The message says which."""


def restore_keys(text: str, earlier: Iterable[str], keys: Secrets) -> str:
    """Return the text with each marker replaced by what it stood for in earlier versions of the file."""
    if not keys.markers_in(text):
        return text
    # A key may be written in several forms, which share a marker. The line around it tells them apart.
    meanings: dict[str, dict[str, set[str]]] = defaultdict(lambda: defaultdict(set))
    for version in earlier:
        for by_line in (False, True):
            shown, hidden = keys.redact_with_originals(version, by_line=by_line)
            for found in keys.markers_in(shown):
                original = hidden.get(found.start(), found[0])
                meanings[found[0]][_line_at(shown, found.start())].add(original)
    pieces, done = [], 0
    for found in keys.markers_in(text):
        lines = meanings[found[0]]
        originals = lines.get(_line_at(text, found.start())) or set().union(*lines.values())
        if len(originals) != 1:
            cause = (
                "could stand for several forms of a key" if originals else "hides a key that it never held"
            )
            raise UnknownMarker(f"{found[0]} in it {cause}; take that out, or read the key from its variable")
        pieces += [text[done : found.start()], *originals]
        done = found.end()
    return "".join([*pieces, text[done:]])


class MarkerGuard:
    """Puts keys back in the changed files of one private copy, whichever tool or command wrote them."""

    def __init__(self, root: Path, base: Files, blobs: BlobStore, keys: Secrets) -> None:
        self._root, self._base, self._blobs, self._keys = root, base, blobs, keys
        # Each changed file's latest version without a marker. After a rename, the base does not have it.
        self._clean: dict[str, FileState] = {}

    def start_from(self, patch: Patch) -> None:
        """Note that the copy now holds its base and this patch, which was repaired when it was made."""
        self._clean = {change.path: change.after for change in patch if change.after}

    def repair(self, files: Files) -> tuple[Files, dict[str, str]]:
        """Put keys back, on disk too. Return the files, and by path why any could not be repaired."""
        repaired, refused = dict(files), {}
        patch = compare(self._base, files) if self._keys or self._keys.former else ()
        deleted = [change.before for change in patch if change.before and not change.after]
        for change in patch:
            if change.after and change.after != self._clean.get(change.path):
                try:
                    state = self._repaired(change, change.after, deleted)
                    repaired[change.path] = self._clean[change.path] = state
                except UnknownMarker as error:
                    refused[change.path] = str(error)
        return repaired, refused

    def _repaired(self, change: FileChange, state: FileState, deleted: list[FileState]) -> FileState:
        if not change.before and (named := self._keys.markers_in(change.path)):
            raise UnknownMarker(f"its name holds {named[0][0]}")
        content = self._blobs.get(state.blob)
        if not any(MARKER.encode(codec) in content for codec in ("ascii", "utf-16-le", "utf-32-le")):
            return state
        # A new file may be a deleted one under another name.
        earlier = list(filter(None, (change.before, self._clean.get(change.path)))) or deleted
        text = _decoded(content)
        restored = text
        for keys in self._keys, self._keys.former:
            restored = restore_keys(
                restored, (_decoded(self._blobs.get(each.blob)) for each in earlier), keys
            )
        if restored == text:
            return state
        content = restored.encode(_codec(content), "surrogateescape")
        state = FileState(self._blobs.add(content), state.mode)
        try:
            (self._root / change.path).unlink()
            write_file(self._root / change.path, state, content)
        except PermissionError:
            raise UnknownMarker("it holds a redaction marker, and its folder is locked") from None
        return state


def _line_at(text: str, place: int) -> str:
    end = text.find("\n", place)
    return text[text.rfind("\n", 0, place) + 1 : end if end >= 0 else None].strip()


def _codec(content: bytes) -> str:
    """Return a codec that gives the same bytes back, byte-order mark included."""
    codec = encoding_of(content)
    if codec in ("utf-16", "utf-32"):
        return f"{codec}-le" if content.startswith(b"\xff") else f"{codec}-be"
    return codec


def _decoded(content: bytes) -> str:
    try:
        return content.decode(_codec(content), "surrogateescape")
    except UnicodeDecodeError:
        raise UnknownMarker("it holds a redaction marker, and is not valid text") from None
