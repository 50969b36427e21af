"""A desk's agents as MCP tools, and serving them over stdio."""

import asyncio
import contextlib
import importlib.metadata
import os
import sys
import threading
from collections.abc import AsyncIterator
from typing import Any, cast

import anyio
from mcp import types
from mcp.server import Server
from mcp.server.stdio import stdio_server
from pydantic import TypeAdapter

from fleet.contracts.mcp import Answer
from fleet.contracts.messages import Json
from fleet.contracts.schemas import violations
from fleet.runtime.preflight import LONGEST_GOAL
from fleet.serving.answer import as_text
from fleet.serving.desk import Desk
from fleet.store.steps import dump

ARGUMENTS: Json = {
    "type": "object",
    "properties": {
        "task": {
            "type": "string",
            "description": f"What to do, with all that it needs. At most {LONGEST_GOAL:,} characters.",
        },
        "key": {
            "type": "string",
            "description": "Optional. A call with the same key and task goes on with the same run.",
        },
    },
    "required": ["task"],
    "additionalProperties": False,
}


def mcp_server(desk: Desk) -> Server[Any]:
    answers = TypeAdapter(Answer).json_schema()
    tools = [
        types.Tool(name=name, description=agent.description, input_schema=ARGUMENTS, output_schema=answers)
        for name, agent in desk.agents.items()
    ]

    async def list_tools(context: object, params: object) -> types.ListToolsResult:
        return types.ListToolsResult(tools=tools)

    async def call_tool(context: object, params: types.CallToolRequestParams) -> types.CallToolResult:
        arguments = params.arguments or {}
        if problems := violations(ARGUMENTS, arguments):
            answer = Answer("failed", detail=f"Invalid arguments: {'; '.join(problems)[:500]}")
        else:
            answer = await _to_its_end(desk, params.name, arguments)
        return types.CallToolResult(
            content=[types.TextContent(type="text", text=as_text(answer))],
            structured_content=dump(Answer, answer),
            is_error=answer.status != "accepted",
        )

    version = importlib.metadata.version("fleet-agents")
    return Server("fleet", version=version, on_list_tools=list_tools, on_call_tool=call_tool)


async def serve_stdio(desk: Desk) -> None:
    """Until stdin closes. The SDK moves the protocol off descriptor 1, so no print can reach it."""
    server = mcp_server(desk)
    async with stdio_server(stdin=cast(Any, _lines_of_stdin())) as (incoming, outgoing):
        with contextlib.redirect_stdout(sys.stderr):
            await server.run(incoming, outgoing, server.create_initialization_options())


async def _to_its_end(desk: Desk, name: str, arguments: Json) -> Answer:
    """The SDK cancels every wait of a cancelled call, so the run gets a task in which it can tidy up."""
    run = asyncio.create_task(desk.take(name, arguments["task"], arguments.get("key")))
    try:
        return await asyncio.shield(run)
    finally:
        run.cancel()
        with anyio.CancelScope(shield=True):
            await asyncio.wait([run])


async def _lines_of_stdin() -> AsyncIterator[str]:
    """The SDK's own reader would hold up Ctrl-C until the next line came. Tools find stdin empty."""
    loop, lines = asyncio.get_running_loop(), asyncio.Queue[bytes]()
    wire = os.dup(0)
    with open(os.devnull) as nothing:
        os.dup2(nothing.fileno(), 0)

    def read() -> None:
        with open(wire, "rb") as stream, contextlib.suppress(RuntimeError):  # The loop has closed.
            for line in stream:
                loop.call_soon_threadsafe(lines.put_nowait, line)
            loop.call_soon_threadsafe(lines.put_nowait, b"")

    threading.Thread(target=read, daemon=True).start()
    while line := await lines.get():
        yield line.decode(errors="replace")
