"""Deciding whether an agent needs a private copy of the workspace, and setting one up."""

from dataclasses import replace

from fleet.checks import command_checks
from fleet.loop.scope import Scope
from fleet.store import keys
from fleet.store.records import Conflict
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.work import Task
from fleet.workspace import PrivateCopy, finish_landings
from fleet.workspace.patching import rebase_patch


def needs_copy(agent: Agent, home: HomeConfig) -> bool:
    """Return whether the agent, or one that it can call, writes files or has a check that runs a command."""
    return any(member.writes_files or command_checks(member.checks) for member in home.team(agent.name))


async def enter_copy(scope: Scope) -> tuple[PrivateCopy, Scope]:
    """Return a copy of the scope's workspace, with its earlier landings, and a scope that works in it."""
    copy, copy_scope, _ = await enter_attempt(Task(""), scope)
    return copy, copy_scope


async def enter_attempt(task: Task, scope: Scope) -> tuple[PrivateCopy, Scope, Task]:
    """As `enter_copy`, but start from the changes that a retry keeps, and return the task too.

    The kept changes are merged with whatever has reached the workspace since. If they conflict with it, none
    is kept. The returned task names the changes that really were kept.
    """
    copy = await scope.workspace.fork(scope.step.key or keys.RUN_COPY)
    if task.feedback and (earlier := task.kept):
        merged = await copy.exclusively(lambda: rebase_patch(copy.root, earlier, copy.context.blobs))
        kept = () if isinstance(merged, Conflict) or copy.refused(merged) else merged
        await copy.restore(kept)
        task = replace(task, feedback=replace(task.feedback, kept=kept))
    copy_scope = replace(scope, workspace=copy)
    await finish_landings(copy, scope.step)
    return copy, copy_scope, task
