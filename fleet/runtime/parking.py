"""Updating the parked list as the parts of one run end."""

import asyncio
from collections.abc import Collection, Iterable
from dataclasses import replace

from fleet.store import keys, kinds
from fleet.store.approvals import digest
from fleet.store.parked import ParkedItem, ParkedList, ParkedListError, item_id
from fleet.store.runs import RunFolder
from fleet.store.steps import Step
from fleet.types.outcomes import Accepted, Outcome, Parked, flatten
from fleet.types.run_request import RunRequest

# A run keeps its items in this file of its own folder while the list is broken.
UNLISTED = "unlisted.json"
# Each write replaces the whole list. So a list longer than this is rewritten only when the pending items
# number a quarter of its length, which keeps the total bytes written linear in the length of the list.
# Until then, the pending items are safe in the journal.
SHORT_LIST = 100


def top_part(part: str) -> str:
    """Return the id of the top-level part that this one is, or is nested in."""
    return part.partition("/")[0]


def listed_reasons(step: Step) -> dict[str, str]:
    """Return the reason under which a run has listed each item, by item id."""
    records = (step / keys.LISTED).records(kinds.LISTED)
    return {keys.relative(each.key, keys.LISTED): each.value for each in records if each.value}


def listed_parts(request: RunRequest, step: Step, outcomes: Iterable[Outcome]) -> set[str]:
    """Return the ids of the parked parts whose current outcome is known to be on the list."""
    ids = {each.value: keys.last_segment(each.key) for each in (step / keys.LISTED).records(kinds.FIRST)}
    ids |= {part: retry.item for part, retry in request.retries.items()}
    reasons = listed_reasons(step)
    parked = (each for each in flatten(outcomes) if isinstance(each, Parked))
    return {each.part.id for each in parked if reasons.get(ids.get(each.part.id, "")) == each.reason}


async def mark_listed(step: Step, item: str, reason: str) -> None:
    """Journal that an item was listed for this reason. An empty reason means that it was taken off."""
    await (step / keys.LISTED / item).record(kinds.LISTED, reason)


