"""Building JSON Schemas for structured replies, and validating values against a schema."""

import functools
from collections.abc import Iterator
from typing import Any


def strict_object(**properties: dict[str, Any]) -> dict[str, Any]:
    """Return an object schema that providers' strict modes accept: all properties required, and no others."""
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def violations(schema: dict[str, Any], value: Any) -> list[str]:
    """Return a message for each way that `value` breaks the schema. A bad pattern raises `regex.error`."""
    from jsonschema.validators import validator_for
    from referencing import Registry

    # A $ref back to a root that names its dialect would switch to the library's own validator.
    root = {keyword: each for keyword, each in schema.items() if keyword != "$schema"}
    # With a registry of its own, the validator has no way to fetch a remote $ref.
    validator = _with_ecma_patterns(validator_for(schema))(root, registry=Registry())
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]


@functools.cache
def _with_ecma_patterns(dialect: Any) -> Any:
    """Extend a validator to match patterns with `regex`.

    JSON Schema uses ECMA-262 patterns, and `re` lacks their Unicode classes and their syntax for named
    groups.
    """
    import regex
    from jsonschema import ValidationError, validators

    def pattern(validator: Any, wanted: str, value: Any, schema: Any) -> Iterator[Any]:
        if isinstance(value, str) and not regex.search(wanted, value):
            yield ValidationError(f"{value!r} does not match {wanted!r}")

    def matching(wanted: str, value: Any) -> list[str]:
        return [name for name in value if regex.search(wanted, name)] if isinstance(value, dict) else []

    def pattern_properties(validator: Any, patterns: Any, value: Any, schema: Any) -> Iterator[Any]:
        for wanted, subschema in patterns.items():
            for name in matching(wanted, value):
                yield from validator.descend(value[name], subschema, path=name, schema_path=wanted)

    def additional_properties(validator: Any, allowed: Any, value: Any, schema: Any) -> Iterator[Any]:
        matched = [name for wanted in schema.get("patternProperties", ()) for name in matching(wanted, value)]
        named = {"properties": [*schema.get("properties", ()), *matched]}
        yield from dialect.VALIDATORS["additionalProperties"](validator, allowed, value, named)

    keywords = {
        "pattern": pattern,
        "patternProperties": pattern_properties,
        "additionalProperties": additional_properties,
    }
    return validators.extend(dialect, keywords)  # type: ignore[no-untyped-call]
