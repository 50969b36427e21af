"""The `read_file`, `write_file` and `edit_file` tools."""

import difflib
import posixpath
import re
import secrets
import shutil
import threading
from dataclasses import replace
from pathlib import Path

from fleet.store.secrets import Secrets
from fleet.tools.built_in.definition import PATHS, BuiltInTool
from fleet.tools.context import BuiltInContext, escape_surrogates
from fleet.tools.decoding import MAX_BYTES, MAX_READ_BYTES, DecodedText, guess_note, read_text
from fleet.types.errors import ToolError
from fleet.types.images import Image, ImageTooLarge, read_image
from fleet.types.numbered import page, split_lines, unnumbered

# What was read is journaled as a quotable source. Above this size, only the page that was shown is.
MAX_SOURCE_CHARACTERS = 1_000_000

_ENDED_LINE = re.compile(r"^(.*?)(\r?\n)", re.MULTILINE)

# Tool calls can run concurrently, and one edit of a file must not overwrite another.
_write_lock = threading.Lock()


@BuiltInTool(
    effect="read", settings=PATHS, reads_files="contents", exposes_private_data=True, loads_conventions=True
)
def read_file(
    ctx: BuiltInContext, path: str, start_line: int = 1, end_line: int = 0, start_column: int = 1
) -> str:
    """Read a text file, PNG or JPEG in the workspace. Each line of text comes after its number and a tab.

    Args:
        path: Relative to the workspace.
        start_line: The first line to read, to get a part of a long file.
        end_line: The last line to read; 0 reads to the end.
        start_column: Where to start in the first line, if that is very long.
    """
    if ctx.for_model and (image := _image(ctx, path)):
        ctx.images.append(image)
        return f"The image {image.name} is shown to you."
    decoded = _open(ctx, ctx.path(path), path, MAX_READ_BYTES)
    # Redact first: line numbers or a page break could split a secret so that it is no longer recognised.
    lines = split_lines(Secrets.of(ctx.home).redact(decoded.text, by_line=True))
    first, column = max(start_line, 1), max(start_column, 1)
    last = min(end_line, len(lines)) if end_line > 0 else len(lines)
    if not lines:
        ctx.add_source(ctx.real_name(path), "")
        return "(the file is empty)"
    if first > last:
        raise ToolError(f'No lines in that range: "{path}" has lines 1 to {len(lines)}.')
    if column > len(lines[first - 1]):
        raise ToolError(f'Line {first} of "{path}" has only {len(lines[first - 1]):,} characters.')
    requested = "".join(lines[first - 1 : last])[column - 1 :]
    if not ctx.for_model:
        ctx.add_source(ctx.real_name(path), requested)
        return requested
    shown = page(lines, first, last, column)
    ctx.add_source(
        ctx.real_name(path), requested if len(requested) <= MAX_SOURCE_CHARACTERS else unnumbered(shown.text)
    )
    ctx.excerpted = not shown.whole
    return f"{guess_note({path: decoded.encoding})}\n{shown.text}" if decoded.guessed else shown.text


# Writing exposes private data because a retry is shown the diff, and so what the file held before.
@BuiltInTool(effect="write", settings=PATHS, exposes_private_data=True)
def write_file(ctx: BuiltInContext, path: str, content: str) -> str:
    """Create a file in the workspace, with its folders, or replace all that it holds.

    Args:
        path: Relative to the workspace.
        content: The whole text of the file.
    """
    file = ctx.path(path, write=True)
    if path.endswith("/") or (file.exists() and not file.is_file()):
        raise ToolError(f'"{path}" is a folder or a special file. Give the path of a regular file.')
    with _write_lock:
        _save(file, path, _in_same_format(file, content))
    return f"Wrote {ctx.real_name(path)}."


@BuiltInTool(effect="write", settings=PATHS, exposes_private_data=True)
def edit_file(ctx: BuiltInContext, path: str, old: str, new: str) -> str:
    """Replace one piece of text in a file.

    Args:
        path: Relative to the workspace.
        old: The exact text to replace. It must occur once, so include enough of what is around it.
        new: The text to put in its place.
    """
    file = ctx.path(path, write=True)
    with _write_lock:
        before = _open(ctx, file, path)
        _save(file, path, replace(before, text=_edited(before.text, old, new, Secrets.of(ctx.home))))
    return f"Edited {ctx.real_name(path)}."


def _in_same_format(file: Path, content: str) -> DecodedText:
    """Give new content the encoding, byte order mark and line endings of the file that it replaces."""
    try:
        before = read_text(file, file.name)
    except ToolError:
        return DecodedText(content, "utf-8")
    if "\r\n" in before.text:
        # Where the endings are mixed, a line that stays keeps its own, and a new one takes the commoner.
        endings = dict(_ENDED_LINE.findall(before.text))
        usual = "\r\n" if 2 * before.text.count("\r\n") >= before.text.count("\n") else "\n"
        content = _ENDED_LINE.sub(lambda line: line[1] + endings.get(line[1], usual), content)
    elif before.newline == "\r":
        content = content.replace("\r\n", "\n")
    return replace(before, text=content.removeprefix("\ufeff") if before.mark else content)


