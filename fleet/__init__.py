"""Fleet: a runtime for a team of AI agents that live in folders. Only the names in `__all__` are public."""

TYPE_CHECKING = False  # Importing `typing` for this would cost more than the rest of the module.
if TYPE_CHECKING:
    from fleet.api import Home, load_home
    from fleet.results import CaseScore, Move, PartReport, Report, Scores
    from fleet.store.events import Event
    from fleet.tools import ToolContext, tool
    from fleet.types.agent import Budget
    from fleet.types.errors import FleetError, ToolError
    from fleet.types.messages import Usage
    from fleet.types.outcomes import Approval

__all__ = [
    "Approval",
    "Budget",
    "CaseScore",
    "Event",
    "FleetError",
    "Home",
    "Move",
    "PartReport",
    "Report",
    "Scores",
    "ToolContext",
    "ToolError",
    "Usage",
    "load_home",
    "tool",
]

_MODULES = {
    "fleet.api": ("Home", "load_home"),
    "fleet.types.agent": ("Budget",),
    "fleet.types.errors": ("FleetError", "ToolError"),
    "fleet.types.messages": ("Usage",),
    "fleet.types.outcomes": ("Approval",),
    "fleet.results": ("CaseScore", "Move", "PartReport", "Report", "Scores"),
    "fleet.store.events": ("Event",),
    "fleet.tools": ("ToolContext", "tool"),
}

if not TYPE_CHECKING:  # Or a type checker would take any misspelt name.

    def __getattr__(name: str) -> object:
        import importlib

        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(module), name)
        raise AttributeError(f"module 'fleet' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
