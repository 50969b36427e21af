"""The checks on what an agent wrote as its output."""

import asyncio
import json
import signal
import subprocess
import sys
import unicodedata
from collections.abc import Sequence
from typing import Any, NoReturn

from fleet.checks import timed_matching
from fleet.checks.subject import Subject
from fleet.models import find_json
from fleet.types.checks import CheckResult
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.text import listed, quoted, short

TOO_SLOW = (
    f"a pattern was still matching after {timed_matching.CPU_SECONDS} s; shorten the output or simplify it"
)


def contains(texts: Sequence[str], subject: Subject) -> CheckResult:
    missing = [quoted(text, 200) for text in texts if _composed(text) not in _composed(subject.output)]
    return _result(f"contains {listed(map(quoted, texts))}", "the output lacks", missing)


def not_contains(texts: Sequence[str], subject: Subject) -> CheckResult:
    present = [quoted(text, 200) for text in texts if _composed(text) in _composed(subject.output)]
    return _result(f"not_contains {listed(map(quoted, texts))}", "the output contains", present)


def equals(text: str, subject: Subject) -> CheckResult:
    held = _composed(subject.output).strip() == _composed(text).strip()
    return CheckResult(
        f"equals {quoted(text)}", held, "" if held else f"the output is {quoted(subject.output, 200)}"
    )


def max_words(limit: int, subject: Subject) -> CheckResult:
    words = len(subject.output.split())
    return CheckResult(f"max_words {limit}", words <= limit, f"words in the output: {words}")


async def matches(regexes: Sequence[str], subject: Subject) -> CheckResult:
    label = f"matches {listed(map(_slashed, regexes))}"
    try:
        found = await _ask(label, "first_matches", [regexes, subject.output], timed=True)
    except TimeoutError:
        return CheckResult(label, False, TOO_SLOW)
    missing = [f"/{regex}/" for regex, text in zip(regexes, found, strict=True) if text is None]
    return _result(label, "nothing in the output matches", missing)


async def not_matches(regexes: Sequence[str], subject: Subject) -> CheckResult:
    label = f"not_matches {listed(map(_slashed, regexes))}"
    try:
        found = await _ask(label, "first_matches", [regexes, subject.output], timed=True)
    except TimeoutError:
        return CheckResult(label, False, TOO_SLOW)
    return _result(label, "the output contains", [quoted(text, 200) for text in found if text is not None])


async def json_schema(schema: dict[str, Any], subject: Subject) -> CheckResult:
    label = "json_schema"
    try:
        arguments = [schema, _json_in(subject.output)]
        wrong = await _ask(label, "violations", arguments, timed='"pattern' in json.dumps(schema))
    except (InvalidReply, RecursionError) as error:
        return CheckResult(label, False, f"the output is not one JSON value: {error}")
    except TimeoutError:
        return CheckResult(label, False, TOO_SLOW)
    return _result(label, "the output does not fit the schema:", wrong)


def _json_in(output: str) -> Any:
    try:
        return json.loads(output, parse_constant=_refuse)
    except ValueError:
        return find_json(output)


def _refuse(constant: str) -> NoReturn:
    raise InvalidReply(f"JSON has no {constant}")


async def _ask(label: str, question: str, arguments: list[Any], *, timed: bool) -> Any:
    """The answer of `patterns`. If `timed`, a slow one gets a process, and TimeoutError if that runs out."""
    answer = (timed_matching.answer_at_once if timed else timed_matching.answer)(question, arguments)
    if answer is None:
        # Without site packages the process starts in half the time, and only a schema needs them.
        command = [sys.executable, "-P" if question == "violations" else "-IS", timed_matching.__file__]
        asked = json.dumps([question, arguments])
        done = await asyncio.to_thread(subprocess.run, command, input=asked, capture_output=True, text=True)
        if done.returncode == -signal.SIGVTALRM:
            raise TimeoutError
        answer = {"error": done.stderr} if done.returncode else json.loads(done.stdout)
    if "error" in answer:
        raise Stop(Reason.AGENT_ERROR, f"the check {label} cannot be used: {short(answer['error'], 300)}")
    return answer["value"]


def _composed(text: str) -> str:
    """An accent counts the same whether it was typed as one character or two."""
    return unicodedata.normalize("NFC", text)


def _slashed(regex: str) -> str:
    return f"/{short(regex)}/"


def _result(label: str, complaint: str, faults: Sequence[str]) -> CheckResult:
    return CheckResult(label, not faults, f"{complaint} {listed(faults)}" if faults else "")
