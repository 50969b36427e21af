"""Landing a patch, and running command checks again if the workspace changed during the attempt."""

from collections.abc import Awaitable, Callable, Iterable

from fleet.checks import Subject, command_checks
from fleet.gate.doubts import is_approved
from fleet.gate.judge import run_redacted_checks
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.store.records import CheckedBy, Conflict, Landed
from fleet.types.checks import TESTS_PASS, Check, CheckResult
from fleet.types.work import Evidence, Patch
from fleet.workspace import PrivateCopy, land
from fleet.workspace.branch import Branch
from fleet.workspace.committing import Message, commit_patch


async def land_checked(
    copy: PrivateCopy,
    patch: Patch,
    agents: Iterable[str],
    scope: Scope,
    message: Message | None = None,
    on_miss: Callable[[], Awaitable[None]] | None = None,
) -> Landed | Conflict:
    """Land a patch. If the workspace has changed, the merged files must first pass the command checks.

    The checks are those of `agents`, and those of the parts that landed during the attempt. If the
    workspace is a branch, the patch becomes a commit with this `message`. `on_miss` is called before a
    failed check becomes a conflict, and raises if the fault is not the patch's.
    """
    proof = CheckedBy(scope.workspace.name, tuple(sorted(agents)))
    own = _commands(proof.agents, scope)
    if own and not (scope.step / keys.PROOF).done:
        await (scope.step / keys.PROOF).record(kinds.PROOF, proof)

    async def recheck(combined: PrivateCopy, merged: Patch) -> str | None:
        results = await _run(own, combined, merged, scope)
        if theirs := [each for each in _commands(_landed_since(copy, scope), scope) if each not in own]:
            # Their checks ask what changed, so they are shown both patches as one.
            both = await combined.changes_since(copy)
            merged_copy = await copy.sibling("both", both)
            try:
                results += await _run(theirs, merged_copy, both, scope)
            finally:
                await merged_copy.discard()
        missed = [f"{each.label}: {each.detail}" for each in results if not each.held]
        if missed and on_miss:
            await on_miss()
        doubts = (each.doubt for each in results if each.doubt and not is_approved(each.doubt, scope))
        return "\n".join([*missed, *(f"{TESTS_PASS}: {'; '.join(each.reasons)}." for each in doubts)]) or None

    step, checking = scope.step / keys.LANDING, recheck if _commands(scope.run.home.agents, scope) else None
    if isinstance(scope.workspace, Branch):
        assert message, "a commit needs a message"
        return await commit_patch(copy, patch, scope.workspace, step, checking, message)
    return await land(copy, patch, scope.workspace, step, checking)


def _landed_since(copy: PrivateCopy, scope: Scope) -> list[str]:
    """Return the agents whose checked changes landed after this copy was made."""
    agents: list[str] = []
    for record in scope.step.root.records(kinds.PROOF):
        proof = record.value
        landed = (scope.step.at(record.key).parent / keys.LANDING / keys.LANDED).read(kinds.LANDED)
        if landed and proof.target == scope.workspace.name and not copy.base_contains(landed.patch):
            agents += proof.agents
    return agents


def _commands(agents: Iterable[str], scope: Scope) -> list[Check]:
    known = scope.run.home.agents
    rubrics = [known[name].rubric for name in agents if name in known]
    found = command_checks(each for rubric in rubrics if rubric for each in rubric.checks)
    return list(dict.fromkeys(found))


async def _run(checks: list[Check], tree: PrivateCopy, patch: Patch, scope: Scope) -> tuple[CheckResult, ...]:
    return await run_redacted_checks(checks, Subject("", "", Evidence(patch=patch), tree), scope)
