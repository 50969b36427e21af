"""Lenient reading and compact writing of the JSON that models and their servers exchange."""

import json
import math
import re
from typing import Any

from pydantic_core import PydanticSerializationError, from_json, to_json

from fleet.types.errors import InvalidReply
from fleet.types.messages import Json

_OPENING = re.compile(r'\{\s*"')
_EMPTY = re.compile(r"(```\w*)?\s*\{\s*\}\s*(```)?")


def find_json(text: str) -> Json:
    """Return the one JSON object in a reply, which may be among fences and prose. Raises `InvalidReply`."""
    text = text.strip()
    if text.startswith("<think>"):
        text = text.partition("</think>")[2].strip()
    if _EMPTY.fullmatch(text):
        return {}
    opening = _OPENING.search(text)
    if opening is None:
        raise InvalidReply("The reply holds no JSON object. Reply with exactly one.")
    try:
        # Do not search past a broken object: a valid one inside it is a fragment, not the answer.
        found, end = _ANSWER.raw_decode(text, opening.start())
        answer: Json = _storable(found)
    except (ValueError, RecursionError) as error:
        raise InvalidReply(f"The reply's JSON is broken ({error}). Reply with one whole object.") from None
    if _OPENING.search(text, end):
        raise InvalidReply("The reply holds more than one JSON object. Reply with exactly one.")
    return answer


def decode(text: str) -> Any:
    """Parse JSON into a value that the journal can store. Raises `ValueError`."""
    try:
        return _storable(_LENIENT.decode(text))
    except RecursionError:
        raise ValueError("it is nested too deeply") from None


def encode(value: Any) -> str:
    """Return compact JSON. A lone surrogate, which UTF-8 cannot encode, becomes a question mark."""
    try:
        return to_json(value).decode()
    except PydanticSerializationError:
        return json.dumps(value, ensure_ascii=False, separators=(",", ":")).encode(errors="replace").decode()


def as_dict(value: Any) -> Json:
    """Return the value if it is a JSON object, and otherwise an empty one."""
    return value if isinstance(value, dict) else {}


def _storable(value: Any) -> Any:
    """Replace lone surrogates. Raises `ValueError` if the value is nested too deeply for pydantic."""
    return from_json(encode(value))


def _finite(text: str) -> float:
    if not math.isfinite(number := float(text)):
        raise ValueError(f"{text[:20]} is not a finite number")
    return number


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    if len(found := dict(pairs)) < len(pairs):
        raise ValueError("a key is given twice")
    return found


# `strict=False` accepts a raw line break inside a string, since its meaning is clear.
_LENIENT = json.JSONDecoder(strict=False, parse_constant=_finite, parse_float=_finite)
_ANSWER = json.JSONDecoder(
    strict=False, parse_constant=_finite, parse_float=_finite, object_pairs_hook=_without_repeats
)
