"""`.source.json` in an added agent's folder: where it came from, and its files as they were there."""

import hashlib
import json
import os
from pathlib import Path
from typing import ClassVar

from fleet.setup.sources import RECORD, Fetched, Source
from fleet.store.json_file import JsonFile, JsonFileModel
from fleet.types.errors import FleetError


class SourceRecord(JsonFileModel):
    """The file's content. A `source` that is a path starts at the home, and `files` holds hashes."""

    VERSION = 1
    EXAMPLE = '{"version": 1, "source": "../scout", "folder": "", "commit": null, "files": {}}'
    NOUNS: ClassVar = {}

    version: int
    source: str
    folder: str = ""
    commit: str | None = None
    files: dict[str, str]

    def source_from(self, home: Path) -> Source:
        return Source.parse(f"{self.source}#{self.folder}", home)


def content_hash(content: bytes) -> str:
    """Return a hash that is the same for a checkout with other line ends."""
    return hashlib.sha256(content if b"\0" in content else content.replace(b"\r\n", b"\n")).hexdigest()


def encode_record(source: Source, fetched: Fetched, home: Path) -> bytes:
    record = SourceRecord(
        version=SourceRecord.VERSION,
        source=source.public_location
        if source.is_git
        else os.path.join(".", os.path.relpath(source.location, home)),
        folder=source.folder,
        commit=fetched.commit,
        files={path: content_hash(content) for path, content in sorted(fetched.files.items())},
    )
    return f"{json.dumps(record.model_dump(), indent=2)}\n".encode()


def read_record(folder: Path) -> SourceRecord | None:
    """Return the record of an agent's folder, or None if it was not added from a source."""
    path = folder / RECORD

    def refusal(
        line: int, fault: str, advice: str = "Mend it, or remove the agent and add it again."
    ) -> FleetError:
        return FleetError(f"{path}:{line}: {fault}. {advice}")

    try:
        file = JsonFile.decode(path.read_bytes(), refusal)
    except (FileNotFoundError, NotADirectoryError):
        return None
    except OSError as error:
        raise refusal(1, f"cannot read this file ({error.strerror})") from None
    record = file.validate(file.parse(), SourceRecord)
    for name in record.files:
        if {"", ".", ".."} & set(name.split("/")) or "\0" in name:
            raise file.error_at(("files", name), "this path is not inside the agent's folder")
    return record
