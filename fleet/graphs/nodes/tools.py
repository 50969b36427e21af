"""The nodes that run code: `tool`, `run` and `function`."""

from __future__ import annotations

import ast
import asyncio
import contextlib
import copy
import functools
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, Self

from fleet.graphs.nodes.base import DeclaredNames, Fields, NodeType, Parsers
from fleet.graphs.shell import VALUE_IN_QUOTED_HEREDOC, fill_command, has_value_in_quoted_heredoc
from fleet.graphs.spec import BUILT_IN_NAMES, GraphNode, NodeAction, Template
from fleet.graphs.templates import TEMPLATE, TEMPLATED_DATA, fill_data
from fleet.loop.scope import Scope
from fleet.loop.tool_output import full_output_path
from fleet.loop.tool_runner import ToolRunner
from fleet.parsing.names import unknown
from fleet.parsing.parsers import BOOLEAN, TRIMMED, mapping_of
from fleet.parsing.references import FUNCTION, read_python
from fleet.parsing.yaml_nodes import YamlNode
from fleet.prompts import excerpt
from fleet.store import keys
from fleet.tools.calling import call_function
from fleet.tools.loading import describe_exception, load_function
from fleet.types.agent import Agent
from fleet.types.checks import FunctionRef
from fleet.types.errors import Reason, Stop
from fleet.types.home import HomeConfig
from fleet.types.messages import Json, ToolCall
from fleet.types.work import Evidence

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

# What a function may take as parameters, besides the channels.
_EXTRA_PARAMETERS = (*BUILT_IN_NAMES, "state", "input", "seen", "round")


@dataclass(frozen=True, slots=True)
class ToolUse(NodeType):
    """`tool`: calls one tool that the policy grants. Each text in `arguments`, at any depth, is a `Template`.

    With `may_fail`, an error does not fail the node, and the value is `{failed, result}`.
    """

    yaml_key = "tool"
    input_belongs_in = "arguments"

    tool: str
    arguments: Mapping[str, Any] = field(default_factory=dict)
    may_fail: bool = False

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        return {
            "tool": TRIMMED.then(declared.granted_tool).about("A tool that policy.yaml grants."),
            "arguments": mapping_of(TEMPLATED_DATA).about("The tool's arguments. Each text is a template."),
            "may_fail": BOOLEAN.about(
                "A tool's error does not fail the node. Its value is {failed, result}."
            ),
        }

    @classmethod
    def from_fields(cls, fields: Fields, place: YamlNode) -> Self:
        return cls(fields["tool"], fields.get("arguments", {}), fields.get("may_fail", False))

    async def run(self, visit: Visit) -> Any:
        arguments: Json = fill_data(self.arguments, visit.variables)
        # As in a `run` node, a value in the `bash` tool's command must not be read as shell code.
        if self.tool == "bash" and isinstance(command := self.arguments.get("command"), Template):
            arguments["command"] = fill_command(command, visit.variables)
        try:
            text, _ = await _call_tool(self.tool, arguments, visit)
        except _ToolFailed as failure:
            if not self.may_fail:
                raise
            return {"failed": True, "result": failure.message}
        value = _decode(text) if self.tool in (*visit.agent.own_tools, *visit.agent.mcp_tools) else text
        return {"failed": False, "result": value} if self.may_fail else value

    @property
    def subject(self) -> str:
        return self.tool

    def writes_files(self, owner: Agent, home: HomeConfig) -> bool:
        return owner.effect_of(self.tool) == "write"


@dataclass(frozen=True, slots=True)
class RunCommand(NodeType):
    """`run`: a shell command, run by the `bash` tool. The value is `{exit_code, output}`."""

    yaml_key = "run"
    input_belongs_in = "run"

    command: Template

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        def build(command: Template, place: YamlNode) -> RunCommand:
            declared.granted_tool("bash", place)
            if has_value_in_quoted_heredoc(command):
                raise place.error(VALUE_IN_QUOTED_HEREDOC)
            return cls(command)

        return {"run": TEMPLATE.then(build).about("A shell command. Its value is {exit_code, output}.")}

    async def run(self, visit: Visit) -> Json:
        _, evidence = await _call_tool(
            "bash", {"command": fill_command(self.command, visit.variables)}, visit
        )
        return {"exit_code": evidence.commands[-1].exit_code, "output": evidence.commands[-1].output}

    def raise_on_failure(self, value: Any, node: GraphNode) -> None:
        """A command that fails stops its branch, unless the node writes the result to a channel."""
        if value["exit_code"] and not node.writes:
            detail = f"The command exited {value['exit_code']}. {excerpt(value['output'], 600)}"
            raise Stop(Reason.FAILED_GRADING, detail.strip())

    @property
    def subject(self) -> str:
        return self.command.text

    def writes_files(self, owner: Agent, home: HomeConfig) -> bool:
        return True

    def inspects(self, earlier: NodeAction, home: HomeConfig) -> bool:
        """A command may read the files that an agent changed."""
        return earlier.has_own_copy(home)


