"""Claims of runs on parked items, which ensure that no two runs do the same item's work.

A run claims an item from the moment it parks or retries it until it has written that part's last outcome to
the list. Once a retry takes over a part that its first run would reopen, the first run may not resume. Claims
are not stored: they follow from the runs' headers and journals, so a kill cannot leave a stale one.
"""

import contextlib
import functools
from collections import defaultdict
from collections.abc import Iterable, Iterator
from pathlib import Path

from fleet.runtime.change_history import ChangeHistory, change_history
from fleet.runtime.parking import UNLISTED, listed_parts, listed_reasons, top_part
from fleet.runtime.report import outcomes_in, status_in
from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.disk import locked
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList, parkings
from fleet.store.records import UNPLANNED
from fleet.store.runs import RunFolder
from fleet.store.serialization import load
from fleet.store.steps import Step
from fleet.types.errors import FleetError, Reason
from fleet.types.messages import Json
from fleet.types.outcomes import RESUMABLE_REASONS, Accepted, Outcome, Parked, all_final
from fleet.types.run_request import RetriedItem, RunRequest
from fleet.types.work import Action


def is_aside(part: str) -> bool:
    """Whether an agent set this part aside with `park_item`. Its own run never works on it."""
    return keys.aside.matches(part.rpartition("/")[2])


def is_retry_of(retry: RetriedItem, item: Json) -> bool:
    """Whether a retry is of this listed item, and not of an earlier, dropped one with the same id."""
    return not retry.sources or any((each.get("run_id") or "") in retry.sources for each in parkings(item))


class PastRun:
    """A stored run. Its journal is read only when needed, and only once."""

    def __init__(self, folder: RunFolder) -> None:
        self.folder, self.id, self.request = folder, folder.id, folder.header().order

    @functools.cached_property
    def is_running(self) -> bool:
        return self.folder.is_running()

    @functools.cached_property
    def step(self) -> Step:
        return Step(Journal.read(self.folder.journal))

    @functools.cached_property
    def outcomes(self) -> list[Outcome]:
        return outcomes_in(self.step)

    @functools.cached_property
    def changes(self) -> ChangeHistory:
        return change_history(self.step)

    def is_accepting(self, part: str) -> bool:
        """Whether `fleet parked accept` was stopped after it began to land this part's patch."""
        return self.changes.unfinished is not None and self.changes.unfinished[1].part == part

    @functools.cached_property
    def why_not_resumable(self) -> str | None:
        """How a person's undo or acceptance rules out a resume, or None."""
        if self.changes.state == "undone":
            return (
                f"Run {self.id} was undone, and the rest of its work would build on what is gone. "
                f"Put its changes back first, with `fleet apply {self.id}`, or start a new run."
            )
        for each in self.changes.accepted_by_person:
            if self.would_work_on(each.part):
                return (
                    f"A person accepted parked item {each.item}, so resuming {self.id} would do that work "
                    "twice. Go on with what is still parked: fleet parked retry --all"
                )
        return None

    @functools.cached_property
    def is_unfinished(self) -> bool:
        """Whether it stopped before its end, or could not write the parked list."""
        return status_in(self.step) in ("waiting", "interrupted") or (self.folder.path / UNLISTED).exists()

    @functools.cached_property
    def outputs(self) -> dict[str, str]:
        return {each.part.id: each.output for each in self.outcomes if isinstance(each, Accepted)}

    @functools.cached_property
    def actions(self) -> dict[str, list[Action]]:
        """The external calls that the run made or inherited, oldest first, by top-level part."""
        actions = defaultdict(list, {part: list(each) for part, each in self.request.actions.items()})
        for taken in self.step.values(kinds.ACTION):
            actions[top_part(taken.part)].append(taken.action)
        return actions

    def would_work_on(self, part: str) -> bool:
        """Whether resuming the run might work on this part."""
        return top_part(part) in self._open_parts and not is_aside(part)

    def claims(self, part: str) -> bool:
        """Whether the run has yet to finish this part, or to put its outcome on the list."""
        return self.is_unfinished and (self.would_work_on(part) or part not in self._listed_parts)

    @functools.cached_property
    def reopened_items(self) -> set[str]:
        """The ids of the items that a resume would work on.

        The first release's retries name only item ids and no source runs, so they are matched against these.
        """
        reopened = RESUMABLE_REASONS - {Reason.BLOCKED}
        retried = {retry.item for part, retry in self.request.retries.items() if self.would_work_on(part)}
        return retried | {name for name, reason in listed_reasons(self.step).items() if reason in reopened}

    @functools.cached_property
    def _listed_parts(self) -> set[str]:
        return listed_parts(self.request, self.step, self.outcomes)

    @functools.cached_property
    def _open_parts(self) -> set[str]:
        if not (self.step / keys.PLAN).done:
            return {UNPLANNED, *(part.id for part in self.request.parts)}
        blocked = defaultdict(list)
        for each in self.outcomes:
            if isinstance(each, Parked) and each.reason is Reason.BLOCKED:
                for need in each.part.needs:
                    blocked[need].append(each.part.id)
        parts = [each.part.id for each in self.outcomes if not all_final([each])]
        for part in parts:  # The list grows as it is walked, by the parts that these block.
            parts += blocked.pop(part, ())
        return set(parts)


