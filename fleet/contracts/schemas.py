"""JSON Schemas: building one that providers' strict modes take, and holding a value to one."""

from typing import Any


def strict_object(**properties: dict[str, Any]) -> dict[str, Any]:
    return {
        "type": "object",
        "properties": properties,
        "required": list(properties),
        "additionalProperties": False,
    }


def violations(schema: dict[str, Any], value: Any) -> list[str]:
    from jsonschema.validators import validator_for
    from referencing import Registry

    # With a registry of its own, the validator has no way to fetch a remote $ref.
    validator = validator_for(schema)(schema, registry=Registry())
    return [f"{error.json_path}: {error.message}" for error in validator.iter_errors(value)]
