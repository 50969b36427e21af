"""Choosing the code to sweep."""

import re

from fleet import ToolContext, ToolError, tool

MOST_FILES = 200
PIECE_CHARACTERS = 8000

_TEST = re.compile(r"(^|/)(tests?/|test_|conftest\.py|setup\.py)|_test\.py$")
_DEFINITION_START = re.compile(r"(?<=\n\n)(?=\S)")


@tool(effect="read")
def read_python(ctx: ToolContext, task: str) -> list[dict[str, str]]:
    """Read the Python files that a task names, or else all but the tests. A long file comes in pieces.

    Args:
        task: It may name files, as in `billing.py`, and folders, as in `src/`.
    """
    named = [path.removeprefix("./") for path in re.findall(r"[\w./-]+(?:\.py\b|/(?![\w.-]))", task)]
    files = [
        file
        for file in ctx.files("**/*.py")
        if not _TEST.search(file) and (not named or any(f"/{path}" in f"/{file}" for path in named))
    ]
    if len(files) > MOST_FILES:
        raise ToolError(
            f"{len(files):,} files are over the limit of {MOST_FILES}. Name a folder, as in src/."
        )
    pieces: list[dict[str, str]] = []
    for file in files:
        code = ctx.path(file).read_text("utf-8-sig", "replace")
        for text in _DEFINITION_START.split(code) if "def " in code else ():
            if pieces and pieces[-1]["file"] == file and len(pieces[-1]["code"] + text) <= PIECE_CHARACTERS:
                pieces[-1]["code"] += text
            else:
                pieces.append({"file": file, "code": text})
    return pieces
