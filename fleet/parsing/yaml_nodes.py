"""Reading YAML into a tree of nodes that know their line and keep each scalar as it was typed."""

import re
from dataclasses import dataclass
from typing import Any

import yaml

from fleet.parsing.names import quote
from fleet.parsing.source import Invalid, SourceFile

MAX_DEPTH = 50
MAX_VALUES = 500_000
MAX_CHARACTERS = 20_000_000

_TOO_DEEP = f"nested deeper than the limit of {MAX_DEPTH} levels; flatten it"
_YamlLoader = getattr(yaml, "CBaseLoader", yaml.BaseLoader)
_NULLS = frozenset({"", "~", "null", "Null", "NULL"})
_STANDARD_TAG = re.compile(r"tag:yaml\.org,2002:(str|int|float|bool|null|seq|map)")
# A line's indent, dash and key. Text pasted from a web page has no-break spaces there.
_LINE_START = re.compile(r"^[ \xa0]*(-[ \xa0]+)?([\w-]+:[ \xa0]+)?", re.MULTILINE)
_COMMENTED_NUMBER = re.compile(r" +#\d")


@dataclass(slots=True)
class YamlNode:
    """A YAML scalar, list or mapping, with its file and line.

    `plain` marks a scalar with no quotes. `key` is the node of the key that this is the value of.
    """

    value: "str | list[YamlNode] | dict[str, YamlNode]"
    source: SourceFile
    line: int
    plain: bool = False
    key: "YamlNode | None" = None

    @property
    def is_null(self) -> bool:
        return self.plain and self.value in _NULLS

    def error(self, message: str) -> Invalid:
        return self.source.error(self.line, message)

    def warn(self, message: str) -> None:
        self.source.warn(self.line, message)

    def expected(self, what: str) -> Invalid:
        """Record an error that says what kind of value was expected here."""
        subject = f"{quote(str(self.key.value))} must be" if self.key else "expected"
        if isinstance(self.value, str):
            found = f"not {quote(self.value)}" if self.value.strip() else "but it is empty"
        else:
            found = "not a list" if isinstance(self.value, list) else "not a mapping"
        return self.error(f"{subject} {what}, {found}")

    def with_text(self, text: str) -> "YamlNode":
        return YamlNode(text, self.source, self.line, self.plain, self.key)


def read_yaml(source: SourceFile, text: str | None = None) -> YamlNode:
    """Parse the file, or `text` if only the start of the file is YAML. An empty file gives a null node."""
    text = source.read_text() if text is None else text
    if "\xa0" in text:
        text = _LINE_START.sub(lambda found: found[0].replace("\xa0", " "), text)
    try:
        return _Composer(source, text).document()
    except yaml.MarkedYAMLError as error:
        raise source.error(*_explain(error, text)) from error
    except yaml.reader.ReaderError as error:
        line = text.count("\n", 0, max(0, text.find(chr(error.character)))) + 1
        raise source.error(line, f"remove the control character U+{error.character:04X}") from error


def _explain(error: yaml.MarkedYAMLError, text: str) -> tuple[int, str]:
    """Return the line to fix, and a message that says how.

    The line is never quoted, since it may hold an API key.
    """
    context, lines = error.context or "", text.rstrip().split("\n")
    unclosed = any(word in context for word in ("quoted scalar", "flow", "simple key"))
    mark = error.context_mark if unclosed and "escape" not in str(error.problem) else error.problem_mark
    number = min(mark.line + 1 if mark else 1, len(lines))
    if "nesting depth" in str(error.problem):
        return number, _TOO_DEEP
    if conflict := re.search("^<<<<<<< ", text, re.MULTILINE):
        return text.count("\n", 0, conflict.start()) + 1, "a merge conflict starts here; resolve it"
    if re.match(r" *\t", lines[number - 1]):
        advice = "indent with spaces, not tabs"
    elif lines[number - 1].startswith("```"):
        advice = "remove the Markdown fence"
    elif any(line.lstrip().startswith("//") for line in lines[:number]):
        advice = 'remove the "//" comment'
    elif "quoted scalar" in context:
        advice = "close the quote, and use 'single quotes' around text with a backslash"
    elif "flow" in context:
        advice = "close the bracket, and put quotes around text that holds [ ] { } or a comma"
    elif "simple key" in context:
        advice = 'write "key: value", with a space after the colon'
    else:
        advice = 'check the indentation, and put quotes around text that holds ": " or starts with a symbol'
    return number, f"not valid YAML ({error.problem}); {advice}"


