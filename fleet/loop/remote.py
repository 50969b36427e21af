"""Running one attempt of a remote agent, by calling the `fleet serve` that offers it."""

import json
import secrets
import time

from fleet.loop.scope import Scope
from fleet.loop.specialist import read_output
from fleet.prompts import render
from fleet.store import keys, kinds
from fleet.store.records import ToolCallRecord, ToolOutcome
from fleet.store.serialization import dump, load
from fleet.tools.mcp import McpError
from fleet.tools.mcp.clients import result_text
from fleet.types.agent import Agent
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.mcp import Answer, Remote
from fleet.types.outcomes import RESUMABLE_REASONS, Halt, Result
from fleet.types.work import Task

# Characters for inputs and feedback to share, which leaves most of a served agent's limit to the task.
CONTEXT_CHARACTERS = 90_000


async def call_remote(agent: Agent, remote: Remote, task: Task, scope: Scope) -> Result:
    """Send the task to the remote agent, and return its answer as a result."""
    try:
        answer = await _answer(agent, remote, task, scope)
    except McpError as error:
        raise Stop(Reason.REMOTE_ERROR, scope.run.secrets.redact(str(error))) from None
    if answer.output is None:
        return Result(halt=_halt(remote, answer))
    try:
        return Result(read_output(answer.output, agent.output_schema))
    except InvalidReply as error:
        return Result(answer.output, halt=Halt(Reason.FAILED_GRADING, str(error)))


async def _answer(agent: Agent, remote: Remote, task: Task, scope: Scope) -> Answer:
    step, run = (scope / keys.REMOTE).step, scope.run
    if ran := step.read(kinds.TOOL):
        return load(Answer, json.loads(ran.outcome.content))
    run.ledger.require_room(scope.payers)
    schema = agent.output_schema and json.dumps(agent.output_schema)
    arguments = {
        "task": run.secrets.redact(render("remote", task=task, schema=schema, room=CONTEXT_CHARACTERS))
    }
    # With the same key, the server continues an interrupted or waiting run instead of starting another.
    key = await (step / keys.REMOTE_KEY).once(kinds.REMOTE_KEY, _new_key)
    scope.emit("notice", text=f"calling {remote.server}")
    started, minutes = time.monotonic(), agent.limits.minutes
    result = await run.servers.call(
        remote.server, remote.agent, {**arguments, "key": key}, minutes and minutes * 60
    )
    seconds = time.monotonic() - started
    run.ledger.charge_time(scope.payers, seconds)
    try:
        answer = run.secrets.redact_json(load(Answer, result.structured_content))
    except ValueError:
        said = run.secrets.redact(result_text(result))[:500]
        raise McpError(f"{remote.server} did not answer as `fleet serve` does. It said: {said}") from None
    if answer.output is not None or _halt(remote, answer).reason not in RESUMABLE_REASONS:
        outcome = ToolOutcome(json.dumps(dump(Answer, answer), ensure_ascii=False), answer.output is None)
        await step.record(
            kinds.OUTSIDE,
            ToolCallRecord(remote.agent, arguments, outcome, None, scope.payers),
            seconds,
        )
    return answer


async def _new_key() -> str:
    return secrets.token_hex(16)


def _halt(remote: Remote, answer: Answer) -> Halt:
    """Convert a failed answer to a halt that is not retried, as the remote side has already retried."""
    if answer.status != "parked" or answer.reason in RESUMABLE_REASONS:
        reason = Reason.REMOTE_ERROR
    else:
        reason = Reason.DECLINED if answer.reason == Reason.DECLINED else Reason.AGENT_ERROR
    run = f" in its run {answer.run_id}" if answer.run_id else ""
    return Halt(reason, f"{remote.server} answered {answer.status}{run}. {answer.detail}")
