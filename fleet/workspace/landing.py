"""Landing: merging an accepted patch into its target, completely and exactly once, or not at all.

The merged patch is journaled as an intent before the first file is written, so a resume can finish it.
"""

import asyncio
import contextlib
import fcntl
import os
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from fleet.store import keys, kinds
from fleet.store.records import Conflict, Landed, LandingIntent
from fleet.store.steps import Step
from fleet.types.work import Patch
from fleet.workspace.branch import Branch
from fleet.workspace.copies import PrivateCopy, Workspace
from fleet.workspace.patching import apply_patch, rebase_patch, undo_patch
from fleet.workspace.tree import Snapshot

Recheck = Callable[[PrivateCopy, Patch], Awaitable[str | None]]
_MOST_RECHECKS = 3


async def land(
    copy: PrivateCopy, patch: Patch, into: Workspace, step: Step, recheck: Recheck | None = None
) -> Landed | Conflict:
    """Merge a copy's patch into `into`. Calling it again, even after a crash, gives the same result.

    If `into` has changed since the fork, `recheck` gets the combined tree and returns a failure or None.
    """
    assert not isinstance(into, Branch), "a branch takes commits"
    async with locked(into, into.root):
        if outcome := await _resume(into, step):
            return outcome
        await _catch_up(into, step)
        merged = await _rebase_and_recheck(copy, patch, into, step, recheck)
        if isinstance(merged, Conflict):
            return await _record_conflict(step, merged)
        await (step / keys.INTENT).record(kinds.INTENT, LandingIntent(into.name, merged))
        return await _finish(into, step, merged)


async def resume_landing(into: Workspace, step: Step) -> Landed | Conflict | None:
    """Finish a landing from the journal alone, or apply it again to a copy. None if it never began."""
    async with locked(into, into.root):
        return await _resume(into, step)


async def finish_landings(into: Workspace, step: Step) -> None:
    """Give a workspace the landings journaled under `step` that it lacks. Call it before anyone reads it."""
    for intent in step.records(kinds.INTENT):
        if intent.value.target == into.name:
            await resume_landing(into, step.at(intent.key).parent)


async def recheck_on(
    base: Snapshot, patch: Patch, into: Workspace, step: Step, recheck: Recheck
) -> Conflict | None:
    """Run `recheck` in a copy of `base` with the patch applied. Return its failure as a conflict, or None."""
    combined = await into.copy_of(base, f"combined/{step.key}", patch)
    try:
        failure = await recheck(combined, patch)
    finally:
        await combined.discard()
    return None if failure is None else Conflict(failure)


async def _rebase_and_recheck(
    copy: PrivateCopy, patch: Patch, into: Workspace, step: Step, recheck: Recheck | None
) -> Patch | Conflict:
    """Return the patch rebased on the target, after `recheck` has passed on the result, or a conflict."""
    if refused := copy.refused(patch):
        return Conflict(f"{refused} is protected or outside the workspace.")
    merged = await _rebase(into, patch)
    for _ in range(_MOST_RECHECKS):
        if isinstance(merged, Conflict) or not merged or not recheck:
            return merged
        now = await into.snapshot()
        if now.files == copy.base.files:
            return merged
        if failed := await recheck_on(now, merged, into, step, recheck):
            return failed
        # The user may have saved one of these files while the checks ran.
        checked, merged = merged, await _rebase(into, patch)
        if merged == checked:
            return merged
    return Conflict("The same files kept changing in the workspace while the checks ran.")


async def _resume(into: Workspace, step: Step) -> Landed | Conflict | None:
    if (step / keys.INTENT).done and _lacks(into, step):
        await _catch_up(into, step)
    return (step / keys.CONFLICT).read(kinds.CONFLICT) or (step / keys.LANDED).read(kinds.LANDED)


async def _catch_up(into: Workspace, step: Step) -> None:
    """Apply the journaled landings that the target lacks, in their original order, up to this step's own.

    The workspace lacks at most the one that a crash cut short. A copy that was forked again lacks them all.
    """
    journal = step.journal
    for intent in step.history(kinds.INTENT, into.caught_up[journal]):
        if intent is None:  # A restart forgets the landings of an unfinished attempt.
            into.caught_up[journal] += 1
            continue
        earlier = step.at(intent.key).parent
        if intent.value.target == into.name and _lacks(into, earlier):
            await _finish(into, earlier, intent.value.patch)
        into.caught_up[journal] += 1
        if earlier.key == step.key:
            return


def _lacks(into: Workspace, step: Step) -> bool:
    if (step / keys.CONFLICT).done:
        return False
    return step.key not in into.landed if isinstance(into, PrivateCopy) else not (step / keys.LANDED).done


async def _finish(into: Workspace, step: Step, patch: Patch) -> Landed | Conflict:
    """Write a journaled patch. Its files may be written already, or edited by the user since a crash."""
    root, blobs = into.root, into.context.blobs
    if isinstance(into, PrivateCopy):
        await into.exclusively(lambda: apply_patch(root, patch, blobs))
        into.landed.add(step.key)
    elif conflict := await into.exclusively(lambda: _write_or_undo(into, patch)):
        return await _record_conflict(step, conflict)
    if not (step / keys.LANDED).done:
        await (step / keys.LANDED).record(kinds.LANDED, Landed(patch))
    return Landed(patch)


def _write_or_undo(into: Workspace, patch: Patch) -> Conflict | None:
    root, blobs = into.root, into.context.blobs
    left = rebase_patch(root, patch, blobs)
    if isinstance(left, Conflict):
        apply_patch(root, undo_patch(root, patch, blobs), blobs)
        return left
    # Deletions that are done already may still have an empty folder to clear.
    deletions = {change for change in patch if not change.after}
    apply_patch(root, (*deletions.difference(left), *left), blobs)
    return None


async def _rebase(into: Workspace, patch: Patch) -> Patch | Conflict:
    return await into.exclusively(lambda: rebase_patch(into.root, patch, into.context.blobs))


async def _record_conflict(step: Step, conflict: Conflict) -> Conflict:
    await (step / keys.CONFLICT).record(kinds.CONFLICT, conflict)
    return conflict


@contextlib.asynccontextmanager
async def locked(into: Workspace, place: Path) -> AsyncIterator[None]:
    """Lock the target, and the folder `place` against other processes. That leaves no file."""
    async with into.landing:
        folder = await into.exclusively(lambda: os.open(place, os.O_RDONLY))
        try:
            while _is_locked_elsewhere(folder):
                await asyncio.sleep(0.02)
            yield
        finally:
            os.close(folder)


def _is_locked_elsewhere(folder: int) -> bool:
    try:
        fcntl.flock(folder, fcntl.LOCK_EX | fcntl.LOCK_NB)
    except OSError as error:
        # Any other error is a network disk that cannot lock a folder.
        return isinstance(error, BlockingIOError)
    return False
