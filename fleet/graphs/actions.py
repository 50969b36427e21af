"""What each of the seven basic kinds of node does."""

import asyncio
import contextlib
import copy
import functools
import inspect
import json
from collections.abc import Callable, Mapping
from dataclasses import replace
from typing import TYPE_CHECKING, Any

from fleet.checks import Subject, definition_of
from fleet.gate.judge import run_redacted_checks
from fleet.graphs.delegating import ask_model, call_agent, choose, input_of
from fleet.graphs.forks import on_own_fork
from fleet.graphs.loading.commands import fill_command
from fleet.graphs.loading.templates import fill_data
from fleet.graphs.spec import (
    AgentCall,
    Approve,
    Basic,
    FunctionCall,
    PromptCall,
    RunChecks,
    RunCommand,
    Template,
    ToolUse,
)
from fleet.graphs.trail import NO_EVIDENCE, merge_evidence
from fleet.loop.scope import Scope
from fleet.loop.tool_output import full_output_path
from fleet.loop.tool_runner import ToolRunner
from fleet.store import keys
from fleet.store.approvals import digest
from fleet.tools.calling import call_function
from fleet.tools.loading import describe_exception, load_function
from fleet.types.checks import CheckResult
from fleet.types.errors import Reason, Stop
from fleet.types.messages import Json, ToolCall
from fleet.types.outcomes import Approval, Wait
from fleet.types.work import Evidence
from fleet.workspace import PrivateCopy

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit


async def act(action: Basic, visit: "Visit") -> Any:
    visit.scope.run.ledger.require_room(visit.scope.payers)
    match action:
        case FunctionCall():
            return await _call_function(action, visit)
        case AgentCall():
            return await call_agent(action, visit)
        case PromptCall():
            return await (ask_model if action.choices is None else choose)(action, visit)
        case ToolUse():
            return await _tool_value(action, visit)
        case RunCommand():
            _, evidence = await _use_tool(
                "bash", {"command": fill_command(action.command, visit.names)}, visit
            )
            return {"exit_code": evidence.commands[-1].exit_code, "output": evidence.commands[-1].output}
        case RunChecks():
            return await _run_checks(action, visit)
        case Approve():
            return _approve(action, visit)


async def _call_function(action: FunctionCall, visit: "Visit") -> Any:
    file, name = action.function.file, action.function.name
    function, minutes = load_function(file, name), visit.agent.limits.minutes
    arguments = _arguments(function, visit)
    limit = asyncio.timeout(minutes * 60 if minutes else None)
    try:
        async with limit:
            value = await call_function(function, **arguments)
    except (Exception, SystemExit) as error:
        if limit.expired():
            raise Stop(Reason.LIMIT, f"{name} did not return within {minutes:g} minutes.") from None
        raise Stop(Reason.AGENT_ERROR, f"{name} raised {describe_exception(error, file)}") from error
    from pydantic_core import to_json

    try:  # Now, so that the value is the same as a resumed run reads from the journal.
        return json.loads(to_json(value, inf_nan_mode="null"))
    except ValueError as error:
        raise Stop(Reason.AGENT_ERROR, f"{name} must return what JSON can hold: {error}") from error


def _arguments(function: Callable[..., Any], visit: "Visit") -> dict[str, Any]:
    """Copies, so that the only way to change a channel is to write it."""
    names = visit.names
    arguments: dict[str, Any] = {}
    for name, has_default in _parameters(function).items():
        if name == "state":
            arguments[name] = {each: names[each] for each in names}
        elif name == "input":
            arguments[name] = input_of(visit)
        elif name == "visits":
            arguments[name] = dict(names[name])
        elif (value := names.get(name)) is not None or not has_default:
            arguments[name] = value
    return copy.deepcopy(arguments)


@functools.cache
def _parameters(function: Callable[..., Any]) -> Mapping[str, bool]:
    return {
        name: each.default is not each.empty
        for name, each in inspect.signature(function).parameters.items()
        if each.kind not in (each.VAR_POSITIONAL, each.VAR_KEYWORD)
    }


def _filled(use: ToolUse, visit: "Visit") -> Json:
    """A value is no more shell code in the `bash` tool's command than it is in a `run`."""
    arguments: Json = fill_data(use.arguments, visit.names)
    if use.tool == "bash" and isinstance(command := use.arguments.get("command"), Template):
        arguments["command"] = fill_command(command, visit.names)
    return arguments


