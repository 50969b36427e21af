"""The results of a suite before a change. They are cached, so attempts with the same base share one run."""

from weakref import WeakKeyDictionary

from fleet.checks.suite.running import SuiteRun, run_on_patch
from fleet.workspace import PrivateCopy
from fleet.workspace.copies import WorkspaceContext
from fleet.workspace.tree import Snapshot

# For each open workspace, the last base on which each command ran.
_LATEST: WeakKeyDictionary[WorkspaceContext, dict[str, tuple[Snapshot, SuiteRun]]] = WeakKeyDictionary()


async def baseline(command: str, copy: PrivateCopy) -> SuiteRun:
    """Return the run of a suite on the copy's base, without its changes."""
    latest = _LATEST.setdefault(copy.context, {})
    if command in latest and latest[command][0] == copy.base:
        return latest[command][1]
    run = await run_on_patch(command, copy, ())
    # A busy machine or a missing runner may be fixed by the next attempt, so neither is cached.
    if not run.done.timed_out and not run.lacks_runner:
        latest[command] = copy.base, run
    return run
