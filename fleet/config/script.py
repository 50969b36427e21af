"""The parser of an eval case's `script`: fixed replies that are used in place of a model's."""

import json
from collections.abc import Collection, Mapping
from typing import Any

from fleet.parsing.parsers import DATA, VERBATIM, Parser, entries, list_of, name_of, record, short_or_long
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.messages import Reply, ToolCall, Usage

Script = Mapping[str, tuple[Reply, ...]]


def _calls(node: YamlNode) -> tuple[ToolCall, ...]:
    """Parse tool calls. Any name is accepted, so that a script can test that a tool is refused."""
    calls: list[tuple[str, dict[str, Any]]] = []
    for group in node.value if isinstance(node.value, list) else [node]:
        if isinstance(group.value, str) and not group.is_null:
            calls.append((group.value.strip(), {}))
            continue
        for name, arguments in entries(group):
            if not (arguments.is_null or isinstance(arguments.value, dict)):
                raise arguments.expected("a mapping of arguments")
            calls.append((name, DATA.read(arguments) or {}))
    if not calls:
        raise node.expected("a tool and its arguments, such as {read_file: {path: notes.md}}")
    return tuple(ToolCall(f"call-{number}", *call) for number, call in enumerate(calls, 1))


def _reply(fields: dict[str, Any], node: YamlNode) -> Reply:
    if "text" in fields and "json" in fields:
        raise node.error('a turn has "text" or "json", not both')
    text = json.dumps(fields["json"], ensure_ascii=False) if "json" in fields else fields.get("text", "")
    return Reply(text, fields.get("call", ()), usage=Usage())


_TURN = short_or_long(
    VERBATIM.then(lambda text, _: {"text": text}),
    record(
        {
            "text": VERBATIM.about("What the model says."),
            "json": DATA.about("What the model says, as JSON: a plan, a verdict or a structured answer."),
            "call": Parser(_calls, {"type": ["object", "array", "string"]}).about("Tools, with arguments."),
        }
    ),
).then(_reply)
_TURNS = list_of(_TURN, needs="turn")


def script_parser(owner: str, agents: Collection[str]) -> Parser[Script]:
    """Return the parser of a script. A list holds the turns of `owner`, and a mapping those of each agent."""
    speaker = name_of("agent", agents)

    def by_agent(node: YamlNode) -> Script:
        return {speaker.read(turns.key or turns): _TURNS.read(turns) for _, turns in entries(node)}

    several = Parser(by_agent, {"type": "object", "additionalProperties": _TURNS.schema})
    return short_or_long(_TURNS.then(lambda turns, _: {owner: turns}), several)
