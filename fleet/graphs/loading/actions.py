"""Reading what a node does, for the seven basic kinds. Each is held to what the folder declares."""

import ast
import re
from collections.abc import Collection, Mapping
from dataclasses import dataclass, field
from typing import Any

from fleet.checks.loading import checks
from fleet.graphs.loading.commands import IN_LITERAL, has_value_in_literal
from fleet.graphs.loading.templates import TEMPLATE, TEMPLATED_DATA
from fleet.graphs.spec import (
    BUILT_IN_NAMES,
    AgentCall,
    Approve,
    Basic,
    FunctionCall,
    PromptCall,
    RunChecks,
    RunCommand,
    Template,
    ToolUse,
    find_all,
)
from fleet.parsing.json_schema import JSON_SCHEMA
from fleet.parsing.models import model_parser
from fleet.parsing.names import match, nearest, quote, unknown
from fleet.parsing.parsers import BOOLEAN, TRIMMED, Parser, mapping_of
from fleet.parsing.references import FUNCTION, read_python
from fleet.parsing.source import Invalid
from fleet.parsing.yaml_nodes import YamlNode
from fleet.tools.built_in import BUILT_IN_TOOLS
from fleet.types.checks import Check, FunctionRef
from fleet.types.messages import ModelSpec

# Each kind, with the keys that only it may have.
KINDS: Mapping[str, tuple[str, ...]] = {
    "agent": ("gated",),
    "prompt": ("model", "schema", "choices"),
    "tool": ("arguments", "may_fail"),
    "run": (),
    "function": (),
    "check": (),
    "approve": (),
}
# What to do with a key of another kind, where removing it is not all.
_REMEDIES = {"agent": 'remove it, and set "model" or "output" in the subagent\'s agent.yaml'}
# What a function may take besides the channels.
PARAMETERS = (*BUILT_IN_NAMES, "state", "input", "seen", "round")


@dataclass(frozen=True, slots=True)
class DeclaredNames:
    """The names that a graph.yaml may use. `tools` are all that exist, and `grants` those of the policy."""

    subagents: Collection[str] = ()
    tools: Collection[str] = tuple(BUILT_IN_TOOLS)
    grants: Collection[str] = ()
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    channels: Collection[str] = ()
    nodes: Collection[str] = ()

    def subagent(self, name: str, node: YamlNode) -> str:
        if (found := match(name, self.subagents)) is None:
            meant = nearest(name, self.subagents)
            advice = f"did you mean {quote(meant)}?" if meant else 'add it to "subagents" in agent.yaml'
            raise node.error(f"{quote(name)} is not a declared subagent; {advice}")
        return found

    def granted(self, name: str, node: YamlNode) -> str:
        if (found := match(name, self.tools)) is None:
            raise node.error(unknown("tool", name, self.tools))
        if found not in self.grants:
            raise node.error(
                f'{quote(found)} is not granted; add "{found}: allow" to the tools in policy.yaml'
            )
        return found

    def untemplated(self, found: tuple[Check, ...], node: YamlNode) -> tuple[Check, ...]:
        """Taken as it stands, `not_contains: "{{ secret }}"` would pass anything."""
        texts = find_all([check.value for check in found if not isinstance(check.value, Template)], str)
        for name in (name for text in texts for name in re.findall(r"\{\{\s*(\w+)", text)):
            if name in (*self.channels, *BUILT_IN_NAMES):
                raise node.error(f"a check is not a template; test {quote(name)} in a run or function node")
        return found


def action_keys(known: DeclaredNames) -> dict[str, Parser[Any]]:
    def command(template: Template, node: YamlNode) -> Template:
        known.granted("bash", node)
        if has_value_in_literal(template):
            raise node.error(IN_LITERAL)
        return template

    return {
        "agent": TRIMMED.then(known.subagent).about("A declared subagent. Its task is the node's input."),
        "gated": BOOLEAN.about("The subagent's own rubric judges this node. Default: false."),
        "prompt": TEMPLATE.about("One model call, with no tools."),
        "model": model_parser(known.models).about("Default: the folder's."),
        "schema": JSON_SCHEMA.about("A JSON Schema for the prompt's answer, inline or in a file."),
        "choices": TEMPLATED_DATA.about("A list, or a template for one. The answer is one of its texts."),
        "tool": TRIMMED.then(known.granted).about("A tool that policy.yaml grants."),
        "arguments": mapping_of(TEMPLATED_DATA).about("The tool's arguments. Each text is a template."),
        "may_fail": BOOLEAN.about("A tool's error does not fail the node. Its value is {failed, result}."),
        "run": TEMPLATE.then(command).about("A shell command. Its value is {exit_code, output}."),
        "function": FUNCTION.then(lambda found, node: _call(found, node, known)).about("nodes.py:name"),
        "check": checks(known.tools)
        .then(known.untemplated)
        .about("Checks on the node's input. Its value is {passed, failures}."),
        "approve": TEMPLATE.about("A question for a person. Its value is {approved, reason}."),
    }


def kind_of(fields: Mapping[str, Any], node: YamlNode, others: Collection[str] = ()) -> str:
    """The one kind that the keys give, among the basic ones and `others`."""
    kinds = [kind for kind in (*KINDS, *others) if kind in fields]
    if not kinds:
        raise node.error(f"say what this does, with one of: {', '.join((*KINDS, *others))}")
    if len(kinds) > 1:
        raise node.error(f"this has both {quote(kinds[0])} and {quote(kinds[1])}; make a node of each")
    strays = [
        (key, kind) for kind, keys in KINDS.items() for key in keys if key in fields and kind != kinds[0]
    ]
    for key, kind in strays:
        node.error(f"{quote(key)} goes only with {quote(kind)}; {_REMEDIES.get(kinds[0], 'remove it')}")
    if strays:
        raise Invalid
    return kinds[0]


def basic_action(fields: Mapping[str, Any], node: YamlNode) -> Basic:
    match kind_of(fields, node):
        case "agent":
            return AgentCall(fields["agent"], fields.get("gated", False))
        case "prompt" if "choices" in fields and fields.get("schema"):
            raise node.error('"choices" and "schema" both say what the answer is; keep one of the two')
        case "prompt":
            return PromptCall(
                fields["prompt"], fields.get("model"), fields.get("schema"), fields.get("choices")
            )
        case "tool":
            return ToolUse(fields["tool"], fields.get("arguments", {}), fields.get("may_fail", False))
        case "run":
            return RunCommand(fields["run"])
        case "check" if not fields["check"]:
            raise node.error("this would pass anything; add a check")
        case "check":
            return RunChecks(fields["check"])
        case "approve":
            return Approve(fields["approve"])
    call: FunctionCall = fields["function"]
    return call


def _call(function: FunctionRef, node: YamlNode, known: DeclaredNames) -> FunctionCall:
    """A function that is imported or made by a call cannot be read here, so it may read anything."""
    body = read_python(node.source.at(function.file)).body
    functions = (each for each in reversed(body) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef))
    arguments = next((each.args for each in functions if each.name == function.name), None)
    everything = frozenset((*known.channels, "task", "visits"))
    if arguments is None:
        return FunctionCall(function, everything)
    names = [each.arg for each in (*arguments.args, *arguments.kwonlyargs)]
    offered = [*known.channels, *PARAMETERS]
    needed = arguments.args[: len(arguments.args) - len(arguments.defaults)]
    needed += [each for each, has in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not has]
    for each in needed:
        if each.arg not in offered:
            raise node.error(f"{function.name} takes an {unknown('parameter', each.arg, offered)}")
    return FunctionCall(function, everything if "state" in names else frozenset(names).intersection(offered))
