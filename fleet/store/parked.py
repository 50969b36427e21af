"""The parked list: every part that did not pass, kept in state/parked.json until someone deals with it."""

import contextlib
import hashlib
import json
from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Mapping
from dataclasses import asdict, dataclass, field, fields, replace
from datetime import UTC, datetime
from pathlib import Path

from fleet.store.disk import locked, write_atomically
from fleet.store.parked_file import ParkedListError, encode, load
from fleet.store.runs import RunFolder
from fleet.types.errors import FleetError, Reason
from fleet.types.messages import Json
from fleet.types.work import Action

__all__ = ["ParkedItem", "ParkedList", "ParkedListError", "item_id", "parkings"]


def item_id(agent: str | None, task: str, *context: str | None) -> str:
    """Return the id of a piece of work, which is the same in every run.

    `context` is the goal, the workspace, the branch, the run followed up on and the attachments. The first
    release left those out.
    """
    work = [agent, task, *filter(None, context)]
    return hashlib.sha256(json.dumps(work).encode()).hexdigest()[:12]


def parkings(item: Json) -> list[Json]:
    """Return what each run that parked this item recorded about it, oldest first."""
    return [*(item.get("earlier") or []), item]


@dataclass(frozen=True, slots=True)
class ParkedItem:
    """A part that did not pass, as one run puts it on the list.

    `needs` holds the ids of the items that blocked it, `inputs` the outputs that it received, and `patch` the
    path of the changes that were not applied. `attachments` holds a digest of each of its run's images.
    `branch` is the one that its run commits to, and `follows` the run that it follows up on. `listed_as` is
    its id, if it has one already.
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
    workspace: str = ""
    attachments: tuple[str, ...] = ()
    branch: str | None = None
    follows: str | None = None
    listed_as: str | None = None

    @property
    def id(self) -> str:
        context = self.goal, self.workspace, self.branch, self.follows, *self.attachments
        return self.listed_as or item_id(self.agent, self.task, *context)

    def to_json(self) -> Json:
        """Return the fields exactly as they would read back from the file."""
        return {name: getattr(self, name) for name in _STORED} | {
            "reason": str(self.reason),
            "needs": list(self.needs),
            "attachments": list(self.attachments),
            "inputs": dict(self.inputs),
            "actions": [asdict(action) for action in self.actions],
        }


_STORED = [each.name for each in fields(ParkedItem) if each.name != "listed_as"]
# The fields that describe one parking. They move to `earlier` when another run parks the same work.
_PARKING = ("parked_at", *(name for name in _STORED if name not in ("agent", "task")))
_BLANK = ParkedItem("", "", None, "", Reason.DECLINED, listed_as="-")


class ParkedList:
    """A home's parked list. Any number of processes may use it at once, and reading takes no lock."""

    def __init__(self, state: Path) -> None:
        self.path = state / "parked.json"
        self._workspaces: dict[str, str | None] = {}

    def check(self) -> None:
        """Raise `ParkedListError` if the list cannot be read."""
        load(self.path)

    def read(self) -> list[Json]:
        """Return the items, oldest first. Fields that a person left out are filled in."""
        return [_with_defaults(entry) for entry in load(self.path)["items"]]

    def find(self, id_or_prefix: str) -> Json:
        return self.find_all([id_or_prefix])[0]

    def find_all(self, ids_or_prefixes: Iterable[str]) -> list[Json]:
        entries = load(self.path)["items"]
        return [_with_defaults(entries[at]) for at in _positions(entries, ids_or_prefixes)]

    def same_work(self, item: Json) -> list[Json]:
        """Return the item's parkings that have its goal and workspace.

        The first release merged the parkings of different goals and workspaces into one item.
        """
        workspace = self._workspace_of(item)
        return [each for each in parkings(item) if self._fits(each, item["goal"], workspace)]

    def park(self, items: Iterable[ParkedItem]) -> int:
        """Add these items, or update them if listed. Return the list's length, or 0 if there were none."""
        if not (items := list(items)):
            return 0
        now = datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%SZ")
        with self._editing() as entries:
            positions = {name: at for at, entry in enumerate(entries) for name in _ids(entry)}
            # An entry written by hand or by the first release has too few fields to be found by its id.
            partial = defaultdict(list)
            for at, entry in enumerate(entries):
                if not (entry.get("goal") and entry.get("workspace")):
                    partial[entry.get("agent"), entry.get("task")].append(at)
            for item in items:
                alike = (
                    [] if item.attachments or item.branch or item.follows else partial[item.agent, item.task]
                )
                fitting = (at for at in alike if self._fits(entries[at], item.goal, item.workspace))
                if item.id not in positions:
                    positions[item.id] = next(fitting, len(entries))
                at = positions[item.id]
                needs = (_id(entries[positions[need]]) if need in positions else need for need in item.needs)
                listed = replace(item, needs=tuple(needs))
                if at == len(entries):
                    entries.append(_first_parked(listed, now))
                else:
                    entries[at] = _parked_again(entries[at], listed, now)
            return len(entries)

    def drop(self, id_or_prefix: str) -> Json:
        """Remove one item, and return it."""
        with self._editing() as entries:
            return _with_defaults(entries.pop(*_positions(entries, [id_or_prefix])))

    def clear(self, runs_by_id: Mapping[str, Collection[str] | None]) -> None:
        """Remove the given runs' parkings from each item, or all of them where the runs are None.

        An item with no parking left is removed from the list.
        """
        if not runs_by_id or not self.path.exists():
            return
        with self._editing() as entries:
            left = []
            for entry in entries:
                name = next((name for name in _ids(entry) if name in runs_by_id), None)
                left.append(entry if name is None else _withdrawn(entry, runs_by_id[name]))
            entries[:] = [entry for entry in left if entry is not None]

    def restore(self, items: Iterable[Json]) -> None:
        """Put back items that were taken off. One that is listed again gets back its missing parkings."""
        if not (items := list(items)):
            return
        with self._editing() as entries:
            for item in items:
                at = next((at for at, entry in enumerate(entries) if item["id"] in _ids(entry)), None)
                if at is None:
                    entries.append(item)
                else:
                    entries[at] = _with_parkings_of(entries[at], item)

    def _fits(self, parking: Json, goal: str, workspace: str | None) -> bool:
        """Whether a parking may be of this goal and workspace. A missing field matches anything."""
        return (parking.get("goal") or goal) == goal and self._workspace_of(parking) in (None, workspace)

    def _workspace_of(self, parking: Json) -> str | None:
        """Return a parking's workspace. The first release stored that only in the run's folder."""
        if parking.get("workspace") or not (run_id := parking.get("run_id")):
            return parking.get("workspace") or None
        if run_id not in self._workspaces:
            try:
                workspace = RunFolder(self.path.parent / "runs" / run_id).header().order.workspace
            except FleetError:
                workspace = None
            self._workspaces[run_id] = workspace
        return self._workspaces[run_id]

    @contextlib.contextmanager
    def _editing(self) -> Iterator[list[Json]]:
        """Lock the list and yield its items. They are written back only if they were changed."""
        with locked(self.path):
            document = load(self.path)
            entries = list(document["items"])
            yield entries
            if entries != document["items"]:
                write_atomically(self.path, encode({**document, "items": entries}))


