"""Composable parsers for YAML values. Each both reads a value and gives its JSON Schema, for editors.

A container records what is wrong with one member and reads the others, so that a file's problems are all
found at once. What it returns is therefore complete only if no error was recorded.
"""

import contextlib
import math
import re
from collections.abc import Callable, Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, Generic, TypeVar

from fleet.parsing.names import fold, match, quote, unknown
from fleet.parsing.source import Invalid
from fleet.parsing.yaml_nodes import YamlNode, duplicate_key_message
from fleet.types.messages import Json

T = TypeVar("T")
U = TypeVar("U")

_INTEGER = re.compile(r"[-+]?[0-9]{1,100}")
_RADIX = re.compile(r"0x[0-9a-fA-F]{1,100}|0o[0-7]{1,100}")
_FLOAT = re.compile(r"[-+]?(\.[0-9]+|[0-9]+(\.[0-9]*)?)([eE][-+]?[0-9]+)?")
_GROUPED = re.compile(r"[0-9]+(_[0-9]+)+|[0-9]{1,3}(,[0-9]{3}){2,}")
_BOOLEANS = {"true": True, "yes": True, "on": True, "false": False, "no": False, "off": False}


@dataclass(frozen=True, slots=True)
class Parser(Generic[T]):
    """A parser of one YAML value, with its JSON Schema.

    `read` returns the value, or records a problem and raises `Invalid`.
    """

    read: Callable[[YamlNode], T]
    schema: Json

    def then(self, refine: Callable[[T, YamlNode], U]) -> "Parser[U]":
        """Return a parser that also checks or converts the value, with `refine`."""
        return Parser(lambda node: refine(self.read(node), node), self.schema)

    def about(self, description: str) -> "Parser[T]":
        """Return the parser with a description, which editors show."""
        return Parser(self.read, {"description": description, **self.schema})


def _verbatim(node: YamlNode) -> str:
    if not isinstance(node.value, str):
        raise node.expected('text (put it in quotes if it holds ": " or starts with a bracket)')
    if node.plain and not node.value:
        raise node.expected("text")
    return node.value


def _not_blank(text: str, node: YamlNode) -> str:
    if not text.strip():
        raise node.expected("text")
    return text


def _command_line(text: str, node: YamlNode) -> str:
    if "\xa0" in text:
        node.warn("a no-break space does not split a command's words; type the spaces again")
    return text


def as_boolean(text: str) -> bool | None:
    """Return the meaning of a word such as `yes` or `off`, or None for any other text."""
    return _BOOLEANS.get(fold(text))


def _boolean(node: YamlNode) -> bool:
    if not isinstance(node.value, str) or (flag := as_boolean(node.value)) is None:
        raise node.expected("true or false")
    return flag


def _data(node: YamlNode) -> Any:
    """Read any value, with scalars as in YAML 1.2: `no` and `1:30` are text."""
    value = node.value
    if isinstance(value, dict):
        return {key: _data(member) for key, member in value.items()}
    if isinstance(value, list):
        return [_data(member) for member in value]
    if not node.plain:
        return value
    if node.is_null:
        return None
    if value in ("true", "True", "TRUE", "false", "False", "FALSE"):
        return _boolean(node)
    number = _number(value)
    return value if number is None else number


def _number(text: str) -> float | None:
    if _INTEGER.fullmatch(text):
        return int(text)
    if _RADIX.fullmatch(text):
        return int(text, 0)
    return float(text) if _FLOAT.fullmatch(text) and math.isfinite(float(text)) else None


VERBATIM = Parser(_verbatim, {"type": ["string", "number", "boolean"]})
TEXT = VERBATIM.then(_not_blank)
TRIMMED = TEXT.then(lambda text, _: text.strip())
COMMAND_LINE = TRIMMED.then(_command_line)
BOOLEAN = Parser(_boolean, {"type": "boolean"})
DATA: Parser[Any] = Parser(_data, {})


def _quantity(what: str, allowed: Callable[[float], bool], schema: Json) -> Parser[float]:
    def read(node: YamlNode) -> float:
        text = node.value.strip() if isinstance(node.value, str) else ""
        value = _number(re.sub("[_,]", "", text) if _GROUPED.fullmatch(text) else text)
        if value is None or not allowed(value):
            raise node.expected(what)
        return value

    return Parser(read, schema)


POSITIVE = _quantity("a number above 0", lambda value: value > 0, {"type": "number", "exclusiveMinimum": 0})
NON_NEGATIVE = _quantity("a number, 0 or more", lambda value: value >= 0, {"type": "number", "minimum": 0})


def integer(least: int) -> Parser[int]:
    """Parse a whole number that is at least `least`."""
    return _quantity(
        f"a whole number, {least} or more",
        lambda value: value >= least and value == int(value),
        {"type": "integer", "minimum": least},
    ).then(lambda value, _: int(value))


def name_of(noun: str, known: Collection[str]) -> Parser[str]:
    """Parse one of `known`, in any letter case. The schema allows any text, since users add names."""

    def resolve(name: str, node: YamlNode) -> str:
        if (found := match(name, known)) is None:
            raise node.error(unknown(noun, name, known))
        return found

    return Parser(TEXT.then(resolve).read, {"type": "string", "examples": list(known)})


