"""Reading a subagent file: its settings, as loosely as people write them, and its prompt."""

import json
import re
from dataclasses import dataclass, replace

from fleet.folders.document import Node, read_yaml, repeated
from fleet.folders.names import fold
from fleet.folders.shapes import entries
from fleet.folders.skills import FRONT_MATTER
from fleet.folders.source import Invalid, Source

# A key and all up to the next. Descriptions often quote a dialogue, whose lines only look like keys.
_SETTING = re.compile(
    r"^([\w-]+):[ \xa0]+(\S.*(?:\n(?!#|(?!(?:user|assistant|context):)[\w-]+ *:).+|\n(?=\n))*)",
    re.MULTILINE | re.IGNORECASE,
)


@dataclass(frozen=True, slots=True)
class Subagent:
    """The keys of `settings` are folded, with no `-` or `_`: `disallowedtools`."""

    source: Source
    settings: dict[str, Node]
    prompt: str


def read_subagent(source: Source) -> Subagent | None:
    """None for other Markdown, such as a README."""
    text = source.read_text()
    if (front := FRONT_MATTER.match(text)) is None:
        if re.match(r"\s*---\s+[\w-]+:", text):
            raise source.error(1, 'the front matter never ends; close it with a "---" line')
        return None
    settings: dict[str, Node] = {}
    for key, value in entries(_read_loosely(source, front[0])):
        if (first := settings.setdefault(re.sub(r"[-_ ]", "", fold(key)), value)) is not value:
            value.error(repeated(key, first))
    if source.errors:
        raise Invalid
    if settings.keys().isdisjoint({"name", "description", "tools"}):
        return None
    return Subagent(source, settings, text[front.end() :].partition("\n")[2].lstrip("\n"))


def _read_loosely(source: Source, text: str) -> Node:
    def mended(setting: re.Match[str]) -> str:
        key, value = setting.groups()
        # A list of tools that is read as text could lose a denial, so broken brackets stay an error.
        if _is_yaml(source, setting[0]) or value[0] in "\"'[{|>":
            return setting[0]
        return f"{key}: {json.dumps(value.strip(), ensure_ascii=False)}" + "\n" * value.count("\n")

    return read_yaml(source, text if _is_yaml(source, text) else _SETTING.sub(mended, text))


def _is_yaml(source: Source, text: str) -> bool:
    trial = replace(source, problems=[])
    try:
        read_yaml(trial, text)
    except Invalid:
        return False
    return not trial.errors
