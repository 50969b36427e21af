"""The parked list: every part that did not pass, kept in state/parked.json until someone deals with it."""

import contextlib
import hashlib
import json
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields
from datetime import UTC, datetime
from pathlib import Path

from fleet.contracts.errors import FleetError, Reason
from fleet.contracts.messages import Json
from fleet.contracts.work import Action
from fleet.store.disk import DiskError, write_whole, writing
from fleet.store.parked_file import BrokenList, encode, load

__all__ = ["BrokenList", "Item", "ParkedList", "item_id"]

LOCK_WAIT_SECONDS = 60


def item_id(agent: str | None, task: str) -> str:
    """The same work has the same id in every run."""
    return hashlib.sha256(json.dumps([agent, task]).encode()).hexdigest()[:12]


@dataclass(frozen=True, slots=True)
class Item:
    """One run's parking of one part.

    `needs` holds the ids of the items that blocked it, `inputs` the outputs that it received, and `patch`
    the path of the changes that were not applied.
    """

    run_id: str
    goal: str
    agent: str | None
    task: str
    reason: Reason
    detail: str = ""
    attempts: int = 0
    last_output: str | None = None
    verdict: Json | None = None
    part: str = ""
    needs: tuple[str, ...] = ()
    inputs: Mapping[str, str] = field(default_factory=dict)
    actions: tuple[Action, ...] = ()
    patch: str | None = None

    @property
    def id(self) -> str:
        return item_id(self.agent, self.task)

    def to_json(self) -> Json:
        """The fields as they read back from disk."""
        return {each.name: getattr(self, each.name) for each in fields(self)} | {
            "reason": str(self.reason),
            "needs": list(self.needs),
            "inputs": dict(self.inputs),
            "actions": [asdict(action) for action in self.actions],
        }


# The fields that tell of one parking. They move to `earlier` when another run parks the same work.
_PARKING = ("parked_at", *(each.name for each in fields(Item) if each.name not in ("agent", "task")))


class ParkedList:
    """Any number of processes may use one list at once. Reading takes no lock and writes nothing."""

    def __init__(self, state: Path) -> None:
        self.path = state / "parked.json"

    def read(self) -> list[Json]:
        """The items, oldest first, each with every field even if a person left some out."""
        return [_completed(entry) for entry in load(self.path)["items"]]

    def find(self, id_or_prefix: str) -> Json:
        entries = self.read()
        return entries[_position(entries, id_or_prefix)]

    def park(self, items: Iterable[Item]) -> None:
        if not (items := list(items)):
            return
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        with self._editing() as entries:
            positions = {name: at for at, entry in enumerate(entries) for name in _names(entry)}
            for item in items:
                at = positions.setdefault(item.id, len(entries))
                if at == len(entries):
                    entries.append(_first_parked(item, now))
                else:
                    entries[at] = _parked_again(entries[at], item, now)

    def drop(self, id_or_prefix: str) -> Json:
        """Remove one item, and return it."""
        with self._editing() as entries:
            return _completed(entries.pop(_position(entries, id_or_prefix)))

    def clear(self, ids: Iterable[str], run_id: str | None = None) -> None:
        """Remove these items, where listed. With `run_id`, take back only that run's parking of them."""
        wanted = set(ids)
        if not wanted or not any(_names(entry) & wanted for entry in self.read()):
            return
        with self._editing() as entries:
            left = [_withdrawn(entry, run_id) if _names(entry) & wanted else entry for entry in entries]
            entries[:] = [entry for entry in left if entry is not None]

    @contextlib.contextmanager
    def _editing(self) -> Iterator[list[Json]]:
        """The items under the lock. They are written back only if the list was changed."""
        from filelock import FileLock, Timeout

        # Homes that link to one list must share its lock.
        real = self.path.resolve()
        lock = FileLock(real.with_name(f".{real.name}.lock"))
        with writing(self.path):
            real.parent.mkdir(parents=True, exist_ok=True)
            try:
                lock.acquire(timeout=LOCK_WAIT_SECONDS, poll_interval=0.01)
            except Timeout:
                raise DiskError(
                    f"cannot write {self.path}: another process has held {lock.lock_file} for "
                    f"{LOCK_WAIT_SECONDS} seconds. Let it finish or end it, then try again."
                ) from None
        try:
            document = load(self.path)
            entries = list(document["items"])
            yield entries
            if entries != document["items"]:
                write_whole(self.path, encode({**document, "items": entries}))
        finally:
            lock.release()


def _first_parked(item: Item, now: str) -> Json:
    head = {"id": item.id, "run_id": item.run_id, "parked_at": now}
    return {**head, **item.to_json(), "times_parked": 1, "earlier": []}


def _parked_again(entry: Json, item: Item, now: str) -> Json:
    """A run counts once, however often it is resumed. Only its account of what happened may change."""
    earlier = entry.get("earlier") or []
    if entry.get("run_id") == item.run_id:
        return {**entry, **item.to_json()}
    if any(parking.get("run_id") == item.run_id for parking in earlier):
        news = _parking(item.to_json())
        updated = [{**each, **news} if each.get("run_id") == item.run_id else each for each in earlier]
        return {**entry, "earlier": updated}
    return {
        "id": _id(entry),
        **entry,
        **item.to_json(),
        "parked_at": now,
        "times_parked": _times(entry) + 1,
        "earlier": [*earlier, _parking(entry)],
    }


def _withdrawn(entry: Json, run_id: str | None) -> Json | None:
    """The item as if that run had never parked it. None if nothing is left of it, or no run is named."""
    parkings = [*(entry.get("earlier") or []), _parking(entry)]
    left = [parking for parking in parkings if parking.get("run_id") != run_id]
    if run_id is None or not left:
        return None
    if len(left) == len(parkings):
        return entry
    *earlier, latest = left
    kept = {name: value for name, value in entry.items() if name in latest or name not in _PARKING}
    return {**kept, **latest, "times_parked": max(_times(entry) - 1, 1), "earlier": earlier}


def _parking(entry: Json) -> Json:
    return {name: value for name, value in entry.items() if name in _PARKING}


def _times(entry: Json) -> int:
    return entry.get("times_parked") or 1


def _id(entry: Json) -> str:
    if entry.get("id") not in (None, ""):
        return str(entry["id"])
    return item_id(entry.get("agent"), entry.get("task") or json.dumps(entry, sort_keys=True))


def _names(entry: Json) -> set[str]:
    """The ids that mean this item. They differ where a person chose the id or reworded the task."""
    return {_id(entry), item_id(entry.get("agent"), entry.get("task") or "")}


def _completed(entry: Json) -> Json:
    blank = _first_parked(Item("", "", None, "", Reason.DECLINED), now="") | {"reason": ""}
    given = {name: value for name, value in entry.items() if value is not None or name not in blank}
    return {**blank, **given, "id": _id(entry), "reason": given.get("reason", "").strip().lower()}


def _position(entries: list[Json], id_or_prefix: str) -> int:
    wanted = id_or_prefix.strip()
    ids = [_id(entry) for entry in entries]
    if wanted in ids:
        return ids.index(wanted)
    begun = sorted({each for each in ids if wanted and each.lower().startswith(wanted.lower())})
    if not begun:
        raise FleetError(f'no parked item has the id "{wanted}". `fleet parked list` shows the ids.')
    if len(begun) > 1:
        shown = ", ".join(begun[:5]) + (", …" if len(begun) > 5 else "")
        raise FleetError(f'"{wanted}" begins the ids of {len(begun)} items ({shown}). Give more of the id.')
    return ids.index(begun[0])
