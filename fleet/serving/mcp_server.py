"""The MCP server that offers each served agent as a tool, and its stdio transport."""

import asyncio
import contextlib
import importlib.metadata
import itertools
import os
import sys
import threading
from collections.abc import AsyncIterator
from typing import Any, cast

import anyio
from mcp import types
from mcp.server import Server, ServerRequestContext
from mcp.server.session import ServerSession
from mcp.server.stdio import stdio_server
from pydantic import TypeAdapter

from fleet.runtime.preflight import MAX_GOAL_LENGTH
from fleet.serving.answer import as_text
from fleet.serving.service import AgentService
from fleet.store.serialization import dump
from fleet.types.mcp import Answer
from fleet.types.messages import Json
from fleet.types.schemas import violations

# Hosts give up on a call that stays silent, most of them after 60 s.
PROGRESS_SECONDS = 5
ARGUMENTS: Json = {
    "type": "object",
    "properties": {
        "task": {
            "type": "string",
            "description": f"What to do, with all that it needs. At most {MAX_GOAL_LENGTH:,} characters.",
        },
        "key": {
            "type": "string",
            "description": "Optional. With a key, the run goes on if this call times out. "
            "Call again with the same key and task to get its result.",
        },
    },
    "required": ["task"],
    "additionalProperties": False,
}


def mcp_server(service: AgentService) -> Server[Any]:
    answers = TypeAdapter(Answer).json_schema()
    tools = [
        types.Tool(name=name, description=agent.description, input_schema=ARGUMENTS, output_schema=answers)
        for name, agent in service.agents.items()
    ]

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(
        context: ServerRequestContext[Any], params: types.CallToolRequestParams
    ) -> types.CallToolResult:
        arguments = params.arguments or {}
        if problems := violations(ARGUMENTS, arguments):
            answer = Answer("failed", detail=f"Invalid arguments: {'; '.join(problems)[:500]}")
        else:
            answer = await _run_with_progress(service, params.name, arguments, context.session)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=as_text(answer))],
            structured_content=dump(Answer, answer),
            is_error=answer.status != "accepted",
        )

    version = importlib.metadata.version("fleet-agents")
    return Server("fleet", version=version, on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio(service: AgentService) -> None:
    """Serve until stdin closes. The SDK moves the protocol off descriptor 1, so no print can corrupt it."""
    server = mcp_server(service)
    async with stdio_server(stdin=cast(Any, _lines_of_stdin())) as (incoming, outgoing):
        with contextlib.redirect_stdout(sys.stderr):
            await server.run(incoming, outgoing, server.create_initialization_options())


async def _run_with_progress(
    service: AgentService, name: str, arguments: Json, session: ServerSession
) -> Answer:
    """Wait for the run and report progress. If the caller leaves, only a run with a key goes on."""
    key = arguments.get("key")
    run, progress = service.submit(name, arguments["task"], key)
    try:
        ticks = itertools.count(1)
        while not run.done():
            await session.report_progress(next(ticks), message=str(progress))
            await asyncio.wait([run], timeout=PROGRESS_SECONDS)
        return run.result()
    finally:
        if not key:
            run.cancel()
            # The SDK cancels every wait of a cancelled call, and the run must still tidy up.
            with anyio.CancelScope(shield=True):
                await asyncio.wait([run])


async def _lines_of_stdin() -> AsyncIterator[str]:
    """Yield the lines of stdin, leaving it empty for tools. The SDK's own reader would block Ctrl-C."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()
    descriptor = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def read() -> None:
        with open(descriptor, "rb") as stream, contextlib.suppress(RuntimeError):  # The loop has closed.
            for line in stream:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line.decode(errors="replace")
