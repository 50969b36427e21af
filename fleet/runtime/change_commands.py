"""Undoing a run's changes, applying them, and accepting a parked patch. None of these calls a model.

Each command is journaled in the run, and lands one patch through the merge gate. Its last entry says that it
has finished, so after a kill the next command on that run finishes it first.
"""

import contextlib
import shlex
from collections.abc import AsyncIterator, Awaitable, Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.config import load_reachable
from fleet.gate.recheck import land_checked
from fleet.loop.scope import Scope
from fleet.models import ModelPool
from fleet.runtime.assembly import NO_CALLBACKS, open_scope
from fleet.runtime.branch import on_branch
from fleet.runtime.change_history import (
    ChangeHistory,
    PartChanges,
    change_history,
    last_active,
    latest,
)
from fleet.runtime.change_result import ChangeResult, ExternalAction
from fleet.runtime.report import save_report
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList
from fleet.store.records import ChangeAction, ChangeCommand, Conflict, Landed
from fleet.store.runs import RunFolder
from fleet.store.secrets import MARKER
from fleet.store.steps import Step
from fleet.types.errors import FleetError, Stop
from fleet.types.home import HomeConfig
from fleet.types.work import Patch
from fleet.workspace import PrivateCopy, finish_landings, land, resume_landing
from fleet.workspace.branch import Branch
from fleet.workspace.combine import combine, reverse
from fleet.workspace.committing import commit_patch
from fleet.workspace.tree import Snapshot

# Is told a command's result before the command is journaled as finished. So whoever repeats a killed command
# has either seen its result or gets it now, and a repeated `fleet undo` does not go on to an earlier run.
Announce = Callable[[ChangeResult], None]


def run_to_undo(runs: Sequence[RunFolder]) -> RunFolder:
    """Return the run whose changes reached the user's files last, among those with any still in place.

    A run that commits to a branch or leaves a patch is never in the way, even while it is going.
    """
    requests = {run: run.header().order for run in runs}
    off_branch = [run for run in runs if requests[run].branch is None]
    landing = [run for run in off_branch if requests[run].apply]
    if landing and landing[-1].is_running():
        return landing[-1]
    # With nothing left in place, an undo of the latest run says why.
    return latest(off_branch, lambda top: change_history(top).undoable_since) or next(
        (run for run in reversed(runs) if not run.is_running()), runs[-1]
    )


def run_to_apply(runs: Sequence[RunFolder]) -> RunFolder:
    """Return the run with changes that was last active, even if they are all in place.

    A repeated `fleet apply` therefore never reaches back to work that was abandoned.
    """
    if runs[-1].is_running():
        return runs[-1]
    return latest(runs, lambda top: last_active(top) if change_history(top).parts else None) or runs[-1]


async def undo(home: HomeConfig, folder: RunFolder, announce: Announce = lambda result: None) -> ChangeResult:
    """Take back all of a run's changes that are in the workspace, and keep every other edit."""
    with folder.held():
        _refuse_branch(folder, "undo")
        async with open_run(home, folder, ChangeCommand("undo"), announce) as run:
            if earlier := await run.finish_earlier():
                return earlier
            history = run.history()
            if not history.in_place:
                return run.unchanged()
            if history.accepted_by_person:
                ParkedList(home.state).check()
            combined = combine(history.in_place, run.scope.workspace.context.blobs)
            return await run.land(combined if isinstance(combined, Conflict) else reverse(combined))


async def apply(
    home_path: Path, env: Mapping[str, str], folder: RunFolder, announce: Announce = lambda result: None
) -> ChangeResult:
    """Land the changes that passed and are not in the workspace. If that has changed, check them again."""
    with folder.held():
        _refuse_branch(folder, "apply")
        proofs = Step(Journal.read(folder.journal)).values(kinds.PROOF)
        home = load_reachable(home_path, env, None, {agent for proof in proofs for agent in proof.agents})
        async with open_run(home, folder, ChangeCommand("apply"), announce) as run:
            if earlier := await run.finish_earlier():
                return earlier
            if not (waiting := run.history().to_apply):
                return run.unchanged()
            combined = combine((each.patch for each in waiting), run.scope.workspace.context.blobs)
            if not isinstance(combined, Conflict):
                run.require_no_markers(combined)
            return await run.land(combined, lambda patch, scope: _land_checked(patch, waiting, scope))


