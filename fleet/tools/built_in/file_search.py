"""The `glob` and `grep` tools, which find files by name and lines by pattern."""

import itertools
import math
import re
import time
from collections.abc import Iterator
from typing import TYPE_CHECKING

from fleet.store.secrets import Secrets
from fleet.tools.built_in.definition import PATHS, BuiltInTool
from fleet.tools.built_in.files import file_not_found
from fleet.tools.context import BuiltInContext
from fleet.tools.decoding import MAX_BYTES, MAX_READ_BYTES, DecodedText, guess_note, read_text
from fleet.types.errors import ToolError

if TYPE_CHECKING:
    from regex import Pattern

MAX_NAMES = 1000
MAX_MATCHES = 200
MAX_LINE = 500
MAX_EXCERPTS = 8
MAX_REPEATS = 100_000
LINE_TIMEOUT_SECONDS = 1.0

# Syntax that may match a single line but not the whole text: look-arounds, text anchors, possessive repeats.
_DEPENDS_ON_OTHER_LINES = re.compile(r"\(\?(?!i\)|:)|\(\*|\\[ABGXZz]|[*+?}]\+")


@BuiltInTool(effect="read", settings=PATHS, reads_files="names", exposes_private_data=False)
def glob(ctx: BuiltInContext, pattern: str) -> str:
    """List the files in the workspace that match a pattern.

    Args:
        pattern: Such as `src/**/*.py`. `**` lists every file.
    """
    names = ctx.files(_relative_glob(ctx, pattern))
    if len(names) > MAX_NAMES:
        names[MAX_NAMES:] = [f"[… {len(names) - MAX_NAMES:,} more files; use a narrower pattern]"]
    return "\n".join(names) or f'No files match "{pattern}".'


@BuiltInTool(effect="read", settings=PATHS, reads_files="contents", exposes_private_data=True)
def grep(ctx: BuiltInContext, pattern: str, path: str = ".") -> str:
    """Find the lines that match a regular expression. Each comes back as `file:line:text`.

    Args:
        pattern: A Python regular expression. Start it with `(?i)` to ignore case.
        path: A file, a folder or a glob. The default is the whole workspace.
    """
    skipped: list[str] = []
    guessed: dict[str, str] = {}
    found = _search(ctx, _compile(pattern), _files_to_search(ctx, path, skipped), guessed)
    hits = list(itertools.islice(found, MAX_MATCHES))
    for name, group in itertools.groupby(hits, key=lambda hit: hit[0]):
        ctx.add_source(name, _passages({number: line for _, number, line in group}))
    lines = [f"{name}:{number}:{line}" for name, number, line in hits] or ["No lines match."]
    if next(found, None):
        lines.append(f"[… more than {MAX_MATCHES} lines match; use a narrower pattern or path]")
    if skipped:
        lines.append(f"[not searched, being over {MAX_BYTES:,} bytes: {', '.join(skipped[:10])}]")
    if guessed and ctx.for_model:
        # The files with hits come first. In the others, a wrong guess may have hidden one.
        names = sorted(guessed, key=lambda name: all(name != hit[0] for hit in hits))
        lines.append(guess_note({name: guessed[name] for name in names[:10]}))
    return "\n".join(lines)


def _relative_glob(ctx: BuiltInContext, pattern: str) -> str:
    """Make a glob relative to the workspace. Its literal prefix is resolved, so it cannot lead outside."""
    parts = pattern.split("/")
    fixed = list(itertools.takewhile(lambda part: not re.search(r"[*?\[{]", part), parts))
    if pattern.startswith("/") or {".", ".."} & set(fixed):
        start = ctx.real_name("/".join(fixed) or "/")
        parts = ([] if start == "." else [start]) + parts[len(fixed) :]
    return "/".join(parts) or "**"


