"""Reading a list of checks, for a rubric or an eval case."""

import re
import warnings
from collections.abc import Collection
from typing import Any

from fleet.parsing.json_schema import JSON_SCHEMA
from fleet.parsing.names import fold, match, unknown
from fleet.parsing.parsers import (
    BOOLEAN,
    COMMAND_LINE,
    TEXT,
    VERBATIM,
    Parser,
    as_boolean,
    choice,
    integer,
    list_of,
    name_of,
    names_of,
    record,
    refused,
)
from fleet.parsing.references import FUNCTION, GLOBS
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.checks import RUN_CHECKS, Check, SuiteOptions

STATUSES = ("done", "partial", "failed", "needs_input", "waiting")
# What a check means when only its name is given.
_BARE = {"tests_pass": "auto", "quotes_in_sources": True, "facts_in_sources": True, "graded": True}


def _pattern(pattern: str, node: YamlNode) -> str:
    if "\b" in pattern:
        raise node.error("in double quotes \\b is a backspace; put the pattern in 'single quotes'")
    try:
        with warnings.catch_warnings(action="ignore"):
            re.compile(pattern)
    except (re.error, OverflowError, RecursionError) as error:
        raise node.error(f"not a valid regular expression: {error}") from error
    return pattern


def _test_command(command: str, node: YamlNode) -> str:
    # Run as a command, `true` would always pass.
    if as_boolean(command) is False:
        raise node.expected('"auto" or a command (remove the check to switch it off)')
    return "auto" if as_boolean(command) or fold(command) == "auto" else command


def _tests_pass() -> Parser[str | SuiteOptions]:
    command = COMMAND_LINE.then(_test_command)
    options = record(
        {
            "command": command.about("auto, or the command that runs the tests."),
            "on_doubt": choice("answer", ("ask", "refuse")).about(
                "What becomes of a change that the tests alone cannot accept, as one that edits old tests."
            ),
            "prove": BOOLEAN.about("A test must fail without the change's source files, and pass with them."),
        }
    )

    def read(node: YamlNode) -> str | SuiteOptions:
        return SuiteOptions(**options.read(node)) if isinstance(node.value, dict) else command.read(node)

    return Parser(read, {"anyOf": [command.schema, options.schema]})


def _kinds(tools: Collection[str], agents: Collection[str]) -> dict[str, Parser[Any]]:
    texts = list_of(TEXT, needs="text")
    patterns = list_of(TEXT.then(_pattern), needs="pattern")
    tool_names = names_of(name_of("tool", tools), needs="tool")
    return {
        "contains": texts.about("The output holds each of these."),
        "not_contains": texts.about("The output holds none of these."),
        "equals": VERBATIM.about("The output is this text."),
        "matches": patterns.about("Each regular expression is found in the output."),
        "not_matches": patterns.about("None of these regular expressions is found in the output."),
        "max_words": integer(1).about("The output has at most this many words."),
        "json_schema": JSON_SCHEMA.about("The output is JSON that fits this schema, inline or in a file."),
        "run": COMMAND_LINE.about("This command exits 0 in the attempt's workspace."),
        "tests_pass": _tests_pass().about("The project's tests pass: auto, the command, or a mapping."),
        "changed": GLOBS.about("Files that match were changed."),
        "unchanged": GLOBS.about("No file that matches was changed."),
        "quotes_in_sources": BOOLEAN.about("Each quotation stands in a source that the agent opened."),
        "facts_in_sources": BOOLEAN.about("Each figure and address stands in a source or the task."),
        "called": tool_names.about("These tools were run."),
        "not_called": tool_names.about("These tools were not run."),
        "python": FUNCTION.about("A function of yours says so: checks.py:name."),
        "status": choice("status", STATUSES).about("The run ended so."),
        "dispatched": names_of(name_of("agent", agents)).about("The run used these agents."),
        "parked": integer(0).about("The run parked this many parts."),
        "graded": BOOLEAN.about("The output passed its rubric."),
    }


def checks(
    tools: Collection[str], agents: Collection[str] = (), *, in_eval: bool = False
) -> Parser[tuple[Check, ...]]:
    """The shape of a list of checks that may name these tools and agents. Build it once for many files."""
    kinds = _kinds(tools, agents)
    if not in_eval:
        for kind in RUN_CHECKS:
            kinds[kind] = refused(f'"{kind}" looks at a whole run; move it to an eval case')
    pairs = record(kinds, noun="check")
    offered = pairs.schema["properties"]
    bare = [kind for kind in _BARE if kind in offered]

    def read(node: YamlNode) -> list[Check]:
        if node.is_null or not isinstance(node.value, str):
            return [Check(kind, value) for kind, value in pairs.read(node).items()]
        if kind := match(node.value, bare):
            return [Check(kind, _BARE[kind])]
        if kind := match(node.value.partition(":")[0], offered):
            raise node.error(f'write "{kind}: value", with a space after the colon')
        raise node.error(unknown("check", node.value, offered))

    group = Parser(read, {"anyOf": [pairs.schema, {"enum": bare}]})
    return list_of(group).then(lambda groups, _: tuple(check for found in groups for check in found))
