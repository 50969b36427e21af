"""A function's schema and the validation of its arguments, from its type hints and docstring."""

import functools
import inspect
import re
import typing
from collections.abc import Callable
from typing import Annotated, Any

from fleet.tools.context import ToolContext
from fleet.types.errors import ToolError
from fleet.types.messages import Json

_ARGUMENTS = re.compile(r"^(?:Args|Arguments|Parameters):[ \t]*\n((?:[ \t]+.*(?:\n+|$))+)", re.MULTILINE)
_ENTRY = re.compile(r"^(?::param (?:[^:\n]* )?)?(\w+)(?: \(.*?\))?:(.*(?:\n[ \t]+.*)*)", re.MULTILINE)
_SPHINX = re.compile(r"^:param .*(?:\n[ \t]+.*)*\n?", re.MULTILINE)


class Signature:
    """A function's description and JSON schema for a model, and the validator of the model's arguments."""

    def __init__(self, function: Callable[..., Any]) -> None:
        from pydantic import ConfigDict, Field, create_model

        self.description, notes = read_docstring(inspect.getdoc(function) or "")
        hints = typing.get_type_hints(function, include_extras=True)
        parameters = list(inspect.signature(function).parameters.values())
        self.takes_context = bool(parameters) and _is_context(parameters[0].name, hints)
        self._parameters = parameters[1:] if self.takes_context else parameters
        # Fields are numbered, since `json`, `schema` or `_x` are fine for an argument and not for a field.
        fields: dict[str, Any] = {}
        for number, parameter in enumerate(self._parameters):
            name = parameter.name
            if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
                raise TypeError(f'a model gives each argument by name, which "{parameter}" does not allow')
            field = Field(alias=name, description=notes[name]) if name in notes else Field(alias=name)
            default = ... if parameter.default is parameter.empty else parameter.default
            fields[f"argument{number}"] = (Annotated[hints.get(name, Any), field], default)
        self._model = create_model("arguments", __config__=ConfigDict(extra="forbid"), **fields)
        self.schema = _schema(self._model)
        self._nullable = {
            name
            for name, schema in self.schema["properties"].items()
            if {"type": "null"} in schema.get("anyOf", ())
        }

    def validate(self, arguments: Json) -> dict[str, Any]:
        """Convert the arguments to the function's types, or raise a `ToolError` that names every fault."""
        from pydantic import ValidationError

        names = [parameter.name for parameter in self._parameters]
        faults = [f'unknown argument "{name}"' for name in arguments if name not in names]
        # Models send null for an argument that they mean to leave out.
        given = {name: arguments[name] for name in names if name in arguments}
        given = {name: value for name, value in given.items() if value is not None or name in self._nullable}
        try:
            valid = self._model.model_validate(given)
        except ValidationError as invalid:
            faults += [f"{'.'.join(map(str, each['loc']))}: {each['msg']}" for each in invalid.errors()]
        if faults:
            raise ToolError(f"{'; '.join(faults[:10])}. It takes: {', '.join(names) or 'no arguments'}.")
        return dict(zip(names, vars(valid).values(), strict=True))


@functools.cache
def signature_of(function: Callable[..., Any]) -> Signature:
    return Signature(function)


def read_docstring(docstring: str) -> tuple[str, dict[str, str]]:
    """Return a docstring's description, and each argument's note from `Args:` or `:param name:`."""
    blocks = [inspect.cleandoc("\n" + block) for block in _ARGUMENTS.findall(docstring)]
    entries = _ENTRY.findall("\n".join(blocks + _SPHINX.findall(docstring)))
    description = _SPHINX.sub("", _ARGUMENTS.sub("", docstring)).strip()
    return description, {name: " ".join(note.split()) for name, note in entries}


def _is_context(name: str, hints: dict[str, Any]) -> bool:
    if name not in hints:
        return name == "ctx"
    kinds = typing.get_args(hints[name]) or (hints[name],)
    return any(inspect.isclass(kind) and ToolContext in kind.__mro__ for kind in kinds)


def _schema(model: Any) -> Json:
    from pydantic.json_schema import GenerateJsonSchema

    class Untitled(GenerateJsonSchema):
        """A schema generator that omits titles, which only repeat the names and cost tokens."""

        def field_title_should_be_set(self, schema: object) -> bool:
            return False

    schema: Json = model.model_json_schema(schema_generator=Untitled)
    del schema["title"]
    return schema
