"""Parsing and validating a JSON Schema that a user wrote, inline or in a file."""

import functools
import json
import re
from collections.abc import Iterator
from typing import Any

from fleet.parsing.names import nearest, quote
from fleet.parsing.parsers import DATA, TRIMMED, Parser
from fleet.parsing.references import referenced_file
from fleet.parsing.yaml_nodes import YamlNode, read_yaml
from fleet.types.messages import Json

_SURROGATES = re.compile(r"(?<!\\)\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}", re.IGNORECASE)
# Keywords that the library reads along with another, and so does not list.
_PAIRED = {"$defs", "$id", "minContains", "maxContains", "exclusiveMinimum", "exclusiveMaximum"}


def _read(node: YamlNode) -> Json:
    if isinstance(node.value, str):
        source = referenced_file(TRIMMED.read(node), node)
        # JSON may have tabs and escaped surrogate pairs where YAML may not.
        text = source.read_text()
        if source.path.suffix.lower() == ".json":
            text = _SURROGATES.sub(lambda pair: json.loads(f'"{pair[0]}"'), text.replace("\t", " "))
        node = read_yaml(source, text)
    if not isinstance(node.value, dict):
        raise node.expected("a JSON Schema, which is a mapping")
    schema: Json = DATA.read(node)
    if not is_simple(schema) and (error := first_schema_error(json.dumps(schema))):
        path, message = error
        raise _descend(node, path).error(f"not a valid JSON Schema: {message}")
    return schema


JSON_SCHEMA = Parser(_read, {"type": ["object", "string"]})


def _descend(node: YamlNode, path: tuple[Any, ...]) -> YamlNode:
    for step in path:
        members: Any = node.value
        node = members[step]
    return node


def is_simple(schema: Any) -> bool:
    """Return whether the schema uses only the commonest keywords, all correctly.

    Such a schema is known to be valid without importing jsonschema, which is slow.
    """
    return isinstance(schema, dict) and all(_is_simple_entry(*entry) for entry in schema.items())


def _is_simple_entry(keyword: str, value: Any) -> bool:
    match keyword, value:
        case ("title" | "description", str()) | ("additionalProperties", bool()) | ("enum", list()):
            return True
        case "type", str():
            return value in ("object", "array", "string", "number", "integer", "boolean", "null")
        case "minItems" | "maxItems" | "minLength" | "maxLength", int():
            return value >= 0 and not isinstance(value, bool)
        case "minimum" | "maximum", int() | float():
            return not isinstance(value, bool)
        case "required", list():
            return len({name for name in value if isinstance(name, str)}) == len(value)
        case "properties", dict():
            return all(map(is_simple, value.values()))
    return keyword == "items" and is_simple(value)


@functools.lru_cache(maxsize=256)
def first_schema_error(text: str) -> tuple[tuple[Any, ...], str] | None:
    """Return the path and message of the first error in a schema.

    The result is cached, since many eval cases share one schema.
    """
    import regex
    from jsonschema import Draft202012Validator, FormatChecker, SchemaError, validators
    from referencing import Registry
    from referencing.exceptions import Unresolvable
    from referencing.jsonschema import DRAFT202012, specification_with

    schema = json.loads(text)
    if not isinstance(dialect := schema.get("$schema", ""), str):
        return ("$schema",), '"$schema" must be an address'
    validator: Any = validators.validator_for(schema, default=Draft202012Validator)
    formats = FormatChecker([])
    formats.checks("regex", regex.error)(lambda each: not isinstance(each, str) or bool(regex.compile(each)))
    try:
        validator.check_schema(schema, format_checker=formats)
    except SchemaError as error:
        cause = error.context[0] if error.context else error
        return tuple(error.absolute_path), cause.message
    draft = specification_with(dialect, default=DRAFT202012)
    resolver = Registry().resolver_with_root(draft.create_resource(schema))
    keywords = {*validator.VALIDATORS, "title", "description", "default", "definitions"} | _PAIRED
    for part, path in _subschemas(schema, (), draft):
        for key in part.keys() - keywords:
            if meant := nearest(key, keywords, cutoff=0.8):
                return (*path, key), f"unknown keyword {quote(key)}; did you mean {quote(meant)}?"
        try:
            resolver.lookup(part.get("$ref", "#"))
        except (Unresolvable, ValueError):
            return (*path, "$ref"), f"{quote(part['$ref'])} is not in this schema; put it under $defs"
    return None


def _subschemas(schema: Json, path: tuple[Any, ...], draft: Any) -> Iterator[tuple[Json, tuple[Any, ...]]]:
    """Yield the schema and every schema inside it, each with its path."""
    yield schema, path
    inner = {id(part) for part in draft.subresources_of(schema)}
    for key, value in schema.items():
        members: Any = [((), value)]
        if id(value) not in inner and isinstance(value, dict | list):
            steps = value if isinstance(value, dict) else range(len(value))
            members = [((step,), value[step]) for step in steps]
        for rest, member in members:
            if isinstance(member, dict) and id(member) in inner:
                yield from _subschemas(member, (*path, key, *rest), draft)
