"""The format of parked.json, which people may edit by hand."""

import functools
import json
from pathlib import Path
from typing import ClassVar, Literal

from fleet.store.json_file import JsonFile, JsonFileModel, JsonObjectModel
from fleet.types.errors import FleetError
from fleet.types.messages import Json

VERSION = 1


class ParkedListError(FleetError):
    """An error in reading the parked list. Such a list is never overwritten or treated as empty."""

    def __init__(self, path: Path, line: int, fault: str, advice: str = "Mend it, or move it aside.") -> None:
        super().__init__(f"{path}:{line}: {fault}. The file was left as it is. {advice}")


class _ParkedEntry(JsonObjectModel):
    """An item in the file. A person may leave out any field, or set it to null."""

    run_id: str | None = None
    parked_at: str | None = None
    goal: str | None = None
    workspace: str | None = None
    branch: str | None = None
    follows: str | None = None
    attachments: list[str] | None = None
    agent: str | None = None
    task: str | None = None
    reason: str | None = None
    detail: str | None = None
    attempts: int | None = None
    last_output: str | None = None
    verdict: Json | None = None
    part: str | None = None
    needs: list[str] | None = None
    inputs: Json | None = None
    actions: list[Json] | None = None
    patch: str | None = None
    times_parked: int | None = None
    earlier: list["_ParkedEntry"] | None = None


class _ParkedFile(JsonFileModel):
    VERSION = VERSION
    EXAMPLE = '{"version": 1, "items": []}'
    NOUNS: ClassVar = {"items": "an item"}

    version: Literal[1] = 1
    items: list[_ParkedEntry]


def load(path: Path) -> Json:
    """Return the whole file, with `version` and `items`. A missing or empty file is an empty list."""
    empty: Json = {"version": VERSION, "items": []}
    try:
        file = JsonFile.decode(path.read_bytes(), functools.partial(ParkedListError, path))
    except FileNotFoundError:
        return empty
    except OSError as error:
        raise ParkedListError(path, 1, f"cannot be read ({error.strerror})") from error
    document = file.parse() if file.text.strip() else {}
    # With other keys but no `items`, the list is probably there under a misspelt name.
    if document in ({}, {"version": VERSION}):
        return empty
    # The document itself is kept, so that what a person wrote is written back as it was.
    file.validate(document, _ParkedFile)
    return {**empty, **document}


def encode(document: Json) -> bytes:
    # A lone surrogate has no UTF-8 form, and its backslash form is JSON's own escape for it.
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")
