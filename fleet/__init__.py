"""Fleet: a runtime for a team of AI agents that live in folders."""

TYPE_CHECKING = False  # Importing `typing` for this would cost more than the rest of the module.
if TYPE_CHECKING:
    from fleet.contracts.errors import ToolError
    from fleet.tools import ToolContext, tool

__all__ = ["ToolContext", "ToolError", "tool"]


def __getattr__(name: str) -> object:
    if name not in __all__:
        raise AttributeError(f"module 'fleet' has no attribute {name!r}")
    from fleet import tools

    return getattr(tools, name)
