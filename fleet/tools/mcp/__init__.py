"""Fleet as an MCP client. The SDK is an extra, and is imported only when a server is reached."""

from fleet.tools.mcp.servers import Servers
from fleet.tools.mcp.set_up import ServerError, require_sdk, require_set_up

__all__ = ["ServerError", "Servers", "require_sdk", "require_set_up"]
