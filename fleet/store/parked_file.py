"""Reading parked.json as people save it, and naming the line where it is broken."""

import functools
import json
import re
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any, NoReturn

from fleet.contracts.errors import FleetError
from fleet.contracts.messages import Json

VERSION = 1

# The keys and indexes that lead to a value.
Place = tuple[str | int, ...]

_KINDS = {str: "text", int: "a whole number", list: "a list", dict: "an object"}
_TEXTS = "run_id parked_at goal agent task reason detail last_output part patch"
_FIELDS: dict[str, type] = {
    **dict.fromkeys(_TEXTS.split(), str),
    "attempts": int,
    "times_parked": int,
    "verdict": dict,
    "inputs": dict,
    "needs": list,
    "actions": list,
    "earlier": list,
}
_MEMBERS: dict[str, type] = {"needs": str, "actions": dict, "earlier": dict}
_LAST_COMMA = re.compile(r",\s*[]}]")
_TOKEN = re.compile(r'"(?:[^"\\]++|\\.)*+"|[{}\[\],]|[^\s{}\[\],:"]+')


class BrokenList(FleetError):
    """The parked list cannot be read. It is never overwritten or taken for empty."""

    def __init__(self, path: Path, line: int, fault: str, advice: str = "Mend it, or move it aside.") -> None:
        super().__init__(f"{path}:{line}: {fault}. The file was left as it is. {advice}")


class _Ambiguous(ValueError):
    """Text that Python's parser would take, but that could not be written back as it stands."""


def load(path: Path) -> Json:
    """The whole file, with `version` and `items` in it. A missing or empty file is an empty list."""
    text = _read(path)
    document = parse_json(text, functools.partial(BrokenList, path)) if text.strip() else {}

    def refuse(place: Place, *fault: str) -> NoReturn:
        offset = next(token.start() for at, token in json_values(text) if at == place)
        raise BrokenList(path, _line(text, offset), *fault)

    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int | float) and version > VERSION:
        refuse(("version",), f"version {version} was written by a newer Fleet", "Upgrade Fleet to open it.")
    for place, fault in _faults(document):
        refuse(place, fault)
    return {"version": VERSION, "items": [], **document}


def encode(document: Json) -> bytes:
    # A lone surrogate has no UTF-8 form, and its backslash form is JSON's own escape for it.
    return (json.dumps(document, indent=2, ensure_ascii=False) + "\n").encode(errors="backslashreplace")


def _read(path: Path) -> str:
    try:
        content = path.read_bytes()
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise BrokenList(path, 1, f"cannot be read ({error.strerror})") from error
    encoding = json.detect_encoding(content)
    try:
        return content.decode(encoding)
    except UnicodeDecodeError as error:
        before = error.object[: error.start].decode(encoding, "replace")
        raise BrokenList(path, _line(before), "this is not Unicode text", "Save it as UTF-8.") from None


def parse_json(text: str, refusal: Callable[[int, str], FleetError]) -> Any:
    """`refusal` makes the error from a line and a fault."""
    try:
        return json.loads(text, object_pairs_hook=_without_repeats, parse_constant=_no_constant)
    except json.JSONDecodeError as error:
        raise refusal(*_syntax_fault(text, error)) from None
    except _Ambiguous:
        offset, fault = next(_ambiguities(text))
        raise refusal(_line(text, offset), fault) from None
    except (RecursionError, ValueError):
        raise refusal(1, "a value is too long, or nested too deeply, to read") from None


def _syntax_fault(text: str, error: json.JSONDecodeError) -> tuple[int, str]:
    if text.startswith("<<<<<<< ", error.pos):
        return error.lineno, "not valid JSON (a merge conflict starts here)"
    # Python names the comma itself only from 3.13 on.
    comma = text.rfind(",", 0, error.pos + 1)
    if comma >= 0 and (last := _LAST_COMMA.match(text, comma)) and last.end() > error.pos:
        return _line(text, comma), "not valid JSON (a comma follows the last entry)"
    return error.lineno, f"not valid JSON ({error.msg.removesuffix(' at')} at column {error.colno})"


def _without_repeats(pairs: list[tuple[str, Any]]) -> Json:
    members = dict(pairs)
    if len(members) < len(pairs):
        raise _Ambiguous
    return members


def _no_constant(word: str) -> NoReturn:
    raise _Ambiguous(word)


def _ambiguities(text: str) -> Iterator[tuple[int, str]]:
    seen: set[Place] = set()
    for place, token in json_values(text):
        if place in seen:
            yield token.start(), f'the key "{place[-1]}" is repeated'
        if token[0] in ("NaN", "Infinity", "-Infinity"):
            yield token.start(), f"{token[0]} is not valid JSON"
        seen.add(place)


def _faults(document: Any) -> Iterator[tuple[Place, str]]:
    # With other keys but no `items`, the list is probably there under a misspelt name.
    if not isinstance(document, dict) or ("items" not in document and set(document) - {"version"}):
        yield (), 'expected an object like {"version": 1, "items": []}'
    elif document.get("version", VERSION) != VERSION:
        yield ("version",), f'"version" must be {VERSION}'
    elif not isinstance(document.get("items", []), list):
        yield ("items",), '"items" must be a list'
    else:
        for index, item in enumerate(document.get("items", [])):
            yield from _item_faults(item, ("items", index))


def _item_faults(item: Any, place: Place) -> Iterator[tuple[Place, str]]:
    if not isinstance(item, dict):
        yield place, 'an item must be an object like {"task": "..."}'
        return
    for name, kind in _FIELDS.items():
        if item.get(name) is not None and type(item[name]) is not kind:
            yield (*place, name), f'"{name}" must be {_KINDS[kind]}'
    for name, kind in _MEMBERS.items():
        for index, member in enumerate(item.get(name) or []):
            if type(member) is not kind:
                yield (*place, name, index), f'each entry of "{name}" must be {_KINDS[kind]}'
            elif name == "earlier":
                yield from _item_faults(member, (*place, name, index))


def json_values(text: str) -> Iterator[tuple[Place, re.Match[str]]]:
    """The place and first token of each value in valid JSON. The standard parser keeps no positions."""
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
