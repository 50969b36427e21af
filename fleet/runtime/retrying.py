"""Planning the runs that retry parked items."""

import contextlib
import graphlib
from collections import defaultdict
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass, replace
from pathlib import Path

from fleet.orchestrator.plan import PART_ID
from fleet.prompts import render
from fleet.runtime.claims import Claims, PastRun, is_aside, is_retry_of
from fleet.runtime.parking import mark_listed
from fleet.runtime.preflight import agent_named, require_text
from fleet.runtime.thread import with_current_changes
from fleet.store import keys, kinds
from fleet.store.parked import ParkedList, item_id, parkings
from fleet.store.records import PartRecord
from fleet.store.runs import RunFolder
from fleet.store.secrets import Secrets
from fleet.store.serialization import load
from fleet.store.steps import Step
from fleet.types.errors import FleetError, Reason
from fleet.types.home import HomeConfig
from fleet.types.messages import Json
from fleet.types.outcomes import RESUMABLE_REASONS, Parked, Part
from fleet.types.run_request import RetriedItem, RunRequest
from fleet.types.verdict import Verdict
from fleet.types.work import Feedback

Items = Mapping[str, Json]


@dataclass(frozen=True, slots=True)
class RetryRun:
    """One run of a retry: a new one, or an earlier retry to resume if `unfinished` is set."""

    request: RunRequest
    unfinished: RunFolder | None = None


def retry_runs(
    home: HomeConfig, ids: Collection[str], workspace: Path | None, hint: str | None = None
) -> Iterator[RetryRun]:
    """Yield the runs that retry these items: unfinished earlier retries, then a new run per workspace.

    Execute each run before asking for the next, since the new ones are planned on what the resumed ones
    leave. `hint` is a person's advice, for these items and not for those that are retried along with them.
    """
    hints: dict[str, str] = {}
    if hint is not None:
        require_text(hint, "hint")
        hints = dict.fromkeys(ids, hint.strip())
    planner, covered = _RetryPlanner(home, workspace, hints), set[str]()
    if unfinished := planner.unfinished_retries(ids):
        for run in unfinished:
            yield RetryRun(planner.with_hints(run.request.for_retry(resumed=True)), run.folder)
        planner = _RetryPlanner(home, workspace, hints)
        covered = {retry.item for run in unfinished for retry in run.request.retries.values()}
    left = [name for name in ids if name in planner.outermost and planner.outermost[name] not in covered]
    yield from map(RetryRun, planner.requests(left))


async def skip_dropped(folder: RunFolder, step: Step, state: Path) -> None:
    """End the unfinished parts of a retry whose items a person has dropped since it stopped."""
    run, items = PastRun(folder), {item["id"]: item for item in ParkedList(state).read()}
    for part in run.request.parts:
        retry, here = run.request.retries[part.id], step / keys.part(part.id)
        listed = retry.item in items and is_retry_of(retry, items[retry.item])
        # The changes of an attempt that passed may have begun to land.
        passed = any(keys.is_top_level_pass(record.key) for record in here.records(kinds.PASSED))
        if run.would_work_on(part.id) and not (listed or passed):
            await mark_listed(step, retry.item, Reason.DECLINED)
            for asked in list(here.records(kinds.ASKED)):
                await step.at(asked.key).forget()
            await here.record(kinds.PART, PartRecord(Parked(part, Reason.DECLINED, "Its item was dropped.")))


async def pass_on_hints(request: RunRequest, step: Step) -> None:
    """Put a new hint into the journaled plan of a retry that is resumed, so that its open parts get it."""
    if (plan := (step / keys.PLAN).read(kinds.PLAN)) and plan.parts != request.parts:
        await (step / keys.PLAN).record(kinds.PLAN, replace(plan, parts=request.parts))


