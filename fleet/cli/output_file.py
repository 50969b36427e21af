"""A file that an option names for a command's result."""

from pathlib import Path

import click

from fleet.store.disk import write_atomically, writing

FILE = click.Path(dir_okay=False, writable=True, readable=False, path_type=Path)


def write_output(path: Path, text: str) -> None:
    # A lone surrogate has no UTF-8 form, and its backslash form is JSON's own escape for it.
    content = text.encode(errors="backslashreplace")
    if path.exists() and not path.is_file():
        # A pipe or /dev/null is written to, never replaced.
        with writing(path):
            path.write_bytes(content)
    else:
        write_atomically(path, content)