class _ToolFailed(Stop):
    """A tool gave an error, as opposed to a person denying the call or a budget running out."""

    def __init__(self, tool: str, message: str) -> None:
        super().__init__(Reason.AGENT_ERROR, f"{tool}: {message}")
        self.message = message


async def _tool_value(action: ToolUse, visit: "Visit") -> Any:
    try:
        text, _ = await _use_tool(action.tool, _filled(action, visit), visit)
    except _ToolFailed as failure:
        if not action.may_fail:
            raise
        return {"failed": True, "result": failure.message}
    value = _decoded(text) if action.tool in (*visit.agent.own_tools, *visit.agent.mcp_tools) else text
    return {"failed": False, "result": value} if action.may_fail else value


async def _use_tool(tool: str, arguments: Json, visit: "Visit") -> tuple[str, Evidence]:
    async def use(scope: Scope) -> tuple[str, Evidence]:
        calls = ToolRunner(visit.agent, scope, for_model=False)
        try:
            (result,) = (await calls.run((ToolCall("", tool, arguments),), scope)).results
        finally:  # `park_item` raises, and was still called.
            visit.trail.found.append(evidence := calls.evidence)
        await calls.catch_up()
        # A command that ran out of time has an exit code, which the graph can branch on.
        if result.is_error and not (tool == "bash" and evidence.commands):
            if evidence.denied:
                raise Stop(Reason.DENIED, f"{tool}: {result.content}")
            raise _ToolFailed(tool, result.content)
        if evidence.excerpted:
            whole = full_output_path(scope.run.folder, (scope / keys.call(1)).step.key)
            return whole.read_bytes().decode(), evidence
        return result.content, evidence

    if visit.agent.effect_of(tool) == "write":
        return await on_own_fork(visit, visit.agent, visit.scope, use)
    return await use(visit.scope)


def _decoded(text: str) -> Any:
    """An own tool's list or mapping reaches here as JSON."""
    with contextlib.suppress(ValueError):
        if text.startswith(("[", "{")):
            return json.loads(text)
    return text


async def _run_checks(action: RunChecks, visit: "Visit") -> Json:
    scope, workspace = visit.scope, visit.scope.workspace
    needs_patch = any(each.runs_command or each.reads_changes for each in map(definition_of, action.checks))
    trail = visit.trail
    while trail.above and trail.evidence is NO_EVIDENCE:
        trail = trail.above
    evidence = merge_evidence([visit.state.evidence, trail.evidence])
    async with contextlib.AsyncExitStack() as stack:
        if isinstance(workspace, PrivateCopy) and needs_patch:
            # A copy has one scratch tree for its checks, so they take turns.
            await stack.enter_async_context(scope.run.locks[f"checks/{workspace.name}"])
            evidence = replace(evidence, patch=await workspace.changes())
        subject = Subject(visit.state.task.text, input_of(visit), evidence, workspace)
        results = await run_redacted_checks(action.checks, subject, scope)
    # A doubt goes to a person once the graph's work has been graded.
    if tested := tuple(each for each in results if each.proof):
        visit.trail.found.append(Evidence(tested=tested))
    missed = [each for each in results if not each.held or _is_still_red(each)]
    failures = [f"{each.label}: {each.detail}" for each in missed]
    return {"passed": not failures, "failures": failures}


def _is_still_red(result: CheckResult) -> bool:
    """Whether tests still fail and none proves the change. A graph can try again before a person is asked."""
    return bool(result.proof and result.proof.still_failing and not result.proof.proven_by)


def _approve(action: Approve, visit: "Visit") -> Json:
    scope, run = visit.scope, visit.scope.run
    if visit.node.name in run.decisions.approved_tools:
        return {"approved": True, "reason": None}
    asked = {"question": run.secrets.redact(visit.render(action.question))}
    name = digest(run.id, scope.step.key, asked)[:8]
    if (decision := run.decisions.on(name)) is None:
        raise Wait([Approval(name, scope.part, visit.agent.name, visit.node.name, asked)])
    return {"approved": decision.approved, "reason": decision.reason}
