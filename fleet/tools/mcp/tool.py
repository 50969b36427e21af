"""Adapting an MCP tool to the toolbox, which needs a signature and a function."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass

from fleet.tools.context import ToolContext
from fleet.tools.mcp.clients import McpClients, result_text, schema_errors
from fleet.tools.mcp.prerequisites import McpError
from fleet.types.errors import ToolError
from fleet.types.mcp import McpTool
from fleet.types.messages import Json


@dataclass(frozen=True, slots=True)
class McpSignature:
    """The counterpart of `Signature` for an MCP tool, whose schema comes from its server."""

    description: str
    schema: Json
    takes_context: bool = True

    def validate(self, arguments: Json) -> Json:
        if problems := schema_errors(self.schema, arguments):
            raise ToolError(problems)
        return arguments


def function_for(tool: McpTool, servers: McpClients, timeout: float) -> Callable[..., Awaitable[str]]:
    """Return a function that calls the tool on its server."""

    async def call(context: ToolContext, /, **arguments: object) -> str:
        try:
            result = await servers.call(tool.server, tool.name, arguments, timeout)
        except McpError as error:
            warning = "" if tool.effect == "read" else "\nThe call may still have taken effect."
            raise ToolError(f"{error}{warning}") from None
        text = result_text(result)
        if result.is_error:
            raise ToolError(text)
        context.add_source(f"{tool.server.name}: {tool.name}", text)
        return text

    return call
