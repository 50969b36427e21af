"""Accepting a parked item: a person lands its patch, although it did not pass."""

import contextlib
from collections.abc import Mapping
from functools import partial
from pathlib import Path

from fleet.config import load_reachable
from fleet.gate.commit_message import CommitMessage
from fleet.gate.judge import check_write_paths
from fleet.loop.scope import Scope
from fleet.runtime.change_commands import Announce, CommandOnRun, land_unchecked, open_run
from fleet.runtime.change_result import ChangeResult
from fleet.runtime.claims import Claims, PastRun
from fleet.runtime.parking import top_part
from fleet.runtime.report import ancestors, outcomes_in
from fleet.runtime.run_diff import require_parked_changes
from fleet.store import kinds
from fleet.store.disk import locked
from fleet.store.parked import ParkedList, ParkedListError, parkings
from fleet.store.records import ChangeCommand
from fleet.types.errors import FleetError, Reason
from fleet.types.messages import Json
from fleet.types.work import Patch

# A shorter start of an id may be meant as a part's id, such as "a", and would land another item's patch.
SHORTEST_PREFIX = 4


async def accept(
    home_path: Path, env: Mapping[str, str], id_or_prefix: str, announce: Announce = lambda result: None
) -> ChangeResult:
    """Land a parked item's patch and take the item off the list. Its part stays parked in the report."""
    state = home_path / "state"
    with contextlib.ExitStack() as stack:
        # No retry can start between the look at the claims and the lock on the run, which claims the item.
        with locked(state / "runs"):
            claims = Claims(state)
            item = _find(id_or_prefix, ParkedList(state), claims)
            past = _run_with_patch(item, claims)
            claims.require_stopped(item["id"], claims.sources(item))
            if not past.is_accepting(item["part"]):
                claims.require_unclaimed(item)
            stack.enter_context(past.folder.held())
        home = load_reachable(home_path, env, None, [item["agent"]] if item["agent"] else [])
        async with open_run(home, past.folder, ChangeCommand("accept", item["part"], item), announce) as run:
            if earlier := await run.finish_earlier():
                return earlier
            if any(each.part == item["part"] for each in run.history().accepted_by_person):
                return run.unchanged()
            lander = partial(land_unchecked, message=_commit_message(item, run.scope))
            return await run.land(_acceptable_patch(item, run), lander)


def _find(id_or_prefix: str, parked: ParkedList, claims: Claims) -> Json:
    """Return the listed item, or else the accepted one, so that the command can be repeated."""
    wanted = id_or_prefix.strip().lower()
    if len(wanted) < SHORTEST_PREFIX and all(item["id"].lower() != wanted for item in parked.read()):
        raise FleetError(
            f'"{id_or_prefix}" is too short. Give at least {SHORTEST_PREFIX} characters of the item\'s id, '
            "and not the id of its part. `fleet parked list` shows the ids."
        )
    try:
        return parked.find(id_or_prefix)
    except ParkedListError:
        raise
    except FleetError:
        if any(item["id"].lower().startswith(wanted) for item in parked.read()):
            raise
        for run in reversed(claims.runs.values()):
            with contextlib.suppress(FleetError):
                for each in run.changes.accepted_by_person:
                    command = each.step.read(kinds.COMMAND)
                    if command and command.item["id"].lower().startswith(wanted):
                        return command.item
        raise


def _run_with_patch(item: Json, claims: Claims) -> PastRun:
    """Return the run that holds an item's patch, or raise an error that says why there is none."""
    name = item["id"]
    if item["patch"] and (run := claims.runs.get(item["run_id"])):
        return run
    advice = f"Retry it with `fleet parked retry {name}`, or remove it with `fleet parked drop {name}`."
    if item["patch"]:
        why = "the folder of the run that made it is gone or cannot be read"
    elif item["reason"] == Reason.BLOCKED:
        why = "it never started, since a part that it needs did not pass"
    elif earlier := [each for each in parkings(item) if each.get("patch")]:
        why = "its latest run changed no files"
        advice += f" An earlier run left a patch for `git apply`: {earlier[-1]['patch']}"
    else:
        why = "its attempts changed no files" if item["attempts"] else "no agent has worked on it"
    raise FleetError(f"Item {name} has no patch to accept: {why}. {advice}")


def _acceptable_patch(item: Json, run: CommandOnRun) -> Patch:
    """Return an item's changes, unless they lack what they build on or break their agent's policy."""
    name, part, home = item["id"], item["part"], run.scope.run.home
    around = set(ancestors(part))
    for other in ParkedList(home.state).read():
        if other["run_id"] == item["run_id"] and other["part"] in around and other["patch"]:
            raise FleetError(
                f"Item {name} is nested in item {other['id']}, whose patch it may build on. "
                "Accept or drop that one first."
            )
    needs = {each.part.id: each.part.needs for each in outcomes_in(run.scope.step)}
    needed = list(needs.get(top_part(part), ()))
    for need in needed:  # The list grows as it is walked.
        needed += [each for each in needs.get(need, ()) if each not in needed]
    if missing := [each.part for each in run.history().to_apply if each.part in needed]:
        raise FleetError(
            f"Item {name} builds on part {', '.join(missing)}, whose changes are not in the workspace. "
            f"First: fleet apply {run.folder.id}"
        )
    patch = require_parked_changes(run.scope.step, part, run.folder)
    if (agent := home.agents.get(item["agent"])) and (outside := check_write_paths(agent, patch)):
        raise FleetError(
            f"The patch of item {name} goes beyond the policy of {agent.name}. {outside[0].detail} "
            "Widen its `paths`, or retry the item."
        )
    run.require_no_markers(patch)
    return patch


def _commit_message(item: Json, scope: Scope) -> str:
    """Return the message that the patch gets if its run commits to a branch."""
    agent = item["agent"] or "no agent"
    message = CommitMessage(agent, item["task"], scope.run.secrets.redact)
    message.add("Verdict: did not pass. A person accepted it.", [f"{item['reason']}: {item['detail']}"])
    trailers = {"Fleet-Run": scope.run.id, "Fleet-Part": item["part"], "Fleet-Agent": agent}
    return message.with_trailers(trailers | {"Fleet-Verdict": "accepted-by-person"})
