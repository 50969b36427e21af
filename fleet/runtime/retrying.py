"""Turning parked items into the orders that try them again."""

import contextlib
import graphlib
from collections import defaultdict
from collections.abc import Collection, Mapping
from dataclasses import replace
from pathlib import Path

from fleet.contracts.errors import FleetError, Reason
from fleet.contracts.home import Home
from fleet.contracts.messages import Json
from fleet.contracts.outcomes import REOPENED, Part
from fleet.contracts.verdict import Verdict
from fleet.contracts.work import Action, Feedback
from fleet.orchestrator.plan import PART_ID
from fleet.prompts import render
from fleet.runtime.preflight import agent_named
from fleet.runtime.report import read_report
from fleet.store.journal import Journal
from fleet.store.parked import ParkedList, item_id
from fleet.store.runs import Order, Retry, RunFolder
from fleet.store.steps import Step, load

Items = Mapping[str, Json]


def retry_orders(home: Home, ids: Collection[str], elsewhere: Path) -> list[Order]:
    """An order for each workspace. An item whose run is not on disk is worked on in `elsewhere`."""
    items = {item["id"]: item for item in ParkedList(home.state).read()}
    tops = {name: _top(item, items) for name, item in items.items()}
    runs = {folder.id: folder for folder in RunFolder.all(home.state)}
    groups: dict[tuple[str, bool], dict[str, Json]] = defaultdict(dict)
    bases = {}
    for name in _with_related({tops[each] for each in ids}, items):
        folder = runs.get(items[name]["run_id"])
        if folder and folder.is_running():
            raise FleetError(f"Item {name} is from run {folder.id}, which is still going. Let it end first.")
        if folder and items[name]["reason"] in REOPENED and _is_unfinished(folder):
            raise FleetError(
                f"Item {name} is from run {folder.id}, which has other work to finish, and a retry would "
                f"strand that. Finish the run first: fleet resume {folder.id}"
            )
        first = folder.header().order if folder else Order("", str(elsewhere))
        place = first.workspace, first.apply
        groups[place][name] = items[name]
        bases[place] = Order("", first.workspace, model=first.model, apply=first.apply)
    return [_order(home, bases[place], group, tops) for place, group in groups.items()]


def reopened_by_resume(folder: RunFolder) -> set[str]:
    """The ids of the items whose work a resume of this run would take up again."""
    reasons = {item_id(part["agent"], part["task"]): part["reason"] for part in read_report(folder)["parts"]}
    # A retried part, or one that shares its task with another, is listed under an id of its own.
    for entry in Step(Journal.read(folder.journal)).below("listed"):
        reasons.setdefault(entry.key.rpartition("/")[2], entry.value)
    return {name for name, reason in reasons.items() if reason in REOPENED - {Reason.BLOCKED}}


def require_not_retried(folder: RunFolder, state: Path) -> None:
    """Refuse to reopen a part that a later run has taken over, since its work would be done twice."""
    reopened = reopened_by_resume(folder)
    for later in (each for each in RunFolder.all(state) if reopened and each.id > folder.id):
        for retry in later.header().order.retries.values():
            if reopened & {retry.item, *retry.nested}:
                raise FleetError(
                    f"Run {later.id} retried parked item {retry.item}, so resuming {folder.id} would do that "
                    "work twice. Go on with what is still parked: fleet parked retry --all"
                )


def _is_unfinished(folder: RunFolder) -> bool:
    """Whether it stopped before its end, and can still be resumed."""
    try:
        require_not_retried(folder, folder.path.parents[1])
        return read_report(folder)["status"] in ("waiting", "interrupted")
    except FleetError:
        return False


def _top(item: Json, items: Items) -> str:
    """The outermost listed item that this one was nested in, or itself. Nested work lands only with that."""
    if item["part"].rpartition("/")[2].startswith("aside-"):
        return str(item["id"])
    around = [
        (len(parking["part"]), name)
        for name, other in items.items()
        for parking in (other, *other["earlier"])
        if parking.get("run_id") == item["run_id"]
        and parking.get("part")
        and item["part"].startswith(f"{parking['part']}/")
    ]
    return min(around)[1] if around else str(item["id"])


def _with_related(chosen: set[str], items: Items) -> list[str]:
    """These items, the listed ones that they need, and those that nothing else blocks."""
    needs = {name: items.keys() & item["needs"] for name, item in items.items()}
    while True:
        needed = {need for name in chosen for need in needs[name]}
        freed = {name for name in items if needs[name] and needs[name] <= chosen}
        if needed | freed <= chosen:
            return [name for name in items if name in chosen]
        chosen = chosen | needed | freed


def _order(home: Home, base: Order, group: Items, tops: Mapping[str, str]) -> Order:
    ids: dict[str, str] = {}
    for name, item in group.items():
        usable = PART_ID.fullmatch(item["part"]) and item["part"] not in ids.values()
        ids[name] = item["part"] if usable else item_id(name, item["task"])
    parts, inputs, actions, retries = [], {}, {}, {}
    for name, item in group.items():
        part = _part(home, item, ids)
        parts.append(part)
        inputs[part.id] = {**item["inputs"], **_passed_since(home.state, set(item["needs"]) - ids.keys())}
        actions[part.id] = _actions(item)
        nested = tuple(each for each, top in tops.items() if top == name != each)
        retries[part.id] = Retry(name, item["goal"], item["agent"], item["task"], nested, _feedback(item))
    try:
        graphlib.TopologicalSorter({name: item["needs"] for name, item in group.items()}).prepare()
    except graphlib.CycleError as error:
        raise FleetError(f"These items need each other: {' -> '.join(error.args[1])}. Drop one.") from None
    goal = f"Retry of parked {', '.join(group)}"[:1000]
    return replace(base, goal=goal, parts=tuple(parts), inputs=inputs, actions=actions, retries=retries)


def _part(home: Home, item: Json, ids: Mapping[str, str]) -> Part:
    task = item["task"]
    if not task.strip():
        raise FleetError(f"Item {item['id']} has no task. Give it one in parked.json, or drop it.")
    if item["reason"] == Reason.UNPLANNED:
        task = render("unplanned", goal=item["goal"], gap=task)
    needs = tuple(ids[need] for need in item["needs"] if need in ids)
    return Part(ids[item["id"]], agent_named(home, item["agent"] or home.root).name, task, needs)


def _actions(item: Json) -> tuple[Action, ...]:
    try:
        return load(tuple[Action, ...], item["actions"])
    except ValueError:
        raise FleetError(
            f'Item {item["id"]}: each of its "actions" needs "tool", "arguments" and "result". '
            "Mend it in parked.json."
        ) from None


def _feedback(item: Json) -> Feedback | None:
    """The last verdict if it failed, and else why the item was parked, where that is about the work."""
    output = item["last_output"] or ""
    with contextlib.suppress(ValueError):
        if not (verdict := load(Verdict, item["verdict"])).passed:
            return Feedback(output, "", verdict)
    if item["attempts"] and item["detail"] and item["reason"] not in REOPENED:
        return Feedback(output, "", Verdict("", (), item["detail"]))
    return None


def _passed_since(state: Path, needs: set[str]) -> dict[str, str]:
    """The outputs of the items that blocked this one and were cleared by retries of their own."""
    outputs: dict[str, str] = {}
    for folder in RunFolder.all(state) if needs else ():
        if parts := {part for part, retry in folder.header().order.retries.items() if retry.item in needs}:
            rows = read_report(folder)["parts"]
            outputs |= {row["id"]: row["output"] for row in rows if row["id"] in parts and row["output"]}
    return outputs
