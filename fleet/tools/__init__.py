"""The tools that an agent can call: built-in ones, its own, and those of MCP servers.

Only what a user's tool imports is exported here, so that importing the package stays cheap.
"""

from fleet.tools.context import ToolContext
from fleet.tools.decorator import tool
from fleet.types.errors import ToolError

__all__ = ["ToolContext", "ToolError", "tool"]
