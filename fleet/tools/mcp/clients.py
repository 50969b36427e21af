"""The MCP client for a run: listing servers' tools, calling them and reading their results."""

import asyncio
import contextlib
import json
from collections.abc import Collection, Mapping
from pathlib import Path
from typing import TYPE_CHECKING

from fleet.parsing.names import unknown
from fleet.tools.mcp.prerequisites import McpError, require_prerequisites
from fleet.types.mcp import McpServer
from fleet.types.messages import Json, ToolSpec
from fleet.types.schemas import violations

if TYPE_CHECKING:
    from mcp import Client
    from mcp.types import CallToolResult, ContentBlock, Tool

    from fleet.tools.mcp.connection import McpConnection


class McpClients:
    """A run's connections to MCP servers. Each opens when it is first needed, and all close with the run."""

    def __init__(self, env: Mapping[str, str], workspace: Path) -> None:
        self._env, self._workspace = env, workspace
        self._current: dict[McpServer, McpConnection] = {}
        self._opened: list[McpConnection] = []
        self._offered: dict[McpServer, dict[str, Tool]] = {}

    async def describe(self, server: McpServer, tools: Collection[str]) -> tuple[ToolSpec, ...]:
        """Return the server's descriptions of these tools. Its hints about their effects are ignored."""
        offered = await self._list(server)
        for name in tools:
            if name not in offered:
                raise McpError(f"{server} lacks what policy.yaml grants: {unknown('tool', name, offered)}")
        return tuple(
            ToolSpec(name, offered[name].description or "", offered[name].input_schema) for name in tools
        )

    async def call(
        self, server: McpServer, tool: str, arguments: Json, timeout: float | None
    ) -> "CallToolResult":
        """Call a tool. Raise `McpError` if the call fails or its result does not fit the output schema."""
        # A resumed run has the tools' descriptions from its journal, and has not listed them.
        listed = (self._offered.get(server) or await self._list(server)).get(tool)
        schema = listed.output_schema if listed else None

        async def checked_call(client: "Client") -> "CallToolResult":
            result = await client.call_tool(tool, arguments)
            if (
                schema
                and not result.is_error
                and (problems := schema_errors(schema, result.structured_content))
            ):
                raise ValueError(f"the result of {tool} does not fit its output schema: {problems}")
            return result

        return await self._connection(server).use(checked_call, timeout)

    async def aclose(self) -> None:
        await asyncio.gather(*(connection.close() for connection in self._opened))

    async def _list(self, server: McpServer) -> dict[str, "Tool"]:
        self._offered[server] = await self._connection(server).use(_list_tools, server.start_timeout)
        return self._offered[server]

    def _connection(self, server: McpServer) -> "McpConnection":
        if server not in self._current or self._current[server].ended:
            require_prerequisites(server, self._env)
            from fleet.tools.mcp.connection import McpConnection

            self._current[server] = McpConnection(server, self._env, self._workspace)
            self._opened.append(self._current[server])
        return self._current[server]


def schema_errors(schema: Json, value: object) -> str:
    """Describe how a value breaks a server's schema. Empty if it fits, or if a pattern is unsupported."""
    import regex

    # `regex` lacks a few forms of ECMA-262, such as `[^]`.
    with contextlib.suppress(regex.error):
        return "; ".join(violations(schema, value))
    return ""


def result_text(result: "CallToolResult") -> str:
    """Return the result of an MCP call as text for a model."""
    if not result.content and result.structured_content is not None:
        return json.dumps(result.structured_content, ensure_ascii=False)
    return "\n".join(map(_block_text, result.content))


def _block_text(block: "ContentBlock") -> str:
    if block.type == "text":
        return block.text
    if block.type == "resource_link":
        return f"[a link to {block.uri}]"
    text = getattr(block.resource, "text", None) if block.type == "resource" else None
    return f"[{block.type} content, which cannot be shown]" if text is None else text


async def _list_tools(client: "Client") -> dict[str, "Tool"]:
    offered, cursor = {}, None
    while True:
        page = await client.list_tools(cursor=cursor)
        for tool in page.tools:
            offered[tool.name] = tool
        if not (cursor := page.next_cursor):
            return offered
