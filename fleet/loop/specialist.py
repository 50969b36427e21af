"""Running one attempt of a specialist: an agent that does a task itself, with its tools."""

import json
import re

from fleet.loop.conventions import Conventions, paths_in
from fleet.loop.converse import Query, ReplyTooLong, converse, prompt_capacity
from fleet.loop.scope import Scope
from fleet.loop.text_calls import CallAsText, refuse_call_as_text
from fleet.loop.tool_runner import ToolRunner
from fleet.models import decode, find_json
from fleet.prompts import render
from fleet.types.agent import Agent
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.messages import Json
from fleet.types.outcomes import Halt, Result, Wait
from fleet.types.schemas import violations
from fleet.types.work import Task

FENCED = re.compile(r"```\w*\r?\n(.*)```", re.DOTALL)


async def run_specialist(agent: Agent, task: Task, scope: Scope, overview: str = "") -> Result:
    """Run one attempt at a task. `overview` describes the project, for an agent that changes it."""
    redact = scope.run.secrets.redact
    try:
        calls = ToolRunner(agent, scope)
    except Stop as stop:  # An own tool failed to load, and its error may hold a secret.
        raise Stop(stop.reason, redact(stop.detail)) from None
    output, halt = "", None
    try:
        await calls.connect(agent.grants)
        output = await converse(agent, _build_query(agent, task, calls, scope, overview), scope, calls)
    except Wait as wait:
        return Result(evidence=calls.evidence, approvals=wait.approvals)
    except Stop as stop:
        halt = Halt(stop.reason, redact(stop.detail))
    except InvalidReply as error:
        reason = Reason.LIMIT if isinstance(error, ReplyTooLong) else Reason.FAILED_GRADING
        detail = f"{error} {error.advice}" if isinstance(error, CallAsText) else str(error)
        output, halt = error.text, Halt(reason, detail)
    await calls.catch_up()
    return Result(output, calls.evidence, halt)


def _build_query(agent: Agent, task: Task, calls: ToolRunner, scope: Scope, overview: str) -> Query[str]:
    schema, room = agent.output_schema, prompt_capacity(agent, scope)
    conventions = Conventions(agent, scope, room)
    briefing = f"{overview}\n\n{conventions.prompt(paths_in(task))}".strip()

    def read(text: str) -> str:
        # An output whose schema has `name` may look like a call, and be what was asked for.
        if "name" not in (schema or {}).get("properties", ()):
            refuse_call_as_text(text, [spec.name for spec in calls.specs])
        return read_output(text, schema)

    return Query(
        render("task", task=task, schema=schema and json.dumps(schema), briefing=briefing, room=room),
        read,
        # Many servers call no tools once they are held to a schema. A small model's calls are in its schema.
        schema=None if calls.specs and not agent.model.small else schema,
        minutes=agent.limits.minutes,
        addendum=lambda: conventions.prompt(calls.paths),
    )


def read_output(text: str, schema: Json | None) -> str:
    """Return a reply's text or, if there is a schema, the valid JSON in it. Raises `InvalidReply`."""
    if not text.strip():
        raise InvalidReply("The reply was empty.")
    if schema is None:
        return text
    try:
        value = decode(fenced[1] if (fenced := FENCED.fullmatch(text.strip())) else text)
    except ValueError:
        value = find_json(text)
    if problems := violations(schema, value):
        raise InvalidReply(f"The reply does not fit the schema: {'; '.join(problems)}")
    return json.dumps(value, ensure_ascii=False)
