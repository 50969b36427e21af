"""Taking a worker's steps and result into the run, after checking that the attempt may have made them."""

import asyncio
from dataclasses import replace

from fleet.distributed.messages import FinishedStep, account_for
from fleet.distributed.mirror import BlobMirror
from fleet.gate.judge import check_write_paths
from fleet.loop.scope import Scope
from fleet.loop.tool_output import full_output_path
from fleet.store import keys, kinds
from fleet.store.disk import write_atomically
from fleet.store.journal import Entry
from fleet.store.records import Attempt
from fleet.store.serialization import load
from fleet.types.agent import Agent
from fleet.types.messages import Json
from fleet.workspace import PrivateCopy

# The kinds of step that a worker may journal: under its attempt's key, and under keys that attempts share.
OWN = frozenset(
    each.name for each in (kinds.MODEL, *kinds.TOOL_CALLS, kinds.REMOTE_KEY, kinds.CHECKS, kinds.REFUSED)
)
SHARED = {
    kinds.ACTION.name: keys.is_external_call,
    kinds.DENIAL.name: keys.is_external_call,
    kinds.DESCRIBED.name: keys.is_mcp_tools,
    kinds.ASIDE.name: keys.is_aside,
}


async def collect_progress(scope: Scope, mirror: BlobMirror, message: Json) -> None:
    """Show a message's events, and journal its step unless that was done before. Raises `ValueError`."""
    for kind, data in message["events"]:
        scope.emit(kind, **data)
    if "step" not in message:
        return
    finished = load(FinishedStep, message["step"])
    entry, step = finished.entry, scope.step.at(finished.entry.key)
    if not _may_journal(entry, scope):
        raise ValueError(f"the step {entry.key!r} is not this attempt's.")
    if (earlier := step.journal.get(entry.key)) and (earlier.kind, earlier.value) == (
        entry.kind,
        entry.value,
    ):
        return
    await mirror.receive(finished.packs)
    if finished.output:
        write_atomically(
            full_output_path(scope.run.folder, entry.key), finished.output.encode(errors="replace")
        )
    account_for(entry, scope)
    await step.record_copy(entry)
    if aside := kinds.ASIDE.read(entry):
        await scope.run.park(aside)


async def vetted(made: Attempt, agent: Agent, scope: Scope, copy: PrivateCopy | None) -> Attempt:
    """Return the attempt with a diff drawn here, so what is shown is what would land. Raises `ValueError`."""
    made = replace(made, parts=(), conflict=None, diff="")
    # A person's decision is kept in a file that is named after the id.
    if not all(approval.id.isalnum() for approval in made.approvals):
        raise ValueError("an approval's id may hold only letters and digits.")
    if not made.patch:
        return made
    if copy is None or any(change.before != copy.base.files.get(change.path) for change in made.patch):
        raise ValueError("its patch is not of the files that it was given.")
    if refused := copy.refused(made.patch):
        raise ValueError(f"{refused} is protected or outside the workspace.")
    passed = made.verdict and made.verdict.passed
    if passed and (missed := check_write_paths(agent, made.patch)):
        raise ValueError(missed[0].detail)
    made = replace(made, diff=scope.run.secrets.redact(await asyncio.to_thread(copy.diff, made.patch)))
    if passed:
        await (scope / keys.PASSED).step.record(kinds.PASSED, made)
    return made


def is_another_parts(entry: Entry, scope: Scope) -> bool:
    """Whether the entry is an external call that another part made."""
    # This reads the raw line, so that a worker's entry is refused for its part before it is validated.
    return kinds.ACTION.matches(entry) and entry.value["part"] != scope.part


def _may_journal(entry: Entry, scope: Scope) -> bool:
    """A landing is never a worker's to journal: a resume would carry it out unchecked."""
    attempt, key = scope.step, entry.key
    if not keys.is_safe_path(key) or is_another_parts(entry, scope) or key == (attempt / keys.PASSED).key:
        return False
    if entry.kind in SHARED:
        return SHARED[entry.kind](key)
    return entry.kind in OWN and keys.is_under(key, attempt.key) and not keys.is_landing_of(key, attempt.key)
