"""Built-in tools, an agent's own tools, and the policy that grants them."""

from fleet.tools.calling import call_function
from fleet.tools.loading import load_function

__all__ = ["call_function", "load_function"]
