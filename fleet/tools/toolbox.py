"""The toolbox, which lists an agent's tools for the model, validates calls and runs them."""

import asyncio
import difflib
import inspect
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from fleet.store.disk import DiskError
from fleet.store.records import ToolOutcome
from fleet.tools.built_in import SKILL_TOOL
from fleet.tools.built_in.definition import BuiltInTool
from fleet.tools.calling import call_built_in, call_function
from fleet.tools.context import BuiltInContext, ToolRefused, escape_surrogates
from fleet.tools.loading import describe_exception, load_function
from fleet.tools.mcp import McpClients
from fleet.tools.mcp.tool import McpSignature, function_for
from fleet.tools.signature import Signature, signature_of
from fleet.types.agent import Agent, Effect, Grant
from fleet.types.errors import FleetError, Reason, Stop, ToolError
from fleet.types.home import HomeConfig
from fleet.types.messages import Json, ToolCall, ToolSpec
from fleet.types.work import Evidence
from fleet.workspace import Workspace


@dataclass(frozen=True, slots=True)
class Invocation:
    """A call that the policy allows and whose arguments are valid."""

    name: str
    arguments: Json
    effect: Effect
    needs_approval: bool
    reaches_outside: bool
    for_model: bool = True


@dataclass(frozen=True, slots=True)
class _Tool:
    """A granted tool, ready to call. `file` is the source file of an own tool, and None for any other."""

    function: Callable[..., Any]
    signature: Signature | McpSignature
    grant: Grant
    effect: Effect
    network: bool
    file: Path | None = None
    description_suffix: str = ""
    # The sandbox and an MCP connection enforce the timeout themselves, since they have a process to end.
    has_own_timeout: bool = False


class Toolbox:
    """The tools that one attempt may use. It holds only what the agent's policy grants."""

    def __init__(self, agent: Agent, home: HomeConfig, workspace: Workspace) -> None:
        self._agent = agent
        self._home = home
        self._workspace = workspace
        self._tools = {
            name: _own(agent, name)
            if name in agent.own_tools
            else _built_in(agent.built_in_tools[name], grant)
            for name, grant in agent.grants.items()
            if name not in agent.mcp_tools
        }
        if agent.skills:
            listing = "".join(f"\n- {skill.name}: {skill.description}" for skill in agent.skills)
            self._tools.setdefault(SKILL_TOOL.name, _built_in(SKILL_TOOL, Grant(), f"\nSkills:{listing}"))

    @property
    def specs(self) -> tuple[ToolSpec, ...]:
        return tuple(
            ToolSpec(name, tool.signature.description + tool.description_suffix, tool.signature.schema)
            for name, tool in self._tools.items()
        )

    def add(self, described: ToolSpec, servers: McpClients) -> None:
        """Offer a granted MCP tool, now that its server has described it."""
        tool, grant = self._agent.mcp_tools[described.name], self._agent.grants[described.name]
        signature = McpSignature(described.description, described.parameters)
        function = function_for(tool, servers, grant.timeout)
        self._tools[described.name] = _Tool(
            function, signature, grant, tool.effect, network=True, has_own_timeout=True
        )

    def vet(self, call: ToolCall) -> Invocation:
        """Validate a call without running it. Raise `ToolError` for an ungranted tool or bad arguments."""
        tool = self._granted(call.name)
        if call.broken:
            raise ToolError(f"The arguments for {call.name} could not be read: {call.broken}")
        try:
            tool.signature.validate(call.arguments)
        except Exception as error:  # A user's validator can raise anything.
            raise ToolError(f"Invalid arguments for {call.name}: {_error_text(error, tool)}") from error
        external = tool.effect == "external"
        return Invocation(
            call.name,
            call.arguments,
            tool.effect,
            needs_approval=external or tool.grant.mode == "ask",
            reaches_outside=external or tool.network,
        )

    async def run(self, invocation: Invocation) -> ToolOutcome:
        """Run a validated call. A failure of the tool is returned as an outcome, not raised."""
        tool = self._granted(invocation.name)
        context = BuiltInContext(self._agent, self._home, self._workspace, tool.grant, invocation.for_model)
        ran = True
        try:
            content, is_error = await _call_with_timeout(tool, context, invocation), False
        except BaseException as error:
            if _ends_the_attempt(error):
                raise
            content, is_error = _error_text(error, tool), True
            # An own tool may have done anything before it was refused; a built-in one has done nothing.
            ran = tool.file is not None or not isinstance(error, ToolRefused)
        evidence = Evidence(
            (invocation.name,) if ran else (),
            tuple(context.commands),
            tuple(context.sources),
            excerpted=(invocation.name,) if context.excerpted else (),
        )
        return ToolOutcome(
            escape_surrogates(content), is_error, evidence, context.parking, tuple(context.images)
        )

    def _granted(self, name: str) -> _Tool:
        if name in self._tools:
            return self._tools[name]
        near = difflib.get_close_matches(name, self._tools, n=1, cutoff=0.8)
        hint = f'; did you mean "{near[0]}"?' if near else "."
        raise ToolError(
            f'The tool "{name}" is not granted to this agent{hint} '
            f"Its tools are: {', '.join(self._tools) or 'none'}."
        )


