"""Writing a case as YAML that people can read, and that Fleet reads back unchanged."""

from pathlib import Path

import yaml

from fleet.parsing.parsers import DATA
from fleet.parsing.source import MAX_BYTES, Invalid, SourceFile
from fleet.parsing.yaml_nodes import read_yaml
from fleet.types.errors import FleetError
from fleet.types.messages import Json


def case_file_text(case: Json) -> str:
    """Return a case file's YAML. Its text is in readable blocks if that round-trips, and else is escaped."""
    case_file = [case]
    text = yaml.dump(case_file, Dumper=_BlockDumper, sort_keys=False, allow_unicode=True, width=110)
    if not _reads_back(text, case_file):
        text = yaml.safe_dump(case_file, sort_keys=False, default_style='"', width=110)
    if len(text.encode()) > MAX_BYTES:
        raise FleetError(f"The task and its inputs pass a case file's limit of {MAX_BYTES:,} bytes.")
    return text


class _BlockDumper(yaml.SafeDumper):
    def represent_scalar(self, tag: str, value: str, style: str | None = None) -> yaml.ScalarNode:
        return super().represent_scalar(tag, value, "|" if "\n" in value else style)


def _reads_back(text: str, value: object) -> bool:
    source = SourceFile(Path(), Path(), Path(), [])
    try:
        return bool(DATA.read(read_yaml(source, text)) == value) and not source.problems
    except Invalid:
        return False
