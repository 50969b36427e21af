"""Reading a JSON file that people may edit: parse it, validate it, and name the line where it is broken."""

import json
import re
from collections.abc import Callable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, ClassVar, NoReturn, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from pydantic_core import ErrorDetails

from fleet.types.errors import FleetError

# The keys and indexes that lead to a value.
Place = tuple[str | int, ...]

# What a value must be, by the type of pydantic's error.
_EXPECTED = {
    "string_type": "text",
    "int_type": "a whole number",
    "float_type": "a number",
    "bool_type": "true or false",
    "list_type": "a list",
    "dict_type": "an object",
    "model_type": "an object",
}
_LAST_COMMA = re.compile(r",\s*[]}]")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],]|[^\s{}\[\],:"]+')


class JsonObjectModel(BaseModel):
    """The model of an object in a JSON file. Values are never coerced, and unknown keys are ignored."""

    model_config = ConfigDict(strict=True, defer_build=True)


class JsonFileModel(JsonObjectModel):
    """The model of a whole JSON file.

    Errors show `EXAMPLE` as a valid file. `NOUNS` maps the key of a list to what errors call one of its
    entries.
    """

    VERSION: ClassVar[int]
    EXAMPLE: ClassVar[str]
    NOUNS: ClassVar[Mapping[str, str]]


Validated = TypeVar("Validated", bound=JsonFileModel)


class _Ambiguous(ValueError):
    """JSON that Python's parser accepts, but that could not be written back unchanged."""


@dataclass(frozen=True, slots=True)
class JsonFile:
    """The text of a JSON file. `make_error` builds an error from a line, a fault and optional advice."""

    text: str
    make_error: Callable[..., FleetError]

    @classmethod
    def decode(cls, content: bytes, make_error: Callable[..., FleetError]) -> "JsonFile":
        """Decode a file that is saved as UTF-8, UTF-16 or UTF-32."""
        encoding = json.detect_encoding(content)
        try:
            return cls(content.decode(encoding), make_error)
        except UnicodeDecodeError as error:
            before = error.object[: error.start].decode(encoding, "replace")
            raise make_error(_line(before), "this is not Unicode text", "Save it as UTF-8.") from None

    def parse(self) -> Any:
        """Return the parsed document. Repeated keys, NaN and Infinity are errors."""
        try:
            return json.loads(self.text, object_pairs_hook=_without_repeats, parse_constant=_no_constant)
        except json.JSONDecodeError as error:
            raise self.make_error(*_syntax_fault(self.text, error)) from None
        except _Ambiguous:
            offset, fault = next(_ambiguities(self.text))
            raise self.make_error(_line(self.text, offset), fault) from None
        except (RecursionError, ValueError):
            raise self.make_error(1, "a value is too long, or nested too deeply, to read") from None

    def validate(self, document: Any, model: type[Validated]) -> Validated:
        """Validate what `parse` returned. The version is checked first, as a newer file may differ freely."""
        version = document.get("version") if isinstance(document, dict) else None
        if isinstance(version, int | float) and version > model.VERSION:
            newer = f"version {version} was written by a newer Fleet"
            raise self.error_at(("version",), newer, "Upgrade Fleet to open it.")
        try:
            return model.model_validate(document)
        except ValidationError as invalid:
            raise self.error_at(*_explain(invalid.errors()[0], model)) from None

    def error_at(self, place: Place, *fault: str) -> FleetError:
        """Return an error that names the line of the value at `place`."""
        offset = next((token.start() for at, token in _values(self.text) if at == place), 0)
        return self.make_error(_line(self.text, offset), *fault)


def _explain(error: ErrorDetails, model: type[JsonFileModel]) -> tuple[Place, str]:
    """Return the place of one of pydantic's errors, and a plain message for it."""
    place, kind = error["loc"], error["type"]
    owner = place[:-1] if kind == "missing" else place
    if not owner:
        return owner, f"expected an object like {model.EXAMPLE}"
    if isinstance(owner[-1], int):
        subject = model.NOUNS.get(str(owner[-2]), f'each entry of "{owner[-2]}"')
    else:
        subject = f'"{owner[-1]}"'
    if kind == "missing":
        return owner, f'{subject} needs "{place[-1]}"'
    if kind == "value_error":
        return place, str(error["ctx"]["error"])
    if kind == "literal_error":
        choices = re.findall(r"\w+", error["ctx"]["expected"].replace(" or ", " "))
        return place, f"{subject} must be {'one of: ' if choices[1:] else ''}{', '.join(choices)}"
    if kind in _EXPECTED:
        return place, f"{subject} must be {_EXPECTED[kind]}"
    return place, f"{subject} is not valid ({error['msg']})"


def _syntax_fault(text: str, error: json.JSONDecodeError) -> tuple[int, str]:
    if text.startswith("<<<<<<< ", error.pos):
        return error.lineno, "not valid JSON (a merge conflict starts here)"
    # Python names the comma itself only from 3.13 on.
    comma = text.rfind(",", 0, error.pos + 1)
    if comma >= 0 and (last := _LAST_COMMA.match(text, comma)) and last.end() > error.pos:
        return _line(text, comma), "not valid JSON (a comma follows the last entry)"
    return error.lineno, f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise _Ambiguous
    return members


def _no_constant(word: str) -> NoReturn:
    raise _Ambiguous(word)


def _ambiguities(text: str) -> Iterator[tuple[int, str]]:
    seen: set[Place] = set()
    for place, token in _values(text):
        if place in seen:
            yield token.start(), f'the key "{place[-1]}" is repeated'
        if token[0] in ("NaN", "Infinity", "-Infinity"):
            yield token.start(), f"{token[0]} is not valid JSON"
        seen.add(place)


def _values(text: str) -> Iterator[tuple[Place, re.Match[str]]]:
    """Yield the place and first token of each value in valid JSON. The `json` module keeps no positions."""
    trail: list[Any] = []  # for each open list its index, and for each open object its key, or None before it
    for token in _TOKEN.finditer(text):
        word = token[0]
        if word in ("}", "]"):
            trail.pop()
        elif word == ",":
            trail[-1] = trail[-1] + 1 if isinstance(trail[-1], int) else None
        elif trail and trail[-1] is None:
            trail[-1] = json.loads(word)
        else:
            yield tuple(trail), token
            if word in ("{", "["):
                trail.append(0 if word == "[" else None)


def _line(text: str, offset: int | None = None) -> int:
    return text.count("\n", 0, offset) + 1