def _built_in(tool: BuiltInTool, grant: Grant, description_suffix: str = "") -> _Tool:
    hosts = grant.network if isinstance(grant.network, tuple) else grant.hosts
    for kind, bounds in (("paths", grant.paths), ("hosts", hosts)):
        if bounds is not None:
            description_suffix += f"\nOnly these {kind} are allowed: {', '.join(bounds)}"
    return _Tool(
        tool.function,
        signature_of(tool.function),
        grant,
        tool.effect,
        network=tool.hosts is not None,
        description_suffix=description_suffix,
        has_own_timeout=tool.runs_commands,
    )


def _own(agent: Agent, name: str) -> _Tool:
    own = agent.own_tools[name]
    function = load_function(own.file, name)
    try:
        signature = signature_of(function)
    except Exception as error:
        cause = describe_exception(error).splitlines()[0]
        raise Stop(Reason.AGENT_ERROR, f'{own.file}: "{name}" cannot be a tool: {cause}') from error
    # The effect is the one read from the source, which is the one that `fleet audit` showed.
    return _Tool(function, signature, agent.grants[name], agent.effect_of(name), own.network, own.file)


async def _call_with_timeout(tool: _Tool, context: BuiltInContext, invocation: Invocation) -> str:
    arguments = tool.signature.validate(invocation.arguments)
    first = (context,) if tool.signature.takes_context else ()
    call = call_function if tool.file else call_built_in
    limit = asyncio.timeout(None if tool.has_own_timeout else tool.grant.timeout)
    try:
        async with limit:
            return _as_text(await call(tool.function, *first, **arguments))
    except TimeoutError:
        if not limit.expired():
            raise
        warning = "" if tool.effect == "read" else " It may still have taken effect."
        raise ToolError(f"{invocation.name} timed out after {tool.grant.timeout:g} s.{warning}") from None


def _as_text(result: object) -> str:
    if isinstance(result, str):
        return result
    if inspect.isasyncgen(result):
        raise ToolError("The tool yields its result, and must return it.")
    from pydantic_core import to_json

    return to_json(result, fallback=str, inf_nan_mode="null").decode()


def _ends_the_attempt(error: BaseException) -> bool:
    if isinstance(error, asyncio.CancelledError):  # Unless it only leaked from a task of the tool's own.
        task = asyncio.current_task()
        return task is None or task.cancelling() > 0
    return isinstance(error, KeyboardInterrupt | GeneratorExit | DiskError | Stop)


def _error_text(error: BaseException, tool: _Tool) -> str:
    return str(error) if isinstance(error, ToolError | FleetError) else describe_exception(error, tool.file)
