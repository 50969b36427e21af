"""Rendering a patch as text, in git's format."""

import base64
import difflib
import hashlib
import io
import os
import string
import struct
import zlib
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path

from fleet.store.secrets import Secrets
from fleet.types.work import FileState, Patch

GIT_MODES = {"file": "100644", "executable": "100755", "link": "120000"}
_LINE_LENGTHS = string.ascii_uppercase + string.ascii_lowercase
_LONGEST_INSERT, _LONGEST_COPY = 127, 0xFFFF
Read = Callable[[FileState], bytes]


def render_diff(patch: Patch, read: Read, keys: Secrets | None = None) -> str:
    """Return the patch as a git diff.

    With `keys`, a change whose text would show a key is written as a binary delta, which does not show it.
    """
    lines: list[str] = []
    for change in patch:
        before, after = change.before, change.after
        if before and after and (before.mode == "link") != (after.mode == "link"):
            lines += _section(change.path, before, None, read, keys)
            lines += _section(change.path, None, after, read, keys)
        else:
            lines += _section(change.path, before, after, read, keys)
    return "".join(lines)


def patch_file(patch: Patch, workspace: Path, read: Read, keys: Secrets) -> bytes:
    """Return the patch for `git apply` in a workspace. It shows neither a key nor a marker."""
    # Inside a repository, git takes the paths from its top, and silently skips those that lie elsewhere.
    folders = (workspace, *workspace.parents)
    top = next((folder for folder in folders if os.path.exists(folder / ".git")), workspace)
    moved = tuple(replace(each, path=(workspace / each.path).relative_to(top).as_posix()) for each in patch)
    return render_diff(moved, read, keys).encode(errors="surrogateescape")


def git_quoted(path: str) -> str:
    """Return a path as git writes it, in quotes with escapes if it has unusual characters."""
    if path.isprintable() and not {'"', "\\"} & set(path):
        return path
    plain = set(range(32, 127)) - set(b'"\\')
    return '"' + "".join(chr(byte) if byte in plain else f"\\{byte:03o}" for byte in os.fsencode(path)) + '"'


def _section(
    path: str, before: FileState | None, after: FileState | None, read: Read, keys: Secrets | None
) -> Iterator[str]:
    old_name, new_name = git_quoted(f"a/{path}"), git_quoted(f"b/{path}")
    yield f"diff --git {old_name} {new_name}\n"
    if before and after and before.mode != after.mode:
        yield f"old mode {GIT_MODES[before.mode]}\nnew mode {GIT_MODES[after.mode]}\n"
    elif before and not after:
        yield f"deleted file mode {GIT_MODES[before.mode]}\n"
    elif after and not before:
        yield f"new file mode {GIT_MODES[after.mode]}\n"
    old, new = (read(state) if state else b"" for state in (before, after))
    if old == new:
        return
    old_lines, new_lines = _text_lines(old), _text_lines(new)
    if old_lines is not None and new_lines is not None:
        end = "\t" if " " in path else ""
        names = old_name + end if before else "/dev/null", new_name + end if after else "/dev/null"
        text = "".join(
            line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n"
            for line in difflib.unified_diff(old_lines, new_lines, *names)
        )
        if not (keys and keys.spans(text)):
            yield text
            return
    yield f"index {_git_name(before, old)}..{_git_name(after, new)}\nGIT binary patch\n"
    yield from _packed("delta", _delta(old, new, keys)) if keys and old and new else _packed("literal", new)


def _text_lines(content: bytes) -> list[str] | None:
    try:
        return None if b"\0" in content else [line.decode() for line in io.BytesIO(content)]
    except UnicodeDecodeError:
        return None


def _git_name(state: FileState | None, content: bytes) -> str:
    if not state:
        return "0" * 40
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def _delta(old: bytes, new: bytes, keys: Secrets) -> bytes:
    """Encode a git delta (see gitformat-pack) that copies keys from the old file and inserts the rest."""
    text, done = new.decode(errors="surrogateescape"), 0
    delta = [_size(len(old)), _size(len(new))]
    for start, end, _ in keys.spans(text):
        key = text[start:end].encode(errors="surrogateescape")
        if len(key) <= _LONGEST_COPY and (offset := old.find(key)) >= 0:
            # The first byte says that four bytes of offset and two of length follow.
            delta += [*_inserts(text[done:start]), struct.pack("<BIH", 0b1011_1111, offset, len(key))]
            done = end
    return b"".join([*delta, *_inserts(text[done:])])


def _inserts(text: str) -> Iterator[bytes]:
    content = io.BytesIO(text.encode(errors="surrogateescape"))
    while piece := content.read(_LONGEST_INSERT):
        yield bytes([len(piece)]) + piece


def _size(number: int) -> bytes:
    """Encode a size in seven bits to a byte, lowest first. The top bit says that more follow."""
    return bytes([number]) if number < 128 else bytes([128 | number % 128]) + _size(number // 128)


def _packed(kind: str, content: bytes) -> Iterator[str]:
    yield f"{kind} {len(content)}\n"
    packed = io.BytesIO(zlib.compress(content))
    while piece := packed.read(len(_LINE_LENGTHS)):
        yield f"{_LINE_LENGTHS[len(piece) - 1]}{base64.b85encode(piece, pad=True).decode()}\n"
    yield "\n"