def choice(noun: str, options: Collection[str]) -> Parser[str]:
    """Parse one of a fixed set of options, in any letter case."""
    return Parser(name_of(noun, options).read, {"enum": list(options)})


def optional(parser: Parser[T]) -> Parser[T | None]:
    """Parse a value that may be null."""
    return Parser(
        lambda node: None if node.is_null else parser.read(node), {"anyOf": [parser.schema, {"type": "null"}]}
    )


def located(parser: Parser[T]) -> Parser[tuple[T, YamlNode]]:
    """Parse a value and keep its node, so that a later check can report an error at its line."""
    return parser.then(lambda value, node: (value, node))


def all_valid(parser: Parser[T]) -> Parser[T]:
    """Fail a container if any member was wrong, so that an invalid key is not also reported as missing."""

    def read(node: YamlNode) -> T:
        before, value = node.source.errors, parser.read(node)
        if node.source.errors != before:
            raise Invalid
        return value

    return Parser(read, parser.schema)


def short_or_long(short: Parser[T], long: Parser[T]) -> Parser[T]:
    """Parse a mapping with `long`, and anything else with `short`."""
    return Parser(
        lambda node: (long if isinstance(node.value, dict) else short).read(node),
        {"anyOf": [short.schema, long.schema]},
    )


def refused(message: str) -> Parser[None]:
    """Reject a key that is known but cannot be used here. It is left out of the schema."""

    def read(node: YamlNode) -> None:
        raise (node.key or node).error(message)

    return Parser(read, {"not": {}})


def members(node: YamlNode) -> list[YamlNode]:
    """Return the items of a list. A single value counts as a list of one."""
    if isinstance(node.value, list):
        return node.value
    return [] if node.plain and not node.value else [node]


def list_of(item: Parser[T], *, needs: str | None = None) -> Parser[tuple[T, ...]]:
    """Parse a list. With `needs`, which names an item for the error message, it may not be empty."""

    def read(node: YamlNode) -> tuple[T, ...]:
        if needs and not members(node):
            raise node.with_text("").expected(f"at least one {needs}")
        values = []
        for member in members(node):
            with contextlib.suppress(Invalid):
                values.append(item.read(member))
        return tuple(values)

    many = {"type": "array", "items": item.schema, "minItems": 1} if needs else _array(item.schema)
    return Parser(read, {"anyOf": [many, item.schema]})


def _array(item: Json) -> Json:
    return {"type": ["array", "null"], "items": item}


def split_names(node: YamlNode) -> YamlNode:
    """Return `a, b` as a list, since no name holds a comma. Null becomes an empty list."""
    if not isinstance(node.value, str) or not (node.is_null or "," in node.value):
        return node
    names = [] if node.is_null else [name for name in node.value.split(",") if name.strip()]
    return YamlNode([node.with_text(name) for name in names], node.source, node.line, key=node.key)


def names_of(item: Parser[T], *, needs: str | None = None) -> Parser[tuple[T, ...]]:
    """Parse a list of names, which may also be written as `a, b`."""
    names = list_of(item, needs=needs)
    return Parser(lambda node: names.read(split_names(node)), names.schema)


def entries(node: YamlNode) -> Iterator[tuple[str, YamlNode]]:
    """Yield the trimmed keys and the values of a mapping, or of a list of mappings. Null has none."""
    seen: dict[str, YamlNode] = {}
    for part in [] if node.is_null else members(node):
        if not isinstance(part.value, dict):
            raise part.expected('"key: value" pairs')
        for key, value in part.value.items():
            if (first := seen.setdefault(fold(key), value)) is value:
                yield key.strip(), value
            else:
                (value.key or value).error(duplicate_key_message(key, first))


def mapping_of(parser: Parser[T]) -> Parser[dict[str, T]]:
    """Parse a mapping whose keys the user chooses."""

    def read(node: YamlNode) -> dict[str, T]:
        values = {}
        for key, value in entries(node):
            with contextlib.suppress(Invalid):
                values[key] = parser.read(value)
        return values

    return Parser(read, {"type": ["object", "null"], "additionalProperties": parser.schema})


def record(
    fields: Mapping[str, Parser[Any]], *, required: Collection[str] = (), noun: str = "key"
) -> Parser[dict[str, Any]]:
    """Parse a mapping with known keys. The result holds only those that were given and are valid."""
    offered = {key: parser.schema for key, parser in fields.items() if "not" not in parser.schema}

    def read(node: YamlNode) -> dict[str, Any]:
        values, given = {}, set()
        for typed, value in entries(node):
            if (key := match(typed, fields)) is None:
                (value.key or value).error(unknown(noun, typed, offered))
                continue
            given.add(key)
            with contextlib.suppress(Invalid):
                values[key] = fields[key].read(value)
        for key in required:
            if key not in given:
                node.error(f"the key {quote(key)} is missing; add it")
        if any(key not in values for key in required):
            raise Invalid
        return values

    schema: Json = {"type": ["object", "null"], "properties": offered, "additionalProperties": False}
    return Parser(read, schema | {"type": "object", "required": list(required)} if required else schema)
