"""Reading a subagent file: its settings and its prompt."""

import re
from dataclasses import dataclass

from fleet.parsing.front_matter import FRONT_MATTER, read_front_matter
from fleet.parsing.names import fold
from fleet.parsing.parsers import entries
from fleet.parsing.source import Invalid, SourceFile
from fleet.parsing.yaml_nodes import YamlNode, duplicate_key_message


@dataclass(frozen=True, slots=True)
class Subagent:
    """A Claude Code subagent file.

    The keys of `settings` are in lower case with no `-` or `_`, as in `disallowedtools`.
    """

    source: SourceFile
    settings: dict[str, YamlNode]
    prompt: str


def read_subagent(source: SourceFile) -> Subagent | None:
    """Read a subagent file. Return None for other Markdown, such as a README."""
    text = source.read_text()
    if (front := FRONT_MATTER.match(text)) is None:
        if re.match(r"\s*---\s+[\w-]+:", text):
            raise source.error(1, 'the front matter never ends; close it with a "---" line')
        return None
    settings: dict[str, YamlNode] = {}
    for key, value in entries(read_front_matter(source, front[0])):
        if (first := settings.setdefault(re.sub(r"[-_ ]", "", fold(key)), value)) is not value:
            value.error(duplicate_key_message(key, first))
    if source.errors:
        raise Invalid
    if settings.keys().isdisjoint({"name", "description", "tools"}):
        return None
    return Subagent(source, settings, text[front.end() :].partition("\n")[2].lstrip("\n"))