def _first_parked(item: ParkedItem, now: str) -> Json:
    head = {"id": item.id, "run_id": item.run_id, "parked_at": now}
    return {**head, **item.to_json(), "times_parked": 1, "earlier": []}


def _parked_again(entry: Json, item: ParkedItem, now: str) -> Json:
    """Return the entry with a new parking. A resumed run updates its own parking and adds no other."""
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


def _withdrawn(entry: Json, runs: Collection[str] | None) -> Json | None:
    """Return the entry as if these runs had never parked it, or None if no parking is left.

    With `runs` None, every parking is withdrawn.
    """
    before = [*(entry.get("earlier") or []), _parking(entry)]
    left = [each for each in before if runs is not None and (each.get("run_id") or "") not in runs]
    if not left:
        return None
    if len(left) == len(before):
        return entry
    *earlier, latest = left
    kept = {name: value for name, value in entry.items() if name in latest or name not in _PARKING}
    times = max(_times(entry) - len(before) + len(left), 1)
    return {**kept, **latest, "times_parked": times, "earlier": earlier}


def _with_parkings_of(entry: Json, item: Json) -> Json:
    """Return the entry with those parkings of an earlier version of it that it lacks."""
    known = {each.get("run_id") for each in parkings(entry)}
    if not (lost := [_parking(each) for each in parkings(item) if each.get("run_id") not in known]):
        return entry
    every = [*lost, *map(_parking, parkings(entry))]
    *earlier, latest = sorted(every, key=lambda each: each.get("parked_at") or "")
    return {**entry, **latest, "times_parked": _times(entry) + len(lost), "earlier": earlier}


def _parking(entry: Json) -> Json:
    return {name: value for name, value in entry.items() if name in _PARKING}


def _times(entry: Json) -> int:
    return entry.get("times_parked") or 1


def _id(entry: Json) -> str:
    if entry.get("id") not in (None, ""):
        return str(entry["id"])
    return _work_id(entry)


def _work_id(entry: Json) -> str:
    task = entry.get("task") or json.dumps(entry, sort_keys=True)
    context = (
        entry.get("goal"),
        entry.get("workspace"),
        entry.get("branch"),
        entry.get("follows"),
        *(entry.get("attachments") or ()),
    )
    return item_id(entry.get("agent"), task, *context)


def _ids(entry: Json) -> tuple[str, str]:
    """Return both ids that refer to this entry. They differ if a person or the first release chose one."""
    return _id(entry), _work_id(entry)


def _with_defaults(entry: Json) -> Json:
    """Return the entry with defaults for its missing fields."""
    blank = _first_parked(_BLANK, now="") | {"reason": ""}
    given = {name: value for name, value in entry.items() if value is not None or name not in blank}
    return {**blank, **given, "id": _id(entry), "reason": given.get("reason", "").strip().lower()}


def _positions(entries: list[Json], ids_or_prefixes: Iterable[str]) -> Iterator[int]:
    ids = {_id(entry): at for at, entry in reversed(list(enumerate(entries)))}
    for wanted in map(str.strip, ids_or_prefixes):
        yield ids[wanted if wanted in ids else _only_id_beginning(wanted, ids)]


def _only_id_beginning(prefix: str, ids: Iterable[str]) -> str:
    begun = sorted(each for each in ids if prefix and each.lower().startswith(prefix.lower()))
    if not begun:
        raise FleetError(f'no parked item has the id "{prefix}". `fleet parked list` shows the ids.')
    if len(begun) > 1:
        shown = ", ".join(begun[:5]) + (", …" if len(begun) > 5 else "")
        raise FleetError(f'"{prefix}" begins the ids of {len(begun)} items ({shown}). Give more of the id.')
    return begun[0]
