"""Adding a name to `subagents` in an agent.yaml, and changing no other byte of the file."""

import json
import re
from typing import Any

import yaml

from fleet.parsing.names import fold
from fleet.parsing.parsers import DATA, VERBATIM, entries, names_of
from fleet.parsing.source import Invalid, SourceFile, encoding_of
from fleet.parsing.yaml_nodes import YamlNode, read_yaml
from fleet.types.errors import FleetError


def with_subagent(source: SourceFile, name: str) -> bytes:
    """Return the file's new content, in the encoding and with the line ends that it had."""
    content = source.read_bytes() if source.path.exists() else b""
    encoding = encoding_of(content)
    text = source.read_text() if content else ""
    names, others = _split_settings(read_yaml(source, text))
    if fold(name) in map(fold, names):
        return content
    try:
        edited = _insert(text, name, names)
        valid = _split_settings(read_yaml(source, edited)) == ([*names, name], others)
    except (Invalid, yaml.YAMLError):
        valid = False
    if not valid:
        raise FleetError(f'{source.label}: cannot edit "subagents" as it is written; make it a plain list.')
    original = content.decode(encoding)
    mark = "\ufeff" if original.startswith("\ufeff") else ""
    return (mark + edited.replace("\n", "\r\n" if "\r\n" in original else "\n")).encode(encoding)


def _split_settings(document: YamlNode) -> tuple[list[str], dict[str, Any]]:
    """Return the subagents and the other settings, to compare the file before and after the edit."""
    fields = {fold(key): value for key, value in entries(document)}
    names = names_of(VERBATIM).read(fields.pop("subagents")) if "subagents" in fields else ()
    return [name.strip() for name in names], {key: DATA.read(value) for key, value in fields.items()}


def _as_yaml(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) and yaml.safe_load(name) == name else json.dumps(name)


def _insert(text: str, name: str, names: list[str]) -> str:
    text += "\n" if text and not text.endswith("\n") else ""
    document = yaml.compose(text, yaml.BaseLoader)
    pairs = document.value if isinstance(document, yaml.MappingNode) else []
    listed = next((value for key, value in pairs if fold(key.value) == "subagents"), None)
    if listed is None:
        return f"{text}subagents: [{_as_yaml(name)}]\n"
    if not isinstance(listed, yaml.SequenceNode) or not listed.value:
        before, after = text[: listed.start_mark.index], text[listed.end_mark.index :]
        space = " " if before.endswith(":") else ""
        return f"{before}{space}[{', '.join(map(_as_yaml, [*names, name]))}]{after}"
    start, end = listed.value[-1].start_mark, listed.value[-1].end_mark.index
    if listed.flow_style:
        return f"{text[:end]}, {_as_yaml(name)}{text[end:]}"
    dash, line_end = text[start.index - start.column : start.index], text.find("\n", end) + 1
    return f"{text[:line_end]}{dash}{_as_yaml(name)}\n{text[line_end:]}"
