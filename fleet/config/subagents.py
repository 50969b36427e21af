"""Editing `subagents` in an agent.yaml, and changing no other byte of the file."""

import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import yaml

from fleet.parsing.layout import names_in
from fleet.parsing.names import fold, match
from fleet.parsing.parsers import DATA, VERBATIM, entries, names_of
from fleet.parsing.source import Invalid, SourceFile, encoding_of
from fleet.parsing.yaml_nodes import YamlNode, read_yaml
from fleet.types.errors import FleetError, LoadError


def with_subagent(source: SourceFile, name: str) -> bytes:
    """Return the file's new content, in the encoding and with the line ends that it had."""
    return edit_subagents(source, _content(source), add=[name])


def edited_parent(
    home: Path, folder: Path, *, add: Sequence[str] = (), remove: Sequence[str] = ()
) -> dict[Path, bytes]:
    """Return the path and new content of the folder's agent.yaml, or nothing if it needs no change."""
    source = SourceFile(names_in(folder).get("agent.yaml", folder / "agent.yaml"), home, folder, [])
    try:
        content = _content(source)
        edited = edit_subagents(source, content, add=add, remove=remove)
    except Invalid:
        raise LoadError(source.errors) from None
    return {} if edited == content else {source.path: edited}


def edit_subagents(
    source: SourceFile, content: bytes, *, add: Sequence[str] = (), remove: Sequence[str] = ()
) -> bytes:
    """Return `content`, which is what `source` holds, with these names added and removed."""
    text = source.read_text() if content else ""
    before, others = _split_settings(read_yaml(source, text))
    names = list(before)
    try:
        for name in add:
            if not match(name, names):
                text = _insert(text, name, names)
                names.append(name)
        for name in remove:
            while listed := match(name, names):
                text = _delete(text, listed, names)
                names.remove(listed)
        valid = _split_settings(read_yaml(source, text)) == (names, others)
    except (Invalid, yaml.YAMLError):
        valid = False
    if not valid:
        raise FleetError(f'{source.label}: cannot edit "subagents" as it is written; make it a plain list.')
    if names == before:
        return content
    encoding = encoding_of(content)
    original = content.decode(encoding)
    mark = "\ufeff" if original.startswith("\ufeff") else ""
    return (mark + text.replace("\n", "\r\n" if "\r\n" in original else "\n")).encode(encoding)


def _content(source: SourceFile) -> bytes:
    return source.read_bytes() if source.path.exists() else b""


def _split_settings(document: YamlNode) -> tuple[list[str], dict[str, Any]]:
    """Return the subagents and the other settings, to compare the file before and after the edit."""
    fields = {fold(key): value for key, value in entries(document)}
    names = names_of(VERBATIM).read(fields.pop("subagents")) if "subagents" in fields else ()
    return [name.strip() for name in names], {key: DATA.read(value) for key, value in fields.items()}


def _as_yaml(name: str) -> str:
    return name if re.fullmatch(r"[\w-]+", name) and yaml.safe_load(name) == name else json.dumps(name)


def _listed(text: str) -> yaml.Node | None:
    """Return the value of `subagents`, with its position in the text."""
    document = yaml.compose(text, yaml.BaseLoader)
    pairs = document.value if isinstance(document, yaml.MappingNode) else []
    return next((value for key, value in pairs if fold(key.value) == "subagents"), None)


def _delete(text: str, name: str, names: list[str]) -> str:
    if (listed := _listed(text)) is None:
        return text
    position = names.index(name)
    if not isinstance(listed, yaml.SequenceNode) or len(listed.value) != len(names):
        rest = ", ".join(map(_as_yaml, names[:position] + names[position + 1 :]))
        return f"{text[: listed.start_mark.index]}[{rest}]{text[listed.end_mark.index :]}"
    items = listed.value
    start, end = items[position].start_mark.index, items[position].end_mark.index
    if listed.flow_style:
        if position:
            return text[: items[position - 1].end_mark.index] + text[end:]
        return text[:start] + text[items[1].start_mark.index if items[1:] else listed.end_mark.index - 1 :]
    line_start, line_end = text.rfind("\n", 0, start) + 1, text.find("\n", end) + 1 or len(text)
    return text[:line_start] + text[line_end:]


def _insert(text: str, name: str, names: list[str]) -> str:
    text += "\n" if text and not text.endswith("\n") else ""
    listed = _listed(text)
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
