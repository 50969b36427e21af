"""Doing a task, in the way that suits the agent's checks and tools."""

import re
from dataclasses import replace

from fleet.contracts.agent import ORCHESTRATOR_TOOLS, SKILL_TOOL
from fleet.contracts.messages import Prompt, Reply, Request, Working
from fleet.models.embedded import plain
from fleet.models.embedded.client import Client
from fleet.models.embedded.small.finding import named_files
from fleet.models.embedded.small.fixing import fix
from fleet.models.embedded.small.quoting import quote
from fleet.models.embedded.small.reporting import asks_for, findings, main_tool
from fleet.models.embedded.small.sources import open_found, open_sources, reader_among
from fleet.models.embedded.small.steps import Steps, Turn
from fleet.models.embedded.small.words import turns
from fleet.prompts import excerpt, render

REPLY_TOKENS = 600
INSTRUCTION_CHARACTERS = 700
REFUSAL = "Cannot:"

_ASIDE = {*ORCHESTRATOR_TOOLS, SKILL_TOOL}
# A short order to rework a text, with no colon or quotation mark that could bring that text in.
_NO_MATERIAL = re.compile(
    r"(?:please )?(?:summari[sz]e|rewrite|translate|proofread|shorten|write up) "
    r"(?:the|this|that|it|my|our)\b[^:\"“'\n]{0,60}",
    re.IGNORECASE,
)


async def work(client: Client, job: Working, request: Request) -> Reply:
    steps, task = Steps(request), job.task.text
    tools = [tool for tool in request.tools if tool.name not in _ASIDE]
    main = main_tool(tools, _brief(request), task)
    try:
        if job.output_schema is None:
            if "tests_pass" in job.checks and {"read_file", "write_file"} <= steps.granted:
                return await fix(client, job, steps)
            if "quotes_in_sources" in job.checks and {"read_file", "web_fetch"} & steps.granted:
                return await quote(client, job, steps, open_sources(steps, task))
            if "quotes_in_sources" in job.checks and main and (reader := reader_among(tools)):
                return await quote(client, job, steps, open_found(steps, findings(steps, main, task), reader))
            if "facts_in_sources" in job.checks and main:
                found = findings(steps, main, task)
                # A retry, or a task for a second tool, needs more than the first tool's words.
                if not (job.task.feedback or any(asks_for(task, tool) for tool in tools if tool != main)):
                    return Reply(found)
            # Shown how to decline, a graph's step would give its refusal as its result.
            if "park_item" in steps.granted and not tools:
                return await _draft(client, job, request, steps)
        return await _act(client, job, request, steps)
    except Turn as turn:
        return turn.reply


async def _draft(client: Client, job: Working, request: Request, steps: Steps) -> Reply:
    if not job.task.inputs and _NO_MATERIAL.fullmatch(job.task.text.strip()):
        steps.decline("The task does not include the text to work from. Put it in the task.")
    chat = turns("draft", instructions=_brief(request), task=job.task, refusal=REFUSAL)
    reply = await client.write(chat, REPLY_TOKENS)
    if reply.text.startswith(REFUSAL):
        steps.decline(reply.text.removeprefix(REFUSAL).strip() or "The task gives nothing to work with.")
    return reply


async def _act(client: Client, job: Working, request: Request, steps: Steps) -> Reply:
    if "read_file" in steps.granted and not steps.results("read_file"):
        for path in named_files(steps, job.task.text):
            steps.call("read_file", path=path)
    # Offered a way out from the start, the model takes it. So it may park only once a call has failed.
    failed = any(result.is_error for _, result in steps.made)
    tools = tuple(tool for tool in request.tools if failed or tool.name != "park_item")
    fields = (job.output_schema or {}).get("properties")
    messages = (Prompt(render("small/act", task=job.task, fields=fields)), *request.messages[1:])
    short = Request(_brief(request), messages, tools, job.output_schema)
    reply = await plain.answer(client, short, REPLY_TOKENS)
    for call in reply.calls:
        if call.name == "park_item":
            steps.decline(call.arguments.get("reason") or "A tool call failed.")
        if any(arguments == call.arguments for arguments, _ in steps.results(call.name)):
            # It is going round in circles, so it has all that it will get.
            return await plain.answer(client, replace(short, tools=()), REPLY_TOKENS)
    return reply


def _brief(request: Request) -> str:
    """The instructions' first paragraph of prose. A small model reads slowly, and loses its way in more."""
    paragraphs = [each.strip() for each in request.system.replace("\r\n", "\n").split("\n\n")]
    prose = (each for each in paragraphs if each and not (each[0] == "#" and "\n" not in each))
    whole = request.system.strip()
    return (
        whole if len(whole) <= INSTRUCTION_CHARACTERS else excerpt(next(prose, whole), INSTRUCTION_CHARACTERS)
    )
