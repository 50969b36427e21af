"""Keeping the parked list in step with one run."""

import asyncio
from dataclasses import replace

from fleet.contracts.outcomes import Accepted, Outcome, Parked, flatten
from fleet.store.parked import BrokenList, Item, ParkedList, item_id
from fleet.store.runs import Order, RunFolder
from fleet.store.steps import Step, load


class Parker:
    """The journal notes what was listed, so a resume does not bring back what a person has since dropped."""

    def __init__(self, parked: ParkedList, folder: RunFolder, order: Order, step: Step) -> None:
        self._list, self._folder, self._order = parked, folder, order
        self._step = step / "listed"
        self._ids: dict[str, str] = {}
        self._pending: dict[str, Item] = {}
        self._writing = asyncio.Lock()

    async def park(self, outcome: Outcome) -> None:
        parked = [await self._distinct(each) for each in flatten([outcome]) if isinstance(each, Parked)]
        for item in map(self._item, parked):
            if (self._step / item.id).result(str) != item.reason:
                self._pending[item.id] = item
        # Parts that end while the list is being written share the next write.
        async with self._writing:
            if self._pending:
                await self._write(dict(self._pending))

    async def settle(self, outcomes: list[Outcome]) -> None:
        """List all that is parked, and take back what no longer is. A broken list is left for a resume."""
        for outcome in outcomes:
            await self.park(outcome)
        listed = {
            entry.key.rpartition("/")[2] for entry in self._step.below("listed") if load(str, entry.value)
        }
        reopened = listed - set(self._ids.values())
        cleared = {item for each in outcomes for item in self._dealt_with(each)}
        # Only once, since a later run may park the same work again.
        cleared = {item for item in cleared if not (self._step / "cleared" / item).done}
        try:
            self._list.clear(reopened, self._folder.id)
            self._list.clear(cleared - set(self._ids.values()))
            self._list.read()
        except BrokenList:
            return
        for name in reopened:
            await (self._step / name).record("listed", str, "")
        for name in cleared:
            await (self._step / "cleared" / name).record("cleared", bool, True)
        (self._folder.path / "unlisted.json").unlink(missing_ok=True)

    def _dealt_with(self, outcome: Outcome) -> tuple[str, ...]:
        """The items that a retry is rid of: all if it passed, the nested ones if others replace them."""
        retry = self._order.retries.get(outcome.part.id)
        if retry and isinstance(outcome, Accepted):
            return retry.item, *retry.nested
        return retry.nested if retry and isinstance(outcome, Parked) and outcome.parts else ()

    async def _distinct(self, parked: Parked) -> Parked:
        """An item's id is its agent and task. Where parts share those, the later ones name their part."""
        part = parked.part
        if retry := self._order.retries.get(part.id):
            part = replace(part, agent=retry.agent, task=retry.task)
        first = self._step / "first" / item_id(part.agent, part.task)
        if first.result(str) not in (None, part.id):
            part = replace(part, task=f"{part.task} (part {part.id})")
        self._ids[part.id] = item_id(part.agent, part.task)
        if not first.done:
            await first.record("first", str, part.id)
        return replace(parked, part=part)

    async def _write(self, items: dict[str, Item]) -> None:
        try:
            await asyncio.to_thread(self._list.park, items.values())
        except BrokenList:
            self._folder.save("unlisted.json", {"items": [item.to_json() for item in items.values()]})
            return
        for name, item in items.items():
            if self._pending[name] is item:
                del self._pending[name]
        await asyncio.gather(
            *((self._step / name).record("listed", str, item.reason) for name, item in items.items())
        )

    def _item(self, parked: Parked) -> Item:
        part = parked.part
        retry = self._order.retries.get(part.id.partition("/")[0])
        return Item(
            run_id=self._folder.id,
            goal=retry.goal if retry else self._order.goal,
            agent=part.agent,
            task=part.task,
            reason=parked.reason,
            detail=parked.detail,
            attempts=parked.attempts,
            last_output=parked.last_output,
            verdict=parked.verdict.to_json() if parked.verdict else None,
            part=part.id,
            needs=tuple(self._ids[need] for need in part.needs if need in self._ids),
            inputs=parked.inputs,
            actions=parked.actions,
            patch=parked.patch,
        )
