"""Fleet as an MCP client. The SDK is an extra, and is imported only when a server is reached."""

from fleet.tools.mcp.clients import McpClients
from fleet.tools.mcp.prerequisites import McpError, require_prerequisites, require_sdk

__all__ = ["McpClients", "McpError", "require_prerequisites", "require_sdk"]
