"""The three-way merge: two sets of changes to one base become one, or a conflict."""

import difflib
import io
import itertools
from typing import NamedTuple

from fleet.store.records import Conflict
from fleet.types.work import FileChange, FileState
from fleet.workspace.blobs import BlobStore


class _Edit(NamedTuple):
    """A replacement of the base's lines from `start` up to `end` with `lines`."""

    start: int
    end: int
    lines: tuple[bytes, ...]


def merge_file(
    change: FileChange, current: FileState | None, blobs: BlobStore
) -> FileState | Conflict | None:
    """Return what a file should become, given a change to it and its current state. None deletes it."""
    base, ours = change.before, change.after
    if current in (base, ours):
        return ours
    if not base:
        return Conflict(f"{change.path} was also created in the workspace, with other content")
    if not ours or not current:
        return Conflict(f"{change.path} was deleted or renamed on one side and changed on the other")
    if "link" in (base.mode, ours.mode, current.mode):
        return Conflict(f"{change.path} is a link, and was changed on both sides")
    content = merge_content(*(blobs.get(state.blob) for state in (base, ours, current)))
    if isinstance(content, Conflict):
        return Conflict(f"{change.path} {content.detail}")
    return FileState(blobs.add(content), current.mode if ours.mode == base.mode else ours.mode)


def merge_content(base: bytes, ours: bytes, theirs: bytes) -> bytes | Conflict:
    """Merge two versions of a file line by line. Unlike in git, changes to adjacent lines do not conflict."""
    if base == ours or ours == theirs:
        return theirs
    if base == theirs:
        return ours
    if any(b"\0" in content for content in (base, ours, theirs)):
        return Conflict("is binary, and was changed on both sides")
    lines = io.BytesIO(base).readlines()
    edits = sorted(_edits(lines, ours) | _edits(lines, theirs))
    for first, second in itertools.pairwise(edits):
        if _clash(first, second):
            return Conflict(f"was changed on both sides at line {second.start + 1}")
    for edit in reversed(edits):
        lines[edit.start : edit.end] = edit.lines
    if not all(line.endswith(b"\n") for line in lines[:-1]):
        return Conflict("was changed on both sides at its last line")
    return b"".join(lines)


def _clash(first: _Edit, second: _Edit) -> bool:
    if first.end != second.start:
        return first.end > second.start
    insertions = (first.start == first.end) + (second.start == second.end)
    # An insertion beside an edit that holds the same line may be one change made twice.
    repeats = any(line.strip() for line in set(first.lines) & set(second.lines))
    return insertions == 2 or (insertions == 1 and repeats)


def _edits(old: list[bytes], content: bytes) -> set[_Edit]:
    new = io.BytesIO(content).readlines()
    # Setting the common ends aside is quick, and keeps an edit in place among lines that repeat.
    head = _common(old, new)
    tail = _common(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    return {
        _Edit(head + start, head + end, tuple(new[new_start:new_end]))
        for kind, start, end, new_start, new_end in difflib.SequenceMatcher(None, old, new).get_opcodes()
        if kind != "equal"
    }


def _common(old: list[bytes], new: list[bytes]) -> int:
    differing = (at for at, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return next(differing, min(len(old), len(new)))