class _RetryPlanner:
    """Plans retries from a snapshot of the list and the runs, indexed so that planning takes linear time."""

    def __init__(self, home: HomeConfig, workspace: Path | None, hints: Mapping[str, str]) -> None:
        self._home, self._workspace = home, workspace and str(workspace.resolve())
        self._items = {item["id"]: item for item in ParkedList(home.state).read()}
        self._claims, self._secrets = Claims(home.state), Secrets.of(home)
        self.outermost = _outermost_items(self._items)
        self._hints = {self.outermost[name]: hint for name, hint in hints.items() if name in self.outermost}
        self._nested = defaultdict(list)
        for name, top in self.outermost.items():
            if name != top:
                self._nested[top].append(name)

    def unfinished_retries(self, ids: Collection[str]) -> list[PastRun]:
        """Return the unfinished retries that claim these items. A claim by any other run is an error."""
        runs = {}
        for item in self._with_related(ids):
            run = self._claims.claimant(item)
            if run and run.request.retries and self._workspace in (None, run.request.workspace):
                runs[run.id] = run
            elif run:
                self._claims.require_unclaimed(item)
        return list(runs.values())

    def requests(self, ids: Collection[str]) -> list[RunRequest]:
        """Return a request for each group of items that were run with the same set-up."""
        groups: dict[object, dict[str, Json]] = defaultdict(dict)
        bases: dict[object, RunRequest] = {}
        for item in self._with_related(ids):
            self._claims.require_unclaimed(item)
            base = self._base(item)
            # A request cannot be hashed, and an image's repr leaves out its content.
            key = repr(replace(base, model=None)), base.attachments
            groups[key][item["id"]], bases[key] = item, base
        return [self.with_hints(self._request(bases[key], group)) for key, group in groups.items()]

    def with_hints(self, request: RunRequest) -> RunRequest:
        """Return a retry's request with each hint in its item's task, in place of any earlier one."""
        parts = []
        for part in request.parts:
            name, task = request.retries[part.id].item, part.task
            if hint := self._hints.get(name):
                task = self._secrets.redact(render("hint", task=_task(self._items[name]), hint=hint))
            parts.append(replace(part, task=task))
        return replace(request, parts=tuple(parts))

    def _with_related(self, ids: Collection[str]) -> list[Json]:
        """Return the items to retry for these ids.

        Those are their outermost items, the listed items that they need, and the items that only these block.
        """
        needs = {name: set(filter(self._items.get, item["needs"])) for name, item in self._items.items()}
        blocks = defaultdict(list)
        for name, needed in needs.items():
            for need in needed:
                blocks[need].append(name)
        chosen, queue = set(), [self.outermost[name] for name in ids if name in self.outermost]
        while queue:
            if (name := queue.pop()) not in chosen:
                chosen.add(name)
                queue += needs[name]
                for blocked in blocks[name]:
                    needs[blocked].discard(name)
                    if not needs[blocked]:
                        queue.append(blocked)
        return [item for name, item in self._items.items() if name in chosen]

    def _base(self, item: Json) -> RunRequest:
        """Return the request of the item's latest run, without its work, approvals and limits."""
        run = self._claims.runs.get(item["run_id"])
        first = run.request if run else RunRequest("", ".")
        workspace = str(Path(item["workspace"] or first.workspace).absolute())
        base = first.without_work().for_retry(resumed=False)
        # The item names its branch too, so that it goes there even if its run's folder is gone.
        return replace(base, workspace=workspace, branch=item["branch"] or base.branch)

    def _request(self, base: RunRequest, group: Items) -> RunRequest:
        try:
            graphlib.TopologicalSorter({name: item["needs"] for name, item in group.items()}).prepare()
        except graphlib.CycleError as error:
            cycle = " -> ".join(error.args[1])
            raise FleetError(f"These items need each other: {cycle}. Drop one.") from None
        ids = _part_ids(group)
        parts, inputs, actions, retries = [], {}, {}, {}
        for name, item in group.items():
            part, sources = _part(self._home, item, ids), self._claims.sources(item)
            parts.append(part)
            inputs[part.id] = self._inputs(item, group)
            if made := self._claims.actions(item):
                actions[part.id] = made
            work = item["goal"], item["agent"], item["task"]
            retries[part.id] = RetriedItem(name, *work, tuple(self._nested[name]), _feedback(item), sources)
        goal = f"Retry of parked {', '.join(group)}"[:1000]
        base = replace(base, goal=goal, workspace=self._workspace or base.workspace)
        if base.thread:
            thread = with_current_changes(base.thread, self._claims.runs, Path(base.workspace))
            base = replace(base, thread=thread)
        return replace(base, parts=tuple(parts), inputs=inputs, actions=actions, retries=retries)

    def _inputs(self, item: Json, group: Items) -> dict[str, str]:
        """Return the item's inputs, plus the outputs of blocking items that have passed or been accepted."""
        inputs = {name: str(text) for name, text in item["inputs"].items()}
        for need in item["needs"]:
            for run, part in () if need in group else self._claims.retries_of(need):
                if output := run.outputs.get(part):
                    inputs[part] = output
            if need not in self._items and (accepted := self._claims.accepted_output(need, item)):
                inputs[accepted[0]] = render("accepted_by_person", output=accepted[1])
        return inputs


def _outermost_items(items: Items) -> dict[str, str]:
    """Map each item to the outermost listed item that it was nested in, or else to itself.

    A nested item's changes land only with the outermost one, so that is the one to retry.
    """
    listed = {
        (parking.get("run_id"), parking.get("part")): name
        for name, item in items.items()
        for parking in parkings(item)
    }
    outermost = {}
    for name, item in items.items():
        names = [] if is_aside(item["part"]) else item["part"].split("/")
        around = (listed.get((item["run_id"], "/".join(names[:depth]))) for depth in range(1, len(names)))
        outermost[name] = next(filter(None, around), name)
    return outermost


def _part_ids(group: Items) -> dict[str, str]:
    """Return the id of each item's part in the retry: its old id, if that is valid and free."""
    items: dict[str, str] = {}
    for name, item in group.items():
        usable = PART_ID.fullmatch(item["part"]) and item["part"] not in items
        items[item["part"] if usable else item_id(name, item["task"])] = name
    return {name: part for part, name in items.items()}


def _part(home: HomeConfig, item: Json, ids: Mapping[str, str]) -> Part:
    task, needs = _task(item), tuple(ids[need] for need in item["needs"] if need in ids)
    return Part(ids[item["id"]], agent_named(home, item["agent"] or home.root).name, task, needs)


def _task(item: Json) -> str:
    task: str = item["task"]
    if not task.strip():
        raise FleetError(f"Item {item['id']} has no task. Give it one in parked.json, or drop it.")
    return render("unplanned", goal=item["goal"], gap=task) if item["reason"] == Reason.UNPLANNED else task


def _feedback(item: Json) -> Feedback | None:
    """Return what the retry is told about the last failure.

    That is the last verdict if it failed, or else the reason for parking if that concerns the work itself.
    """
    output = item["last_output"] or ""
    with contextlib.suppress(ValueError):
        if not (verdict := load(Verdict, item["verdict"])).passed:
            return Feedback(output, "", verdict)
    if item["attempts"] and item["detail"] and item["reason"] not in RESUMABLE_REASONS:
        return Feedback(output, "", Verdict("", (), item["detail"]))
    return None
