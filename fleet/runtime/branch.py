"""Putting a run on the branch that `--branch` names."""

import contextlib
from collections.abc import AsyncIterator
from dataclasses import replace
from pathlib import Path

from fleet.loop.scope import Scope
from fleet.types.errors import FleetError
from fleet.types.run_request import RunRequest
from fleet.types.text import listed
from fleet.types.thread import Thread
from fleet.workspace.branch_ref import BranchRef
from fleet.workspace.committing import open_branch


def require_usable_branch(request: RunRequest) -> None:
    """Raise `FleetError` if the run names a branch that it could not commit to."""
    if request.branch is None:
        return
    if not request.apply:
        raise FleetError(
            "Give --branch or --no-apply, not both. Neither changes your files: "
            "one leaves commits, and the other a patch."
        )
    BranchRef(Path(request.workspace).resolve(), request.branch).require_usable()


def branch_to_follow(earlier: RunRequest, thread: Thread, workspace: Path) -> str | None:
    """Return the branch that a follow-up to `earlier` goes on with, or None if it works on the files.

    It works on the files once the user has checked the branch out, or has deleted it.
    """
    name, folder = earlier.branch, workspace.resolve()
    if name is None or Path(earlier.workspace).resolve() != folder:
        return None
    ref = BranchRef(folder, name)
    # A branch is created with its first commit, so one that has had none is not missing.
    had_commits = any(run.branch == name and run.changes == "branch" for run in thread.runs)
    return None if ref.is_checked_out_here() or (had_commits and ref.tip() is None) else name


@contextlib.asynccontextmanager
async def on_branch(scope: Scope) -> AsyncIterator[Scope]:
    """Yield the run's top scope with its branch as the workspace, or unchanged if it names none."""
    name = scope.run.request.branch
    if name is None:
        yield scope
        return
    async with open_branch(scope.workspace, name, scope.step) as branch:
        bounds = branch.context.bounds
        edited = await branch.exclusively(branch.ref.uncommitted)
        if edited := [path for path in edited if not bounds.protects(path.removesuffix("/"))]:
            text = f"Agents work on what {name} holds, without your uncommitted changes to {listed(edited)}."
            scope.emit("notice", text=scope.run.secrets.redact(text))
        yield replace(scope, workspace=branch)
