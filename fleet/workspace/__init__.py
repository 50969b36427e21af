"""The user's workspace: private copies of it, the sandbox for commands, and merging patches back."""

from fleet.workspace.copies import PrivateCopy, Workspace, open_workspace
from fleet.workspace.globs import matches
from fleet.workspace.landing import finish_landings, land, resume_landing

__all__ = [
    "PrivateCopy",
    "Workspace",
    "finish_landings",
    "land",
    "matches",
    "open_workspace",
    "resume_landing",
]
