"""An answer must say which note it comes from."""

from pathlib import PurePosixPath
from typing import Any


def names_a_note(output: str, context: Any) -> tuple[bool, str]:
    names = sorted({PurePosixPath(source.name).name for source in context.evidence.sources})
    if any(name in output for name in names):
        return True, "names a note that it was shown"
    return False, f"name the file of the note that you quote: {', '.join(names) or 'none was opened'}"
