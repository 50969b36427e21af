"""Built-in tools, an agent's own tools, and the policy that grants them."""

from fleet.tools.calling import call_function
from fleet.tools.context import ToolContext
from fleet.tools.decorator import tool
from fleet.tools.loading import load_function
from fleet.tools.toolbox import Invocation, Toolbox
from fleet.types.errors import ToolError

__all__ = [
    "Invocation",
    "ToolContext",
    "ToolError",
    "Toolbox",
    "call_function",
    "load_function",
    "tool",
]
