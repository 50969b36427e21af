"""The parsers of `mcp:` in policy.yaml and `remote:` in agent.yaml."""

import re
import shlex
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any
from urllib.parse import urlsplit

from fleet.parsing.models import KEY_VARIABLE, URL
from fleet.parsing.names import match, quote
from fleet.parsing.parsers import (
    COMMAND_LINE,
    POSITIVE,
    TRIMMED,
    VERBATIM,
    Parser,
    all_valid,
    choice,
    list_of,
    located,
    mapping_of,
    names_of,
    record,
    refused,
    short_or_long,
)
from fleet.parsing.source import Invalid
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.agent import Grant
from fleet.types.mcp import McpServer, McpTool

# The longest tool name that every provider accepts.
MAX_NAME_LENGTH = 64


@dataclass(frozen=True, slots=True)
class McpGrant:
    """A policy's entry for one MCP tool. `grant` is None if the tool is denied."""

    tool: McpTool
    grant: Grant | None
    place: YamlNode


def _address(url: str, node: YamlNode) -> str:
    try:
        parts = urlsplit(url)
        usable = parts.hostname and parts.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise node.error("this address has no usable host and port")
    if "@" in parts.netloc:
        raise node.error('a password does not belong here; put it in .env and name it with "token_env"')
    return url


def _command(words: tuple[str, ...], node: YamlNode) -> tuple[str, ...]:
    """Return a command's words. One line of text is split as a shell would, though no shell runs it."""
    try:
        words = tuple(shlex.split(COMMAND_LINE.read(node))) if isinstance(node.value, str) else words
    except ValueError:
        raise node.error("a quotation mark is not closed; write the command as a list") from None
    if not words or not words[0].strip():
        raise node.expected("a program and its arguments")
    return words


def _variables(node: YamlNode) -> tuple[str, ...]:
    if isinstance(node.value, dict):
        raise node.error("list only the names of the variables, and put their values in .env")
    return _VARIABLES.read(node)


def _effect(node: YamlNode) -> str:
    if isinstance(node.value, str) and match(node.value, ["write"]):
        raise node.error('a server cannot work on an attempt\'s private copy, so its writes are "external"')
    return _EFFECT.read(node)


_VARIABLES = names_of(KEY_VARIABLE)
VARIABLES = Parser(_variables, _VARIABLES.schema)
COMMAND = list_of(VERBATIM).then(_command)
_EFFECT = choice("effect", ("read", "external"))
MODE = choice("mode", ("allow", "ask", "deny"))
TIMEOUT = POSITIVE.about("Seconds for one call. Default: 120.")
MCP_TOOL_SETTING = short_or_long(
    MODE.then(lambda mode, _: {"mode": mode}),
    record(
        {
            "mode": MODE,
            "effect": Parser(_effect, _EFFECT.schema).about("Default: external."),
            "timeout": TIMEOUT,
        }
    ),
)
_HTTP_SETTINGS: Mapping[str, Parser[Any]] = {
    "url": URL.then(_address).about("The address of its Streamable HTTP endpoint."),
    "token_env": KEY_VARIABLE.about("The environment variable that holds the bearer token."),
    "token": refused('a token does not belong in this file; put it in .env and name it with "token_env"'),
    "start_timeout": POSITIVE.about("Seconds for it to start and answer. Default: 30."),
}
_REMOTE = record(
    {**_HTTP_SETTINGS, "agent": TRIMMED.about("Its name there. Default: this folder's.")},
    required=("url", "token_env"),
)


def _remote(node: YamlNode) -> dict[str, Any]:
    """Read `remote:`. After an error the agent still counts as remote, so no instructions are demanded."""
    try:
        return _REMOTE.read(node)
    except Invalid:
        return {}


REMOTE = Parser(_remote, _REMOTE.schema)


def servers_parser(tools: Parser[dict[str, tuple[dict[str, Any], YamlNode]]]) -> Parser[list[McpGrant]]:
    """Return the parser of `mcp:`. `tools` parses a server's tools into their settings and locations."""
    server = record(
        {
            "command": COMMAND.about("A program that speaks MCP over stdio."),
            "env": VARIABLES.about("The variables that the command is given."),
            **_HTTP_SETTINGS,
            "tools": tools.about("What is not named here is denied."),
        },
        required=("tools",),
    )

    by_name = mapping_of(located(all_valid(server).then(_with_one_transport)))
    return by_name.then(
        lambda given, _: [each for name in given for each in _grants_of_server(name, *given[name])]
    )


def by_offered_name(grants: list[McpGrant], others: Collection[str]) -> dict[str, McpGrant]:
    """Key each tool by `server__tool`, the name that models, checks and `--approve` use."""
    named: dict[str, McpGrant] = {}
    for each in grants:
        name = re.sub(r"[^A-Za-z0-9_-]", "_", f"{each.tool.server.name}__{each.tool.name}")
        if match(name, [*others, *named]):
            each.place.error(f"another tool is already called {quote(name)}; rename the server, or drop one")
        elif len(name) > MAX_NAME_LENGTH:
            each.place.error(f"{quote(name)} is over {MAX_NAME_LENGTH} characters; shorten the server's name")
        else:
            named[name] = each
    return named


def _with_one_transport(fields: dict[str, Any], node: YamlNode) -> dict[str, Any]:
    place = node.key or node
    if ("command" in fields) == ("url" in fields):
        raise place.error('give a server either a "command" or a "url"')
    for key, needs in ("env", "command"), ("token_env", "url"):
        if key in fields and needs not in fields:
            raise place.error(f'"{key}" has no effect without "{needs}"; remove it')
    return fields


def _grants_of_server(name: str, fields: dict[str, Any], node: YamlNode) -> Iterator[McpGrant]:
    if not re.fullmatch(r"[A-Za-z][A-Za-z0-9_-]*", name):
        (node.key or node).error("a server's name is a letter, then letters, digits, - and _")
        return
    tools = fields.pop("tools")
    server = McpServer(name, folder=node.source.path.parent if "command" in fields else None, **fields)
    for tool, (setting, place) in tools.items():
        effect = setting.pop("effect", "external")
        grant = None if setting.get("mode") == "deny" else Grant(**setting)
        yield McpGrant(McpTool(server, tool, effect), grant, place)
