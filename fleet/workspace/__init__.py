"""The user's workspace: private copies of it, the sandbox for commands, and merging patches back."""

from fleet.workspace.copies import PrivateCopy, Workspace, open_workspace
from fleet.workspace.globs import matches
from fleet.workspace.landing import finish_landings, land, resume_landing
from fleet.workspace.sandbox import NoSandbox, sandbox_name

__all__ = [
    "NoSandbox",
    "PrivateCopy",
    "Workspace",
    "finish_landings",
    "land",
    "matches",
    "open_workspace",
    "resume_landing",
    "sandbox_name",
]
