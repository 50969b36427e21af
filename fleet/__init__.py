"""Fleet: a runtime for a team of AI agents that live in folders. Only the names in `__all__` are public."""

TYPE_CHECKING = False  # Importing `typing` for this would cost more than the rest of the module.
if TYPE_CHECKING:
    from fleet.api import Home, load_home
    from fleet.contracts.agent import Budget
    from fleet.contracts.errors import FleetError, ToolError
    from fleet.contracts.messages import Usage
    from fleet.contracts.outcomes import Approval
    from fleet.results import CaseScore, Move, PartReport, Report, Scores
    from fleet.store.events import Event
    from fleet.tools import ToolContext, tool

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
    "api": ("Home", "load_home"),
    "contracts.agent": ("Budget",),
    "contracts.errors": ("FleetError", "ToolError"),
    "contracts.messages": ("Usage",),
    "contracts.outcomes": ("Approval",),
    "results": ("CaseScore", "Move", "PartReport", "Report", "Scores"),
    "store.events": ("Event",),
    "tools": ("ToolContext", "tool"),
}

if not TYPE_CHECKING:  # Or a type checker would take any misspelt name.

    def __getattr__(name: str) -> object:
        import importlib

        for module, names in _MODULES.items():
            if name in names:
                return getattr(importlib.import_module(f"fleet.{module}"), name)
        raise AttributeError(f"module 'fleet' has no attribute {name!r}")

    def __dir__() -> list[str]:
        return __all__