def _refuse_branch(folder: RunFolder, action: ChangeAction) -> None:
    """Refuse a run that made commits, which others may have pulled, and name git's command for the job."""
    request = folder.header().order
    parts = change_history(Step(Journal.read(folder.journal))).parts if request.branch else []
    if request.branch and (commits := [each.landed.commit[:12] for each in parts if each.landed.commit]):
        advice = (
            f"To take them back, on that branch: git revert {' '.join(reversed(commits))}"
            if action == "undo"
            else f"To bring them in: git merge {shlex.quote(request.branch)}"
        )
        raise FleetError(
            f"Run {folder.id} committed its changes to the branch {request.branch}, and did not change your "
            f"files, so `fleet {action}` leaves them to git. {advice}"
        )


async def _land_checked(patch: Patch, parts: list[PartChanges], scope: Scope) -> Landed | Conflict:
    """Land the parts' patch as a run would. Their command checks run if the workspace has changed."""
    workspace, first = scope.workspace, parts[0].step
    intent = (first / keys.LANDING / keys.INTENT).read(kinds.INTENT)
    base = workspace.forked_from(keys.RUN_COPY if intent and intent.target else first.key)
    proofs = filter(None, ((each.step / keys.PROOF).read(kinds.PROOF) for each in parts))
    agents = {agent for proof in proofs for agent in proof.agents}
    if (gone := agents - scope.run.home.agents.keys()) and (
        base is None or base.files != (await workspace.snapshot()).files
    ):
        raise FleetError(
            f"The workspace has changed, so the checks of {', '.join(sorted(gone))} must run again, but that "
            "is no longer in agents/. Put it back, or apply the changes unchecked: "
            f"fleet diff {scope.run.id} | git apply"
        )
    copy = _unwritten_copy(base or Snapshot({}, frozenset(), frozenset()), scope)
    try:
        return await land_checked(copy, patch, agents, scope, message=lambda merged: "")
    except Stop as stop:
        raise FleetError(f"The checks could not run, so nothing was applied: {stop.detail}") from None


async def land_unchecked(patch: Patch, scope: Scope, message: str = "") -> Landed | Conflict:
    """Land a patch that a person answers for. On a branch, it becomes a commit with this message."""
    copy, step = _unwritten_copy(await scope.workspace.snapshot(), scope), scope.step / keys.LANDING
    if isinstance(scope.workspace, Branch):
        return await commit_patch(copy, patch, scope.workspace, step, None, lambda merged: message)
    return await land(copy, patch, scope.workspace, step)


def _unwritten_copy(base: Snapshot, scope: Scope) -> PrivateCopy:
    """Return a copy whose files are not laid out. A landing needs only its base and what it protects."""
    return PrivateCopy(scope.workspace.context, "unwritten", base, writable=False)


@contextlib.asynccontextmanager
async def open_run(
    home: HomeConfig, folder: RunFolder, command: ChangeCommand, announce: Announce
) -> AsyncIterator["CommandOnRun"]:
    """Open a locked run's journal and workspace for a command."""
    request = folder.header().order
    if not Path(request.workspace).is_dir():
        raise FleetError(f"The workspace of run {folder.id}, {request.workspace}, is no longer there.")
    async with contextlib.aclosing(ModelPool(home.env, home.concurrency, NO_CALLBACKS.notify)) as models:
        with contextlib.closing(Journal.open(folder.journal)) as journal:
            async with on_branch(open_scope(home, request, folder, Step(journal), models=models)) as scope:
                yield CommandOnRun(command, folder, scope, announce)


