"""Reading `program:` in agent.yaml and in policy.yaml."""

import posixpath
import re
from collections.abc import Mapping
from typing import Any

from fleet.config.mcp import COMMAND, VARIABLES
from fleet.parsing.hosts import HOSTS
from fleet.parsing.layout import Files
from fleet.parsing.names import quote
from fleet.parsing.parsers import TRIMMED, Parser, choice, list_of, located, record
from fleet.parsing.references import GLOBS
from fleet.parsing.source import Invalid
from fleet.parsing.yaml_nodes import YamlNode
from fleet.types.agent import Agent
from fleet.types.program import Program


def _not_the_sandboxes(names: tuple[str, ...], node: YamlNode) -> tuple[str, ...]:
    for name in names:
        if re.fullmatch(r"HOME|PATH|TMPDIR|(?i:(https?|no|all)_proxy)", name):
            raise node.error(f"the sandbox sets {quote(name)} itself; remove it")
    return names


def _in_the_users_home(path: str, node: YamlNode) -> str:
    normal = posixpath.normpath(path.replace("\\", "/"))
    if not normal.startswith("~/") or "\0" in normal:
        raise node.expected('a file or folder inside your home folder, such as "~/.config/opencode"')
    return normal


_SETTINGS = record(
    {
        "command": COMMAND.about("The program and its arguments. No shell runs it."),
        "protocol": choice("protocol", ("acp", "text")).about(
            "`acp` is the Agent Client Protocol. With `text`, it reads stdin and prints its answer."
        ),
    },
    required=("command", "protocol"),
)


def _settings(node: YamlNode) -> dict[str, Any]:
    """Read `program:`. After an error the agent still counts as a program, so its policy is not blamed."""
    try:
        return _SETTINGS.read(node)
    except Invalid:
        return {}


PROGRAM_SETTINGS = located(Parser(_settings, _SETTINGS.schema))
PROGRAM_POLICY = located(
    record(
        {
            "mode": choice("mode", ("allow", "ask")).about(
                "`ask` sends its permission requests to a person."
            ),
            "hosts": HOSTS.about("The only hosts that it reaches. Default: none."),
            "env": VARIABLES.then(_not_the_sandboxes).about(
                "The variables that it is given, if they are set."
            ),
            "read": list_of(TRIMMED.then(_in_the_users_home)).about(
                "Files and folders under ~/, of which its temporary home gets copies."
            ),
            "paths": GLOBS.about("The files that it may change. Default: the whole workspace."),
        }
    )
)


def read_program(
    fields: Mapping[str, Any], policy: Mapping[str, Any], files: Files, *, is_specialist: bool
) -> Program | None:
    """Return the program that agent.yaml's `fields` name, if any. What would have no effect is an error."""
    granted, granted_at = policy.get("program", ({}, None))
    if "program" not in fields:
        if granted_at:
            (granted_at.key or granted_at).error('agent.yaml names no "program"; add one, or remove this')
        return None
    settings, node = fields["program"]
    place = node.key or node
    if not is_specialist:
        place.error("the root and the grader need a model; put the program in another folder")
    unused = [
        *(key for key in ("model", "subagents", "remote") if key in fields),
        *(["limits.turns"] if "turns" in fields.get("limits", ()) else []),
        *(f"{key} in policy.yaml" for key in ("tools", "mcp") if policy.get(key)),
        *(file for file in ("tools", "skills", "graph.yaml", "graph.small.yaml") if file in files),
    ]
    for each in unused:
        place.error(f"the program has its own model and tools, so {quote(each)} has no effect; remove it")
    if granted.get("mode") == "ask" and settings.get("protocol") == "text":
        granted_at.error('a "text" program cannot ask, so "mode: ask" would have no effect; remove it')
    return Program(**settings, **granted) if settings else None


def warn_of_tool_checks(agent: Agent, files: Files) -> None:
    for check in agent.checks if agent.program else ():
        if check.kind in ("called", "not_called"):
            files["rubric.yaml"].warn(
                1,
                f"{quote(check.kind)} sees none of a program's calls, which are only its claims; remove it",
            )
