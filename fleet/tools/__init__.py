"""Built-in tools, an agent's own tools, and the policy that grants them."""

from fleet.tools.calling import call_function
from fleet.tools.context import ParkRequest, ToolContext
from fleet.tools.decorator import tool
from fleet.tools.loading import load_function
from fleet.tools.toolbox import Invocation, Toolbox, ToolOutcome
from fleet.types.errors import ToolError

__all__ = [
    "Invocation",
    "ParkRequest",
    "ToolContext",
    "ToolError",
    "ToolOutcome",
    "Toolbox",
    "call_function",
    "load_function",
    "tool",
]