class Claims:
    """The claims of all of a home's runs at one moment. A run with an unreadable header is left out."""

    def __init__(self, state: Path) -> None:
        self._list = ParkedList(state)
        self.runs: dict[str, PastRun] = {}
        self._by_item: dict[str, list[tuple[PastRun, str]]] = defaultdict(list)
        self._by_source: dict[str, list[tuple[PastRun, RetriedItem]]] = defaultdict(list)
        self._sourceless: list[tuple[PastRun, RetriedItem]] = []
        self._superseding: dict[str, list[tuple[PastRun, RetriedItem]]] = {}
        for folder in RunFolder.all(state):
            with contextlib.suppress(FleetError):
                self.runs[folder.id] = PastRun(folder)
        for run in self.runs.values():
            for part, retry in run.request.retries.items():
                self._by_item[retry.item].append((run, part))
                for source in retry.sources:
                    self._by_source[source].append((run, retry))
                if not retry.sources:
                    self._sourceless.append((run, retry))

    def retries_of(self, item_id: str) -> list[tuple[PastRun, str]]:
        """Return each run that retried an item with this id, with the id of its part, oldest first."""
        return self._by_item.get(item_id, [])

    def sources(self, item: Json) -> dict[str, str]:
        """Return the runs that have worked on this item, each with its part. See `RetriedItem.sources`."""
        sources = {each.get("run_id") or "": each.get("part") or "" for each in self._list.same_work(item)}
        parked_by = set(sources)
        for run, part in self.retries_of(item["id"]):
            retry = run.request.retries[part]
            if run.id in parked_by or (is_retry_of(retry, item) and (run.is_running or run.is_unfinished)):
                sources |= {**retry.sources, run.id: part}
        return sources

    def actions(self, item: Json) -> tuple[Action, ...]:
        """Return every external call that any run made for this item, each with its latest result.

        The journals know more than the list: what a killed run did, and what a graph did around its item.
        """
        listed = {each.get("run_id") or "": each.get("actions") or [] for each in parkings(item)}
        made: list[Action] = []
        for run_id, part in sorted(self.sources(item).items()):
            made += _listed_actions(item, listed.get(run_id, []))
            # A run that parked the item has listed its calls, so its journal may be damaged.
            with contextlib.suppress(FleetError) if run_id in listed else contextlib.nullcontext():
                if run := self.runs.get(run_id):
                    made += run.actions.get(top_part(part), ())
        return tuple({digest(each.tool, each.arguments): each for each in made}.values())

    def claimant(self, item: Json) -> PastRun | None:
        """Return the stopped run that must finish before the item is retried. A running one is an error."""
        sources, found = self.sources(item), None
        self.require_stopped(item["id"], sources)
        for run_id, part in sources.items():
            if not (run := self.runs.get(run_id)):
                continue
            # A run that cannot be resumed gives up its claims.
            with contextlib.suppress(FleetError):
                if run.claims(part) and Path(run.request.workspace).is_dir():
                    found = found if self.superseding(run) or run.why_not_resumable else run
        return found

    def require_stopped(self, item_id: str, run_ids: Iterable[str]) -> None:
        for run in filter(None, map(self.runs.get, run_ids)):
            if run.is_running:
                raise FleetError(
                    f"Item {item_id} belongs to run {run.id}, which is still going. Let it end first."
                )

    def require_unclaimed(self, item: Json) -> None:
        if run := self.claimant(item):
            raise FleetError(
                f"Item {item['id']} belongs to run {run.id}, which has work to finish, and taking the item "
                f"over would strand or repeat that. Finish the run first: fleet resume {run.id}"
            )
        is_accepting = False
        with contextlib.suppress(FleetError):  # The item can be retried though its run's journal is damaged.
            is_accepting = item["run_id"] in self.runs and self.runs[item["run_id"]].is_accepting(
                item["part"]
            )
        if is_accepting:
            raise FleetError(
                f"Item {item['id']} was being accepted when that command stopped. "
                f"Finish it first: fleet parked accept {item['id']}"
            )

    def accepted_output(self, item_id: str, blocked: Json) -> tuple[str, str] | None:
        """Return the part and last output of an item that blocked another, if a person has accepted it."""
        runs = [self.runs.get(each.get("run_id") or "") for each in parkings(blocked)]
        for run in filter(None, [*runs, *(run for run, _ in self.retries_of(item_id))]):
            with contextlib.suppress(FleetError):
                for each in run.changes.accepted_by_person:
                    if each.item == item_id and (command := each.step.read(kinds.COMMAND)):
                        return each.part, command.item["last_output"] or ""
        return None

    def superseding(self, run: PastRun) -> list[tuple[PastRun, RetriedItem]]:
        """Return the retries that took over work which resuming this run would do again."""
        if run.id not in self._superseding:
            self._superseding[run.id] = [
                (later, retry)
                for later, retry in self._by_source.get(run.id, ())
                if run.would_work_on(retry.sources[run.id])
            ] + [
                (later, retry)
                for later, retry in self._sourceless
                if later.id > run.id and not run.reopened_items.isdisjoint((retry.item, *retry.nested))
            ]
        return self._superseding[run.id]