@dataclass(frozen=True, slots=True)
class CommandOnRun:
    """A command, and the open run that it acts on. `scope` is at the top of the run."""

    command: ChangeCommand
    folder: RunFolder
    scope: Scope
    announce: Announce

    def history(self) -> ChangeHistory:
        return change_history(self.scope.step)

    async def finish_earlier(self) -> ChangeResult | None:
        """Finish whatever a kill cut short. If that was this same command, return its result."""
        await finish_landings(self.scope.workspace, self.scope.step)
        if not (unfinished := self.history().unfinished):
            return None
        step, command = unfinished
        end = await resume_landing(self.scope.workspace, step / keys.LANDING)
        if end is None:  # It made a commit that never reached the branch.
            await (step / keys.FINISHED).record(kinds.FINISHED, True)
        elif (command.action, command.part) == (self.command.action, self.command.part):
            return await self._finish(step, end)
        else:
            await replace(self, command=command, announce=lambda result: None)._finish(step, end)
        return None

    def unchanged(self) -> ChangeResult:
        """Return the result of a command that has nothing to do."""
        self.announce(result := self._result())
        return result

    async def land(
        self,
        patch: Patch | Conflict,
        lander: Callable[[Patch, Scope], Awaitable[Landed | Conflict]] = land_unchecked,
    ) -> ChangeResult:
        """Journal the command, land its patch, and return the result."""
        commands = self.scope / keys.CHANGES
        scope = commands / keys.command(commands.step.count(kinds.COMMAND) + 1)
        await scope.step.record(kinds.COMMAND, self.command)
        return await self._finish(
            scope.step, patch if isinstance(patch, Conflict) else await lander(patch, scope)
        )

    def require_no_markers(self, patch: Patch) -> None:
        """Refuse a patch that would write a redaction marker into a file, as Fleet 0.1 could make."""
        secrets, read = self.scope.run.secrets, self.scope.workspace.read
        for change in patch:
            if change.after and MARKER.encode() in read(change.after):
                texts = (read(each) if each else b"" for each in (change.before, change.after))
                before, after = (
                    len(secrets.markers_in(text) + secrets.former.markers_in(text))
                    for text in (each.decode(errors="replace") for each in texts)
                )
                if after > before:
                    raise FleetError(
                        f"These changes would write a redaction marker into {change.path}, in place of a "
                        "value from .env. Nothing was changed. Have the work done again."
                    )

    async def _finish(self, step: Step, end: Landed | Conflict) -> ChangeResult:
        """Bring the parked list and the stored report up to date, and tell the result."""
        if isinstance(end, Conflict):
            result = replace(self._result(), status="conflict", conflict=end.detail)
        else:
            restored = self._update_parked_list(step)
            files = tuple(change.path for change in end.patch)
            result = replace(
                self._result(), status="done", files=files, commit=end.commit, parked_again=restored
            )
            if (self.scope.step / keys.ENDING).done:
                save_report(self.folder, self.folder.header(), self.scope.step)
        self.announce(result)
        await (step / keys.FINISHED).record(kinds.FINISHED, True)
        return result

    def _update_parked_list(self, step: Step) -> tuple[str, ...]:
        """Take off the item that was accepted, or put back those that were undone and return their ids."""
        parked, command = ParkedList(self.scope.run.home.state), step.read(kinds.COMMAND)
        assert command is not None
        if command.action == "accept":
            runs = [each.get("run_id") or "" for each in parked.same_work(command.item)]
            parked.clear({command.item["id"]: runs})
        items = [each.item for each in _accepted_before(step)] if command.action == "undo" else []
        parked.restore(items)
        return tuple(item["id"] for item in items)

    def _result(self) -> ChangeResult:
        history, action, item = self.history(), self.command.action, self.command.item.get("id")
        standing = {each.item for each in history.accepted_by_person}
        listed = ParkedList(self.scope.run.home.state).read() if item in standing else []
        ids = {each["id"] for each in listed}
        blocked = (each for each in listed if item in each["needs"] and ids.isdisjoint(each["needs"]))
        withdrawn = (each.item for each in history.parts if each.item and each.item not in standing)
        return ChangeResult(
            action=action,
            run_id=self.folder.id,
            goal=self.scope.run.request.goal,
            changes=history.state,
            branch=self.scope.run.request.branch,
            item=item,
            part=self.command.part or None,
            unblocked=tuple(each["id"] for each in blocked),
            not_reapplied=tuple(dict.fromkeys(withdrawn)) if action == "apply" else (),
            not_undone=tuple(_external_actions(self.scope.step)) if action == "undo" else (),
        )


def _accepted_before(undo_step: Step) -> list[ChangeCommand]:
    """Return the acceptances that an undo took back: those that landed since the undo before it."""
    accepted: list[ChangeCommand] = []
    for record in undo_step.parent.records(kinds.COMMAND):
        landed = (undo_step.at(record.key) / keys.LANDING / keys.LANDED).done
        if landed and record.key != undo_step.key and record.value.action != "apply":
            accepted = [*accepted, record.value] if record.value.action == "accept" else []
    return accepted


def _external_actions(top: Step) -> Iterator[ExternalAction]:
    """Yield the run's calls of external tools, and its requests to remote agents."""
    calls = {
        digest(each.part, each.action.tool, each.action.arguments): each for each in top.values(kinds.ACTION)
    }
    for each in calls.values():
        yield ExternalAction(each.part, each.action.tool, each.action.arguments, each.action.failed)
    for part in dict.fromkeys(
        part
        for record in top.records(kinds.REMOTE_KEY)
        for part in list(keys.enclosing_parts(record.key))[-1:]
    ):
        yield ExternalAction(part, None, {}, False)
