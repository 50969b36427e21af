"""The checks on the text of an agent's output."""

import json
import re
import signal
import sys
import unicodedata
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from fleet.checks.definition import CheckDefinition
from fleet.checks.subject import Subject
from fleet.checks.timed_matching import CPU_SECONDS, SCRIPT, perform, perform_if_quick
from fleet.parsing.json_schema import JSON_SCHEMA
from fleet.parsing.parsers import TEXT, VERBATIM, integer, list_of
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.checks import CheckResult
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.text import listed, quoted, short

TOO_SLOW = f"a pattern was still matching after {CPU_SECONDS} s; shorten the output or simplify it"


def _valid_pattern(pattern: str, node: YamlNode) -> str:
    if "\b" in pattern:
        raise node.error("in double quotes \\b is a backspace; put the pattern in 'single quotes'")
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise node.error(f"not a valid regular expression: {error}") from error
    return pattern


_TEXTS = list_of(TEXT, needs="text")
_PATTERNS = list_of(TEXT.then(_valid_pattern), needs="pattern")


class ContainsCheck(CheckDefinition[tuple[str, ...]]):
    """The output holds each of these."""

    name = "contains"
    parser = _TEXTS

    async def evaluate(self, texts: tuple[str, ...], subject: Subject) -> CheckResult:
        output = _normalized(subject.output)
        missing = [quoted(text, 200) for text in texts if _normalized(text) not in output]
        return _result(f"contains {listed(map(quoted, texts))}", "the output lacks", missing)


class NotContainsCheck(CheckDefinition[tuple[str, ...]]):
    """The output holds none of these."""

    name = "not_contains"
    parser = _TEXTS

    async def evaluate(self, texts: tuple[str, ...], subject: Subject) -> CheckResult:
        output = _normalized(subject.output)
        present = [quoted(text, 200) for text in texts if _normalized(text) in output]
        return _result(f"not_contains {listed(map(quoted, texts))}", "the output contains", present)


class EqualsCheck(CheckDefinition[str]):
    """The output is this text."""

    name = "equals"
    parser = VERBATIM

    async def evaluate(self, text: str, subject: Subject) -> CheckResult:
        held = _normalized(subject.output).strip() == _normalized(text).strip()
        detail = "" if held else f"the output is {quoted(subject.output, 200)}"
        return CheckResult(f"equals {quoted(text)}", held, detail)


class MatchesCheck(CheckDefinition[tuple[str, ...]]):
    """Each regular expression is found in the output."""

    name = "matches"
    parser = _PATTERNS

    async def evaluate(self, regexes: tuple[str, ...], subject: Subject) -> CheckResult:
        label = f"matches {listed(map(_in_slashes, regexes))}"
        try:
            found = await _match(label, "first_matches", [regexes, subject.output], timed=True)
        except TimeoutError:
            return CheckResult(label, False, TOO_SLOW)
        missing = [f"/{regex}/" for regex, text in zip(regexes, found, strict=True) if text is None]
        return _result(label, "nothing in the output matches", missing)


class NotMatchesCheck(CheckDefinition[tuple[str, ...]]):
    """None of these regular expressions is found in the output."""

    name = "not_matches"
    parser = _PATTERNS

    async def evaluate(self, regexes: tuple[str, ...], subject: Subject) -> CheckResult:
        label = f"not_matches {listed(map(_in_slashes, regexes))}"
        try:
            found = await _match(label, "first_matches", [regexes, subject.output], timed=True)
        except TimeoutError:
            return CheckResult(label, False, TOO_SLOW)
        present = [quoted(text, 200) for text in found if text is not None]
        return _result(label, "the output contains", present)


class MaxWordsCheck(CheckDefinition[int]):
    """The output has at most this many words."""

    name = "max_words"
    parser = integer(1)

    async def evaluate(self, limit: int, subject: Subject) -> CheckResult:
        words = len(subject.output.split())
        return CheckResult(f"max_words {limit}", words <= limit, f"words in the output: {words}")


class JsonSchemaCheck(CheckDefinition[dict[str, Any]]):
    """The output is JSON that fits this schema, inline or in a file."""

    name = "json_schema"
    parser = JSON_SCHEMA

    async def evaluate(self, schema: dict[str, Any], subject: Subject) -> CheckResult:
        try:
            arguments = [schema, _parse_json(subject.output)]
            wrong = await _match(self.name, "violations", arguments, timed='"pattern' in json.dumps(schema))
        except (InvalidReply, RecursionError) as error:
            return CheckResult(self.name, False, f"the output is not one JSON value: {error}")
        except TimeoutError:
            return CheckResult(self.name, False, TOO_SLOW)
        return _result(self.name, "the output does not fit the schema:", wrong)


def _parse_json(output: str) -> Any:
    from fleet.models import find_json

    try:
        return json.loads(output, parse_constant=_refuse_constant)
    except ValueError:
        return find_json(output)


def _refuse_constant(constant: str) -> NoReturn:
    raise InvalidReply(f"JSON has no {constant}")


async def _match(label: str, operation: str, arguments: list[Any], *, timed: bool) -> Any:
    """Return the result of an operation of `timed_matching`.

    If `timed`, a slow one is run again in a subprocess, and raises TimeoutError if it runs out of time there.
    """
    import asyncio
    import subprocess

    answer = (perform_if_quick if timed else perform)(operation, arguments)
    if answer is None:
        # Without site packages the process starts in half the time, and only a schema needs them.
        command = [sys.executable, "-P" if operation == "violations" else "-IS", SCRIPT]
        request = json.dumps([operation, arguments])
        done = await asyncio.to_thread(subprocess.run, command, input=request, capture_output=True, text=True)
        if done.returncode == -signal.SIGVTALRM:
            raise TimeoutError
        answer = {"error": done.stderr} if done.returncode else json.loads(done.stdout)
    if "error" in answer:
        raise Stop(Reason.AGENT_ERROR, f"the check {label} cannot be used: {short(answer['error'], 300)}")
    return answer["value"]


def _normalized(text: str) -> str:
    """Return the text in NFC, so that an accent compares equal whether typed as one character or two."""
    return unicodedata.normalize("NFC", text)


def _in_slashes(regex: str) -> str:
    return f"/{short(regex)}/"


def _result(label: str, complaint: str, faults: Sequence[str]) -> CheckResult:
    return CheckResult(label, not faults, f"{complaint} {listed(faults)}" if faults else "")
