"""Landing a patch on a branch: as one commit, exactly once, or not at all.

The commit's id is journaled before the branch moves, so a resume can ask git whether it did.
"""

import contextlib
from collections.abc import AsyncIterator, Callable

from fleet.store import keys, kinds
from fleet.store.records import Conflict, Landed
from fleet.store.steps import Step
from fleet.types.errors import FleetError
from fleet.types.work import Patch
from fleet.workspace.branch import Branch
from fleet.workspace.branch_ref import BranchRef
from fleet.workspace.copies import PrivateCopy, Workspace
from fleet.workspace.git_writer import GitError
from fleet.workspace.landing import Recheck, locked, recheck_on
from fleet.workspace.tree import Snapshot, compare, patched

# Gives a commit's message. It is told whether the commit's files differ from those that were judged.
Message = Callable[[bool], str]
_MOST_TRIES = 5


@contextlib.asynccontextmanager
async def open_branch(workspace: Workspace, name: str, step: Step) -> AsyncIterator[Branch]:
    """Yield a branch of the workspace's repository, after settling any commit that a kill cut short."""
    ref = await workspace.exclusively(lambda: BranchRef(workspace.origin, name))
    start = await (step / keys.BRANCH).once(kinds.BRANCH, lambda: workspace.exclusively(ref.start))
    for record in list(step.records(kinds.COMMIT)):
        landed = step.at(record.key).parent / keys.LANDED
        if not landed.done and record.value.commit and ref.contains(record.value.commit):
            await landed.record(kinds.LANDED, record.value)
    made = [each.commit for each in step.values(kinds.LANDED) if each.commit]
    branch = Branch(workspace.context, ref, made[-1] if made else start)
    try:
        await branch.open()
        if mismatch := await branch.exclusively(branch.mismatch):
            raise FleetError(f"--branch: {mismatch} Make the two agree.")
        yield branch
    finally:
        await branch.discard()


async def commit_patch(
    copy: PrivateCopy, patch: Patch, branch: Branch, step: Step, recheck: Recheck | None, message: Message
) -> Landed | Conflict:
    """Commit a copy's patch to the branch. Calling it again, even after a crash, gives the same result.

    If a checkout of the commit would differ from the copy, `recheck` gets it and returns a failure or None.
    """
    async with locked(branch, branch.origin):
        if earlier := (step / keys.CONFLICT).read(kinds.CONFLICT) or (step / keys.LANDED).read(kinds.LANDED):
            return earlier
        outcome = None
        for _ in range(_MOST_TRIES):
            if outcome := await _try_commit(copy, patch, branch, step, recheck, message):
                break
        outcome = outcome or Conflict(f"{branch.ref.name} kept moving while the checks ran.")
        if isinstance(outcome, Conflict):
            await (step / keys.CONFLICT).record(kinds.CONFLICT, outcome)
        else:
            await (step / keys.LANDED).record(kinds.LANDED, outcome)
        await branch.snapshot()
        return outcome


async def _try_commit(
    copy: PrivateCopy, patch: Patch, branch: Branch, step: Step, recheck: Recheck | None, message: Message
) -> Landed | Conflict | None:
    """Commit on top of the branch as it is now. Return None if someone else moved it first."""
    if refused := copy.refused(patch):
        return Conflict(f"{refused} is protected or outside the workspace.")
    parent, tip, merged = await branch.rebase(patch)
    if isinstance(merged, Conflict):
        return merged
    if not merged:
        return Landed()
    written = await branch.exclusively(lambda: _write_tree(branch, parent, merged))
    if isinstance(written, Conflict):
        return written
    tree, stored = written
    if refused := copy.refused(stored):
        return Conflict(f"Git's attributes would change {refused}, which is read-only.")
    differs = patched(parent.files, stored) != patched(copy.base.files, patch)
    if differs and recheck and (failed := await recheck_on(parent, stored, branch, step, recheck)):
        return failed
    if mismatch := await branch.exclusively(branch.mismatch):
        return Conflict(mismatch)
    words, text = ("commit-tree", "--no-gpg-sign", "-p", parent.commit, tree), message(differs).encode()
    commit = await branch.exclusively(lambda: branch.ref.git.run(*words, given=text))
    await (step / keys.COMMIT).record(kinds.COMMIT, Landed(stored, commit))
    return Landed(stored, commit) if await branch.exclusively(lambda: branch.ref.move(tip, commit)) else None


def _write_tree(branch: Branch, parent: Snapshot, patch: Patch) -> tuple[str, Patch] | Conflict:
    """Write the commit's tree. Return its id, and the patch as a checkout of it would give it back."""
    try:
        if tree := branch.trees.write(parent.commit, patch):
            return tree, compare(parent.files, branch.trees.read(tree).files)
    except GitError as error:
        return Conflict(branch.context.keys.redact(str(error)))
    return Conflict("Git would store none of these changes, because of its line ends or filters.")