def _listed_actions(item: Json, actions: list[Json]) -> tuple[Action, ...]:
    try:
        return load(tuple[Action, ...], actions)
    except ValueError:
        raise FleetError(
            f'Item {item["id"]}: each of its "actions" needs "tool", "arguments" and "result". '
            "Mend it in parked.json."
        ) from None


@contextlib.contextmanager
def claiming(request: RunRequest, state: Path) -> Iterator[None]:
    """Check that a retry's items are still as they were planned, and keep other retries from starting.

    Create and lock the new run inside the block.
    """
    if not request.retries:
        yield
        return
    with locked(state / "runs"):
        claims = Claims(state)
        # Check this before reading the list: a run that has stopped by now has finished writing to it.
        for retry in request.retries.values():
            retries = (run.id for run, _ in claims.retries_of(retry.item))
            claims.require_stopped(retry.item, (*retry.sources, *retries))
        items = {item["id"]: item for item in ParkedList(state).read()}
        for part, retry in request.retries.items():
            if item := items.get(retry.item):
                claims.require_unclaimed(item)
            planned = retry.sources, request.actions.get(part, ())
            if not item or (claims.sources(item), claims.actions(item)) != planned:
                raise FleetError(
                    f"Another command has just retried, parked or dropped item {retry.item}. "
                    "`fleet parked` lists what is left."
                )
        yield


def require_resumable(folder: RunFolder, state: Path) -> None:
    """Refuse to resume a run that was undone, or whose work a retry or a person has taken over.

    Lock the run first, so that no retry can begin after this check.
    """
    with locked(state / "runs"):
        claims = Claims(state)
    run = PastRun(folder)
    if run.changes.unfinished:
        _, command = run.changes.unfinished
        words = f"parked accept {command.item['id']}" if command.item else f"{command.action} {run.id}"
        raise FleetError(f"A command on run {run.id} was stopped before its end. Finish it: fleet {words}")
    if run.why_not_resumable:
        raise FleetError(run.why_not_resumable)
    for later, retry in claims.superseding(run):
        raise FleetError(
            f"Run {later.id} retried parked item {retry.item}, so resuming {folder.id} would do that "
            "work twice. Go on with what is still parked: fleet parked retry --all"
        )