def _files_to_search(ctx: BuiltInContext, path: str, skipped: list[str]) -> Iterator[tuple[str, DecodedText]]:
    """Yield the name and text of each file to search. Files that are too large are added to `skipped`."""
    start, place = ctx.real_name(path), ctx.unchecked_path(path)
    if place.is_dir():
        names = [name for name in ctx.files() if start == "." or name.startswith(f"{start}/")]
        if not names:
            raise ToolError(f'Nothing to search in "{path}": it is empty, ignored or out of bounds.')
    elif place.exists():
        yield start, read_text(ctx.path(path), path, MAX_READ_BYTES)
        return
    elif not (names := ctx.files(_relative_glob(ctx, path))):
        raise file_not_found(path, ctx.files())
    for name in names:
        file = ctx.workspace / name
        try:
            yield name, read_text(file, name)
        except ToolError:
            if file.is_file() and file.stat().st_size > MAX_BYTES:
                skipped.append(name)


def _compile(pattern: str) -> "Pattern[str]":
    # Unlike `re`, `regex` has a timeout, and lets other threads run while it matches.
    import regex

    # Counted repeats are unrolled at compile time, and nested ones multiply, so their size is limited.
    counts = [(group, int(n) or 1) for group, n in re.findall(r"(\)?)\s*\{(\d{1,12})[,}]", pattern)]
    widest = max((n for group, n in counts if not group), default=1)
    if len(pattern) > 5000 or widest * math.prod(n for group, n in counts if group) > MAX_REPEATS:
        raise ToolError("The pattern is too long, or repeats too often. Use a simpler one.")
    try:
        return regex.compile(pattern, regex.MULTILINE)
    except regex.error as error:
        raise ToolError(
            f"The pattern is not a valid regular expression: {error}. "
            "Put a backslash before a symbol that is meant literally."
        ) from error


def _search(
    ctx: BuiltInContext,
    pattern: "Pattern[str]",
    texts: Iterator[tuple[str, DecodedText]],
    guessed: dict[str, str],
) -> Iterator[tuple[str, int, str]]:
    """Yield each matching line's file, number and text. Guessed encodings are added to `guessed`."""
    deadline = time.monotonic() + ctx.grant.timeout
    keys = Secrets.of(ctx.home)
    for name, decoded in texts:
        if time.monotonic() > deadline:  # The caller has given up; this thread should too.
            raise ToolError(f"grep timed out after {ctx.grant.timeout:g} s.")
        if decoded.guessed:
            guessed[name] = decoded.encoding
        text = decoded.text.replace("\r\n", "\n")
        if not text or not _may_match(pattern, text):
            continue
        # Redact before searching or shortening a line, since either could reveal part of a secret.
        text = keys.redact(text, by_line=True)
        for number, line in enumerate(text.removesuffix("\n").split("\n"), 1):
            try:
                shown = _match_line(pattern, line)
            except TimeoutError:
                raise ToolError(
                    f"The pattern takes too long on {name}:{number}. Use one without nested repeats."
                ) from None
            if shown is not None:
                yield name, number, shown


def _may_match(pattern: "Pattern[str]", text: str) -> bool:
    """Return False if one search of the whole text rules it out, which is far faster than line by line."""
    if _DEPENDS_ON_OTHER_LINES.search(pattern.pattern):
        return True
    try:
        return pattern.search(text, timeout=0.05) is not None
    except TimeoutError:
        return True


def _match_line(pattern: "Pattern[str]", line: str) -> str | None:
    """Return the line if it matches. For a long line, return excerpts around the matches, with columns."""
    if len(line) <= MAX_LINE:
        return line if pattern.search(line, timeout=LINE_TIMEOUT_SECONDS) else None
    pieces: list[str] = []
    end = 0
    while end < len(line) and (match := pattern.search(line, end, timeout=LINE_TIMEOUT_SECONDS)):
        if len(pieces) == MAX_EXCERPTS:
            return " ".join([*pieces, f"[more matches from column {match.start() + 1}]"])
        start = max(end, match.start() - MAX_LINE // 4)
        end = start + MAX_LINE
        piece = "…" * (start > 0) + line[start:end] + "…" * (end < len(line))
        pieces.append(f"{piece} [column {start + 1}]")
    return " ".join(pieces) or None


def _passages(lines: dict[int, str]) -> str:
    """Join matched lines into a quotable source. A marker at each gap stops a quotation from spanning it."""
    marked = (line if number - 1 in lines else f"[line {number}]\n{line}" for number, line in lines.items())
    return "\n".join(marked).partition("\n")[2]
