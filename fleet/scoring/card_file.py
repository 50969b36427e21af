"""Reading a scorecard as people save it, and naming the line where it is broken."""

import json
from collections.abc import Iterator, Mapping
from dataclasses import replace
from typing import Any, get_args

from fleet.contracts.errors import FleetError
from fleet.contracts.messages import Json, Usage
from fleet.folders.names import fold
from fleet.scoring.card import VERSION, CaseResult, CaseVerdict, Mode, Row, Scorecard
from fleet.store.parked_file import Place, json_values, parse_json

MAX_BYTES = 200_000_000
MAX_TRIALS = 1000

Fault = tuple[Place, str]
Kinds = Mapping[str, type]

_WORDS = {
    str: "text",
    int: "a whole number",
    float: "a number",
    bool: "true or false",
    list: "a list",
    dict: "an object",
}
_CARD: Kinds = {"version": int, "generated_at": str, "rows": list}
_ROW: Kinds = {
    "agent": str,
    "cases": list,
    "error": str,
    "exit_code": int,
    "files": dict,
    "settings": dict,
    "capabilities": list,
    "usage": dict,
}
_CASE: Kinds = {
    **dict.fromkeys(("name", "verdict", "mode", "detail", "output"), str),
    "trials": int,
    "passes": int,
    "scored": bool,
    "stale": bool,
}
_USAGE: Kinds = {"calls": int, "input_tokens": int, "output_tokens": int, "usd": float, "estimated": bool}


def parse_card(label: str, content: bytes) -> Scorecard:
    """Unknown keys are passed over, and counts are computed again from the cases."""

    def refusal(line: int, fault: str, advice: str = "Mend it, or write it again with --out.") -> FleetError:
        return FleetError(f"{label}:{line}: {fault}. {advice}")

    if len(content) > MAX_BYTES:
        raise refusal(1, f"this is larger than the limit of {MAX_BYTES:,} bytes")
    try:
        text = content.decode(json.detect_encoding(content))
    except UnicodeDecodeError as error:
        line = content.count(b"\n", 0, error.start) + 1
        raise refusal(line, "this is not Unicode text", "Save it as UTF-8.") from None
    document = parse_json(text, refusal)

    def line_of(place: Place) -> int:
        return text.count("\n", 0, next(token.start() for at, token in json_values(text) if at == place)) + 1

    version = document.get("version") if isinstance(document, dict) else None
    if isinstance(version, int | float) and version > VERSION:
        newer = f"version {version} was written by a newer Fleet"
        raise refusal(line_of(("version",)), newer, "Upgrade Fleet to open it.")
    for place, fault in _faults(document):
        raise refusal(line_of(place), fault)
    return Scorecard(document.get("generated_at") or "undated", tuple(map(_row, document["rows"])))


def _faults(card: Any) -> Iterator[Fault]:
    """Only the first is ever taken, so each check relies on those before it."""
    yield from _shape_faults(card, (), "a scorecard", _CARD, "rows")
    agents = set()
    for number, row in enumerate(card["rows"]):
        place = ("rows", number)
        yield from _shape_faults(row, place, "a row", _ROW, "agent", "cases")
        if row["agent"] in agents:
            yield place, f'there is a second row for "{row["agent"]}"'
        agents.add(row["agent"])
        yield from _shape_faults(row.get("usage") or {}, (*place, "usage"), "usage", _USAGE)
        for index, capability in enumerate(row.get("capabilities") or ()):
            if not isinstance(capability, str):
                yield (*place, "capabilities", index), "a capability must be text"
        for index, case in enumerate(row["cases"]):
            yield from _case_faults(case, (*place, "cases", index))


def _case_faults(case: Any, place: Place) -> Iterator[Fault]:
    yield from _shape_faults(case, place, "a case", _CASE, "name", "verdict")
    read = _case(case)
    for key, choices in (("verdict", get_args(CaseVerdict)), ("mode", get_args(Mode))):
        if getattr(read, key) not in choices:
            yield (*place, key), f'"{key}" must be one of: {", ".join(choices)}'
    if not 0 <= read.passes <= read.trials <= MAX_TRIALS:
        yield place, f'"passes" must be from 0 to "trials", and "trials" at most {MAX_TRIALS:,}'


def _shape_faults(value: Any, place: Place, noun: str, kinds: Kinds, *needed: str) -> Iterator[Fault]:
    if not isinstance(value, dict):
        yield place, f"{noun} must be an object"
    for key in needed:
        if value.get(key) is None:
            yield place, f'{noun} needs "{key}"'
    for key, given in _given(value, kinds).items():
        if type(given) is not kinds[key] and (type(given), kinds[key]) != (int, float):
            yield (*place, key), f'"{key}" must be {_WORDS[kinds[key]]}'


def _given(value: Json, kinds: Kinds) -> Json:
    return {key: value[key] for key in kinds if value.get(key) is not None}


def _case(case: Json) -> CaseResult:
    case = case | {key: fold(case[key]) for key in ("verdict", "mode") if case.get(key)}
    trials = case.get("trials") or 1
    implied: Json = {"mode": "live", "passes": trials if case["verdict"] == "passed" else 0}
    return replace(CaseResult(**implied | _given(case, _CASE)), trials=trials)


def _row(row: Json) -> Row:
    cases = tuple(map(_case, row["cases"]))
    # The stored exit code is the row's own only where its cases do not explain it.
    explained = any(case.red for case in cases)
    return Row(
        row["agent"],
        cases,
        row.get("error"),
        None if explained else row.get("exit_code"),
        row.get("files") or {},
        tuple(row.get("capabilities") or ()),
        replace(Usage(usd=None), **_given(row.get("usage") or {}, _USAGE)),
        row.get("settings") or {},
    )
