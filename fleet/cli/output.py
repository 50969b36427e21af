"""Printing a command's result and progress, and writing the files that its options name."""

import contextlib
import json
import os
import sys
from pathlib import Path

import click

from fleet.reports.text import printable
from fleet.store.disk import write_atomically, writing

# The values of TERM for a terminal that cannot move its cursor.
_DUMB_TERMINALS = ("", "dumb", "unknown")


def is_interactive() -> bool:
    """Return whether stdout and stderr are both a terminal that can show the live view."""
    in_ci = os.environ.get("CI", "").lower() not in ("", "0", "false")
    if in_ci or os.environ.get("TERM", "") in _DUMB_TERMINALS:
        return False
    return all(each and each.isatty() and "utf" in each.encoding.lower() for each in (sys.stdout, sys.stderr))


def emit(text: str, *, err: bool = False) -> None:
    """Print text with its control codes escaped, since it may come from a file or a model."""
    _write(printable(text), err=err)


def emit_progress(line: str) -> None:
    """Print a line of progress on stderr. If stderr is closed, the work goes on."""
    with contextlib.suppress(OSError):
        emit(line, err=True)


def emit_json(value: object) -> None:
    _write(json.dumps(value, indent=2), err=False)


def emit_raw(content: str | bytes) -> None:
    """Print exactly this, with no line end: a patch for a pipe, or text that is already safe and styled."""
    _write(content, err=False, line_end=False)


def _write(text: str | bytes, *, err: bool, line_end: bool = True) -> None:
    try:
        click.echo(
            text, nl=line_end, err=err, color=True
        )  # Any control codes are meant, so none is stripped.
    except BrokenPipeError:
        # A reader such as `head` has closed the pipe. The command still finishes, with its own exit code.
        with open(os.devnull, "w") as nowhere:
            if err and os.path.sameopenfile(1, 2):  # During a run, stdout is redirected to stderr.
                os.dup2(nowhere.fileno(), 1)
            os.dup2(nowhere.fileno(), 2 if err else 1)


def write_output(path: Path, text: str) -> None:
    """Write a result to the file that an option names."""
    # A lone surrogate has no UTF-8 form, and its backslash form is JSON's own escape for it.
    content = text.encode(errors="backslashreplace")
    if path.exists() and not path.is_file():
        # A pipe or /dev/null must be written to, and not replaced by a new file.
        with writing(path):
            path.write_bytes(content)
    else:
        write_atomically(path, content)