def _edited(text: str, old: str, new: str, keys: Secrets) -> str:
    """Apply an edit. If `old` holds a redaction marker, match it in the redacted text that the agent saw."""
    from fleet.workspace.markers import UnknownMarker, restore_keys

    if not keys.markers_in(old):
        return replace_once(text, old, new)
    try:
        return restore_keys(replace_once(keys.redact(text, by_line=True), old, new), [text], keys)
    except UnknownMarker as error:
        raise ToolError(f"The file was not changed: {error}.") from None


def replace_once(text: str, old: str, new: str) -> str:
    """Replace the one occurrence of `old`. LF and CRLF match each other, and `new` gets the local ending."""
    old, new = old.replace("\r\n", "\n"), new.replace("\r\n", "\n")
    if not old:
        raise ToolError("`old` is empty. Give the text to replace.")
    if old == new:
        raise ToolError("`old` and `new` are the same, so nothing would change.")
    plain = text.replace("\r\n", "\n")
    start = plain.find(old)
    if start < 0 and unnumbered(old) != old:
        raise ToolError("`old` is not in the file. Leave out the line numbers that read_file adds.")
    if start < 0:
        raise ToolError(
            f"`old` is not in the file. It must match exactly, spaces too.{_nearest_line_hint(plain, old)}"
        )
    if (again := plain.find(old, start + 1)) >= 0:
        first, second = (plain.count("\n", 0, place) + 1 for place in (start, again))
        raise ToolError(
            f"`old` occurs more than once (lines {first} and {second}). Include more of the text around it."
        )
    start, end = _real_offset(text, start), _real_offset(text, start + len(old))
    line_end = text.find("\n", start) if "\n" in text[start:] else text.rfind("\n")
    if line_end > 0 and text[line_end - 1] == "\r":
        new = new.replace("\n", "\r\n")
    return text[:start] + new + text[end:]


def _real_offset(text: str, place: int) -> int:
    """Convert an offset that counts each CRLF as one character into the real offset."""
    for ending in re.finditer("\r\n", text):
        if ending.start() >= place:
            break
        place += 1
    return place


def _nearest_line_hint(text: str, old: str) -> str:
    """Return a hint that quotes the line most like the first line of `old`, or an empty string."""
    lines = {line.strip(): line for line in text.split("\n", 5000)[:5000] if len(line) < 300}
    near = difflib.get_close_matches(old.strip().partition("\n")[0], lines, n=1, cutoff=0.8)
    return f" The line most like its start is:\n{lines[near[0]]}" if near and near[0] else ""


def _image(ctx: BuiltInContext, path: str) -> Image | None:
    try:
        return read_image(ctx.path(path), escape_surrogates(ctx.real_name(path)))
    except ImageTooLarge as error:
        raise ToolError(str(error)) from None
    except OSError as error:
        raise ToolError(f'Cannot read "{path}": {error.strerror}.') from None


def _open(ctx: BuiltInContext, file: Path, name: str, limit: int = MAX_BYTES) -> DecodedText:
    if not file.exists():
        raise file_not_found(name, ctx.files())
    return read_text(file, name, limit)


def file_not_found(name: str, names: list[str]) -> ToolError:
    """Return the error for a missing file, suggesting similar names from `names`."""
    by_base: dict[str, list[str]] = {}
    for other in names:
        by_base.setdefault(posixpath.basename(other).lower(), []).append(other)
    bases = difflib.get_close_matches(posixpath.basename(name).lower(), by_base, cutoff=0.7)
    near = [f'"{other}"' for base in bases for other in by_base[base]][:3]
    return ToolError(f'"{name}" does not exist' + (f"; did you mean {' or '.join(near)}?" if near else "."))


def _save(file: Path, name: str, content: DecodedText) -> None:
    """Write a file atomically, in the content's own encoding."""
    try:
        data = content.mark + content.text.replace("\n", content.newline).encode(content.encoding)
    except UnicodeEncodeError as error:
        letter = ascii(error.object[error.start])
        raise ToolError(f'"{name}" is saved as {content.encoding}, which cannot hold {letter}.') from error
    if len(data) > MAX_BYTES:
        raise ToolError(f"That is too large to write: {len(data):,} bytes, over {MAX_BYTES:,}.")
    # Write a new file and rename it, so a failed write loses nothing and a hard link is not written through.
    temporary = file.with_name(f".fleet-{secrets.token_hex(4)}.tmp")
    try:
        file.parent.mkdir(parents=True, exist_ok=True)
        try:
            temporary.write_bytes(data)
            if file.exists():
                shutil.copymode(file, temporary)
            temporary.replace(file)
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise ToolError(f'Cannot write "{name}": {error.strerror}.') from error
