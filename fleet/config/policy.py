"""The parser of `policy.yaml`, which lists the tools that an agent may use and their settings."""

import contextlib
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any, TypeVar

from fleet.config.mcp import MCP_TOOL_SETTING, MODE, TIMEOUT, servers_parser
from fleet.config.program import PROGRAM_POLICY
from fleet.parsing.names import quote
from fleet.parsing.parsers import (
    TRIMMED,
    Parser,
    entries,
    mapping_of,
    members,
    name_of,
    record,
    refused,
    short_or_long,
    split_names,
)
from fleet.parsing.source import Invalid
from fleet.parsing.yaml_nodes import YamlNode, duplicate_key_message
from fleet.tools.built_in import BUILT_IN_TOOLS
from fleet.tools.built_in.definition import PATHS
from fleet.types.agent import Grant
from fleet.types.messages import Json

T = TypeVar("T")

# Each tool that the policy names: its grant, or None if it is denied, and where it is named.
Named = dict[str, tuple[Grant | None, YamlNode]]


_ALL_SETTINGS = dict.fromkeys(key for tool in BUILT_IN_TOOLS.values() for key in tool.settings)


def _grant_parser(settings: Mapping[str, Parser[Any]]) -> Parser[Grant | None]:
    """Return the parser of one tool's entry, which gives None if the tool is denied."""
    # A setting that this tool would not enforce is refused, so a policy never promises more than it keeps.
    others = {
        key: refused(f'"{key}" would have no effect on this tool; remove it')
        for key in _ALL_SETTINGS
        if key not in settings
    }
    long = record({"mode": MODE, **settings, **others, "timeout": TIMEOUT})
    fields = short_or_long(MODE.then(lambda mode, _: {"mode": mode}), long)
    return fields.then(lambda given, _: None if given.get("mode") == "deny" else Grant(**given))


_BUILT_IN = {name: _grant_parser(tool.settings) for name, tool in BUILT_IN_TOOLS.items()}
_OWN = _grant_parser(PATHS)


def _tool_entries(node: YamlNode) -> Iterator[tuple[YamlNode, YamlNode]]:
    """Yield each tool's name and setting. A name with no setting means `allow`."""
    for member in members(split_names(node)):
        if isinstance(member.value, dict):
            yield from ((value.key or value, value) for _, value in entries(member))
        else:
            yield member, member.with_text("allow")


def _tools_parser(
    name: Parser[str], setting_of: Callable[[str], Parser[T]], by_name: Json
) -> Parser[dict[str, tuple[T, YamlNode]]]:
    """Return the parser of a list or mapping of tools. `by_name` is the schema of the mapping form."""

    def read(node: YamlNode) -> dict[str, tuple[T, YamlNode]]:
        places: dict[str, YamlNode] = {}
        named = {}
        for place, setting in _tool_entries(node):
            with contextlib.suppress(Invalid):
                if (tool := name.read(place)) in places:
                    raise place.error(duplicate_key_message(tool, places[tool]))
                places[tool] = place
                if setting.is_null:
                    raise place.error(f"give {quote(tool)} a mode: allow, ask or deny")
                named[tool] = setting_of(tool).read(setting), place
        return named

    forms = [by_name, {"type": "array", "items": {"anyOf": [name.schema, by_name]}}, name.schema]
    return Parser(read, {"anyOf": forms})


def policy_file(own_tools: Collection[str]) -> Parser[dict[str, Any]]:
    """Return the parser of the policy of an agent that has these own tools."""
    grants = dict.fromkeys(own_tools, _OWN) | _BUILT_IN
    by_name = record(_BUILT_IN).schema | {"additionalProperties": _OWN.schema}
    tools = _tools_parser(name_of("tool", grants), grants.__getitem__, by_name)
    mcp_tools = _tools_parser(TRIMMED, lambda _: MCP_TOOL_SETTING, mapping_of(MCP_TOOL_SETTING).schema)
    return record(
        {
            "tools": tools.about("What is not named here is denied."),
            "mcp": servers_parser(mcp_tools).about("MCP servers by name, each with the tools taken from it."),
            "program": PROGRAM_POLICY.about("What the program in agent.yaml is granted."),
        }
    )