class _Composer:
    """Builds nodes from the parser's events, so that limits apply before the work is done.

    PyYAML's own composer recurses in C with no bound, and lets a repeated key replace the first.
    """

    def __init__(self, source: SourceFile, text: str) -> None:
        self.source = source
        self.text = text
        self.next_event: Any = _YamlLoader(text).get_event
        self.anchors: dict[str, tuple[YamlNode, int, int, int]] = {}
        # The size of the document with its aliases written out.
        self.values = self.characters = self.deepest = 0

    def document(self) -> YamlNode:
        found = YamlNode("", self.source, 1, plain=True)
        while (event := self.next_event()) is not None:
            if isinstance(event, yaml.NodeEvent) and not (node := self.node(event, 0)).is_null:
                if not found.is_null:
                    raise node.error('a second YAML document starts here; remove the "---" above it')
                found = node
        return found

    def node(self, event: Any, depth: int) -> YamlNode:
        kind, line = type(event), event.start_mark.line + 1
        if kind is yaml.AliasEvent:
            return self.alias(event.anchor, line, depth)
        if event.tag and not _STANDARD_TAG.fullmatch(event.tag):
            raise self.source.error(line, f"put quotes around {quote(event.tag)}; YAML reads it as a tag")
        if event.anchor:
            return self.anchored(event, depth)
        if kind is yaml.ScalarEvent:
            self.count(line, 1, len(event.value), depth)
            return self.scalar(event, line)
        self.count(line, 1, 0, depth)
        if kind is yaml.MappingStartEvent:
            return YamlNode(self.mapping(depth + 1), self.source, line)
        items = []
        while type(event := self.next_event()) is not yaml.SequenceEndEvent:
            items.append(self.node(event, depth + 1))
        return YamlNode(items, self.source, line)

    def scalar(self, event: Any, line: int) -> YamlNode:
        plain = not event.style and event.tag != "tag:yaml.org,2002:str"
        node = YamlNode(event.value, self.source, line, plain)
        if plain and _COMMENTED_NUMBER.match(self.text, event.end_mark.index):
            node.warn('YAML drops the rest of this line from "#" on; put quotes around the text to keep it')
        if plain and event.end_mark.line >= line and "\n- " in self.unindented(event):
            node.warn('a "- " below is joined to this text; line it up with the item above, or add quotes')
        if plain and event.value[:1] in ("“", "‘") and event.value[-1] in "”’":
            node.warn('these curly quotes are part of the text; use straight ones (") to quote it')
        return node

    def unindented(self, event: Any) -> str:
        return re.sub(r"\n +", "\n", self.text[event.start_mark.index : event.end_mark.index])

    def mapping(self, depth: int) -> dict[str, YamlNode]:
        own: dict[str, YamlNode] = {}
        merged: dict[str, YamlNode] = {}
        while type(event := self.next_event()) is not yaml.MappingEndEvent:
            key = self.node(event, depth)
            if not isinstance(key.value, str):
                raise key.error('a key must be text; put quotes around text that starts with "{" or "["')
            value = self.node(self.next_event(), depth)
            value.key = key
            if key.value == "<<" and key.plain:
                merged = _merged(value) | merged
            elif first := own.get(key.value):
                key.error(duplicate_key_message(key.value, first))
            else:
                own[key.value] = value
        return merged | own if merged else own

    def anchored(self, event: Any, depth: int) -> YamlNode:
        name, event.anchor = event.anchor, None
        values, characters, deepest = self.values, self.characters, self.deepest
        self.deepest = depth
        node = self.node(event, depth)
        self.anchors[name] = node, self.values - values, self.characters - characters, self.deepest - depth
        self.deepest = max(deepest, self.deepest)
        return node

    def alias(self, name: str, line: int, depth: int) -> YamlNode:
        if name not in self.anchors:
            raise self.source.error(
                line, f'no "&{name}" ends above; put quotes around text that starts with "*"'
            )
        node, values, characters, height = self.anchors[name]
        self.count(line, values, characters, depth + height)
        return YamlNode(node.value, self.source, line, node.plain)

    def count(self, line: int, values: int, characters: int, depth: int) -> None:
        """Add to the document's size, and raise if it passes a limit."""
        self.values += values
        self.characters += characters
        if depth > self.deepest:
            self.deepest = depth
        if depth > MAX_DEPTH:
            raise self.source.error(line, _TOO_DEEP)
        if self.values > MAX_VALUES or self.characters > MAX_CHARACTERS:
            raise self.source.error(
                line,
                f"with its aliases written out, the file passes the limit of {MAX_VALUES:,} values "
                f"or {MAX_CHARACTERS:,} characters; split it",
            )


def duplicate_key_message(name: str, first: YamlNode) -> str:
    return f"{quote(name)} is given twice (first on line {(first.key or first).line}); keep one"


def _merged(node: YamlNode) -> dict[str, YamlNode]:
    """Return the entries that `<<: *defaults` brings in. Of several mappings, the first wins."""
    merged: dict[str, YamlNode] = {}
    for part in node.value if isinstance(node.value, list) else [node]:
        if not isinstance(part.value, dict):
            raise part.expected("a mapping")
        merged = part.value | merged
    return merged