class ParkedListWriter:
    """Puts a run's parked parts on the list, and takes off the items that the run has dealt with.

    The journal notes what was listed, so a resume does not bring back what a person has since dropped.
    """

    def __init__(self, parked: ParkedList, folder: RunFolder, request: RunRequest, step: Step) -> None:
        self._list, self._folder, self._request = parked, folder, request
        self._top, self._step = step, step / keys.LISTED
        self._retried = {retry.item for retry in request.retries.values()}
        self._attachments = tuple(digest(image.data) for image in request.attachments)
        self._ids: dict[str, str] = {}
        self._pending: dict[str, ParkedItem] = {}
        self._last_length = 0
        self._writing = asyncio.Lock()

    async def park(self, outcome: Outcome) -> None:
        """List whatever is parked in an outcome. On a long list, the write may be put off."""
        await self._queue([outcome])
        # Parts that end while the list is being written share the next write.
        async with self._writing:
            if self._last_length <= max(SHORT_LIST, 4 * len(self._pending)):
                await self._write()

    async def flush(self) -> None:
        """Write the items whose write was put off."""
        async with self._writing:
            await self._write()

    async def settle(self, outcomes: list[Outcome]) -> None:
        """Bring the list up to date at the end of an execution: add what is parked, and remove what is not.

        If the list cannot be read, the items are kept in the run's folder for a resume to list.
        """
        await self._queue(outcomes)
        await self.flush()
        parked = set(self._ids.values())
        reopened = listed_reasons(self._top).keys() - parked
        # Each item is cleared only once, since a person may list the same work again.
        cleared = {
            item: runs
            for outcome in outcomes
            for item, runs in self._cleared_by(outcome).items()
            if not (self._step / keys.CLEARED / item).done
        }
        try:
            self._list.clear(dict.fromkeys(reopened, (self._folder.id,)))
            self._list.clear({item: runs for item, runs in cleared.items() if item not in parked})
            self._list.check()
        except ParkedListError:
            self._keep_unlisted()
            return
        await asyncio.gather(
            *(mark_listed(self._top, name, "") for name in reopened),
            *((self._step / keys.CLEARED / name).record(kinds.CLEARED, True) for name in cleared),
        )
        (self._folder.path / UNLISTED).unlink(missing_ok=True)

    def _cleared_by(self, outcome: Outcome) -> dict[str, Collection[str] | None]:
        """Return the items that a retried part clears, each with the runs whose parkings it takes over.

        A part that passed clears its item and the nested ones. One that was parked again clears only the
        nested ones, and only if it has new nested parts to replace them.
        """
        if not (retry := self._request.retries.get(outcome.part.id)):
            return {}
        if isinstance(outcome, Accepted):
            return dict.fromkeys((retry.item, *retry.nested), retry.sources or None)
        replaced = isinstance(outcome, Parked) and outcome.parts
        return dict.fromkeys(retry.nested if replaced else (), retry.sources or None)

    async def _queue(self, outcomes: Iterable[Outcome]) -> None:
        parked = [each for each in flatten(outcomes) if isinstance(each, Parked)]
        items = [await self._with_id(self._item(each)) for each in parked]
        for each, item in zip(parked, items, strict=True):
            if (self._step / item.id).read(kinds.LISTED) != item.reason:
                needs = tuple(self._ids[need] for need in each.part.needs if need in self._ids)
                self._pending[item.id] = replace(item, needs=needs)

    async def _with_id(self, item: ParkedItem) -> ParkedItem:
        """Return the item with its id. If parts share an agent and a task, later ones add their part id."""
        if retry := self._request.retries.get(item.part):
            self._ids[item.part] = retry.item
            return replace(item, agent=retry.agent, task=retry.task, listed_as=retry.item)
        item = self._with_legacy_id(item)
        first = (self._step / keys.FIRST / item.id).read(kinds.FIRST)
        if first != item.part and (first is not None or item.id in self._retried):
            item = self._with_legacy_id(replace(item, task=f"{item.task} (part {item.part})"))
        self._ids[item.part] = item.id
        if not (step := self._step / keys.FIRST / item.id).done:
            await step.record(kinds.FIRST, item.part)
        return item

    def _with_legacy_id(self, item: ParkedItem) -> ParkedItem:
        """Return the item under its first-release id if this run has already journaled that id.

        The first release's ids leave out the goal and the workspace.
        """
        old = item_id(item.agent, item.task)
        known = (self._step / keys.FIRST / old).done or ((self._step / old).done and old not in self._retried)
        return replace(item, listed_as=old if known else None)

    async def _write(self) -> None:
        if not (items := dict(self._pending)):
            return
        try:
            self._last_length = await asyncio.to_thread(self._list.park, items.values())
        except ParkedListError:
            self._keep_unlisted()
            return
        for name, item in items.items():
            if self._pending[name] is item:
                del self._pending[name]
        await asyncio.gather(*(mark_listed(self._top, name, item.reason) for name, item in items.items()))

    def _keep_unlisted(self) -> None:
        self._folder.save(UNLISTED, {"items": [item.to_json() for item in self._pending.values()]})

    def _item(self, parked: Parked) -> ParkedItem:
        part = parked.part
        retry = self._request.retries.get(top_part(part.id))
        return ParkedItem(
            run_id=self._folder.id,
            goal=retry.goal if retry else self._request.goal,
            workspace=self._request.workspace,
            branch=self._request.branch,
            follows=self._request.thread.follows if self._request.thread else None,
            attachments=self._attachments,
            agent=part.agent,
            task=part.task,
            reason=parked.reason,
            detail=parked.detail,
            attempts=parked.attempts,
            last_output=parked.last_output,
            verdict=parked.verdict.to_json() if parked.verdict else None,
            part=part.id,
            inputs=parked.inputs,
            actions=parked.actions,
            patch=parked.patch,
        )