@dataclass(frozen=True, slots=True)
class FunctionCall(NodeType):
    """`function`: calls the user's Python function. `reads` has the names that it takes as parameters."""

    yaml_key = "function"

    function: FunctionRef
    reads: frozenset[str] = frozenset()

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        def build(function: FunctionRef, place: YamlNode) -> FunctionCall:
            return cls(function, _names_read_by(function, place, declared))

        return {"function": FUNCTION.then(build).about("nodes.py:name")}

    async def run(self, visit: Visit) -> Any:
        file, name = self.function.file, self.function.name
        function, minutes = load_function(file, name), visit.agent.limits.minutes
        arguments = _arguments_for(function, visit)
        limit = asyncio.timeout(minutes * 60 if minutes else None)
        try:
            async with limit:
                value = await call_function(function, **arguments)
        except (Exception, SystemExit) as error:
            if limit.expired():
                raise Stop(Reason.LIMIT, f"{name} did not return within {minutes:g} minutes.") from None
            raise Stop(Reason.AGENT_ERROR, f"{name} raised {describe_exception(error, file)}") from error
        from pydantic_core import to_json

        try:  # Convert it now, so that the value is the same as a resumed run reads from the journal.
            return json.loads(to_json(value, inf_nan_mode="null"))
        except ValueError as error:
            raise Stop(Reason.AGENT_ERROR, f"{name} must return what JSON can hold: {error}") from error

    @property
    def subject(self) -> str:
        return self.function.name

    @property
    def python_function(self) -> FunctionRef:
        return self.function

    @property
    def parameter_reads(self) -> frozenset[str]:
        return self.reads


class _ToolFailed(Stop):
    """A tool gave an error, as opposed to a person denying the call or a budget running out."""

    def __init__(self, tool: str, message: str) -> None:
        super().__init__(Reason.AGENT_ERROR, f"{tool}: {message}")
        self.message = message


async def _call_tool(tool: str, arguments: Json, visit: Visit) -> tuple[str, Evidence]:
    """Call a tool as an agent would, and return its full output. A tool that writes gets a private copy."""

    async def call(scope: Scope) -> tuple[str, Evidence]:
        runner = ToolRunner(visit.agent, scope, for_model=False)
        try:
            (result,) = (await runner.run((ToolCall("", tool, arguments),), scope)).results
        finally:  # `park_item` raises, but its call still counts as evidence.
            visit.log.own_evidence.append(evidence := runner.evidence)
        await runner.catch_up()
        # A command that ran out of time has an exit code, which the graph can branch on.
        if result.is_error and not (tool == "bash" and evidence.commands):
            if evidence.denied:
                raise Stop(Reason.DENIED, f"{tool}: {result.content}")
            raise _ToolFailed(tool, result.content)
        if evidence.excerpted:
            path = full_output_path(scope.run.folder, (scope / keys.call(1)).step.key)
            return path.read_bytes().decode(), evidence
        return result.content, evidence

    if visit.agent.effect_of(tool) == "write":
        return await visit.in_own_copy(visit.agent, visit.scope, call)
    return await call(visit.scope)


def _decode(text: str) -> Any:
    """Turn a tool's output back into the list or mapping that it returned, if it is one."""
    with contextlib.suppress(ValueError):
        if text.startswith(("[", "{")):
            return json.loads(text)
    return text


def _names_read_by(function: FunctionRef, place: YamlNode, declared: DeclaredNames) -> frozenset[str]:
    """Find what a function reads from its signature, without running its file.

    One that is imported or made by a call has no signature there, so it may read anything.
    """
    body = read_python(place.source.at(function.file)).body
    functions = (each for each in reversed(body) if isinstance(each, ast.FunctionDef | ast.AsyncFunctionDef))
    arguments = next((each.args for each in functions if each.name == function.name), None)
    everything = frozenset((*declared.channels, "task", "visits"))
    if arguments is None:
        return everything
    names = [each.arg for each in (*arguments.args, *arguments.kwonlyargs)]
    offered = [*declared.channels, *_EXTRA_PARAMETERS]
    needed = arguments.args[: len(arguments.args) - len(arguments.defaults)]
    needed += [each for each, has in zip(arguments.kwonlyargs, arguments.kw_defaults, strict=True) if not has]
    for each in needed:
        if each.arg not in offered:
            raise place.error(f"{function.name} takes an {unknown('parameter', each.arg, offered)}")
    return everything if "state" in names else frozenset(names).intersection(offered)


def _arguments_for(function: Callable[..., Any], visit: Visit) -> dict[str, Any]:
    """Return a function's arguments. They are copies, so the only way to change a channel is to write it."""
    variables = visit.state_and_values
    arguments: dict[str, Any] = {}
    for name, has_default in _parameters(function).items():
        if name == "state":
            arguments[name] = {each: variables[each] for each in variables}
        elif name == "input":
            arguments[name] = visit.input_text()
        elif name == "visits":
            arguments[name] = dict(variables[name])
        elif (value := variables.get(name)) is not None or not has_default:
            arguments[name] = value
    return copy.deepcopy(arguments)


@functools.cache
def _parameters(function: Callable[..., Any]) -> Mapping[str, bool]:
    """Return each named parameter, and whether it has a default."""
    return {
        name: each.default is not each.empty
        for name, each in inspect.signature(function).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }
