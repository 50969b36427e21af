"""How the tests stood before a change. Attempts that start from the same files share one answer."""

from weakref import WeakKeyDictionary

from fleet.checks.suite.running import SuiteRun, run_on_patch
from fleet.workspace import PrivateCopy
from fleet.workspace.copies import WorkspaceContext
from fleet.workspace.tree import Snapshot

# For each open workspace, the last base on which each command ran.
_LATEST: WeakKeyDictionary[WorkspaceContext, dict[str, tuple[Snapshot, SuiteRun]]] = WeakKeyDictionary()


async def baseline(command: str, copy: PrivateCopy) -> SuiteRun:
    latest = _LATEST.setdefault(copy.site, {})
    if command in latest and latest[command][0] == copy.base:
        return latest[command][1]
    trial = await run_on_patch(command, copy, ())
    # A busy machine or a missing runner may be mended by the next attempt.
    if not trial.done.timed_out and not trial.lacks_runner:
        latest[command] = copy.base, trial
    return trial
