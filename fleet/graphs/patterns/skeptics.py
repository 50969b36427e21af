"""`skeptics`: the anchor decides which findings may ship, and the lenses' vote can only take some away."""

import json
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from fleet.checks import definition_of
from fleet.graphs.fan_out import ItemFailure
from fleet.graphs.loading.commands import fill_command
from fleet.graphs.loading.templates import as_text
from fleet.graphs.patterns.spec import Skeptics
from fleet.graphs.patterns.steps import ask, items_of
from fleet.graphs.spec import AgentCall, RunChecks
from fleet.graphs.visit import Visit
from fleet.loop.specialist import read_output
from fleet.prompts import render
from fleet.store import keys
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.messages import Json
from fleet.types.schemas import strict_object

VOTE = strict_object(holds={"type": "boolean"}, source={"type": "string"})


async def skeptics(shape: Skeptics, visit: Visit) -> Json:
    """Each finding ends in just one of `kept`, `rejected` and `unjudged`."""
    findings = items_of(shape.over, visit)
    ends = await visit.fan_out(
        findings, lambda inner, each: _judge(shape, each, inner), visit.node.width, "finding"
    )
    result: Json = {"kept": [], "rejected": [], "unjudged": []}
    for finding, end in zip(findings, ends, strict=True):
        fate, grounds = ("unjudged", {"why": end.detail}) if isinstance(end, ItemFailure) else end
        result[fate].append({"finding": finding, **grounds})
    counts = ", ".join(f"{len(found):,} {fate}" for fate, found in result.items())
    visit.decide(f"Findings: {counts}.{'' if shape.anchor else ' Those kept are unanchored.'}")
    return result


def survives(votes: Iterable[Json]) -> bool:
    """It takes more votes for than against, if any is against. Like votes on one source count once."""
    counted = {(vote["holds"], vote["source"].strip().casefold() or n) for n, vote in enumerate(votes)}
    against = sum(not holds for holds, _ in counted)
    return not against or len(counted) > 2 * against


async def _judge(shape: Skeptics, finding: Any, visit: Visit) -> list[Any]:
    """Its fate, and the grounds. The anchor goes first, so that no call is spent on what could not ship."""
    if shape.anchor and (failures := await _anchor_failures(shape, finding, visit)):
        return ["rejected", {"why": "; ".join(failures)}]
    votes = {}
    for number, lens in enumerate(shape.lenses, 1):
        try:
            votes[lens] = await _vote(shape, lens, finding, visit.below(keys.lens(number)))
        except Stop as stop:
            raise Stop(stop.reason, f"The lens {lens} gave no vote. {stop.detail}") from stop
    if survives(votes.values()):
        return ["kept", {"anchored": bool(shape.anchor), "votes": votes}]
    against = ", ".join(lens for lens, vote in votes.items() if not vote["holds"])
    return ["rejected", {"why": f"voted down by {against}"}]


async def _anchor_failures(shape: Skeptics, finding: Any, visit: Visit) -> list[str]:
    checks = tuple(
        replace(each, value=fill_command(each.value, visit.names))
        if definition_of(each).templated_in_anchor
        else each
        for each in shape.anchor
    )
    text = visit.render(shape.text) if shape.text else finding
    return list((await visit.perform(RunChecks(checks), "anchor", input=text))["failures"])


async def _vote(shape: Skeptics, lens: str, finding: Any, visit: Visit) -> Any:
    purpose = visit.node.input and visit.render(visit.node.input)
    prompt = render("graph/lens", purpose=purpose, finding=as_text(finding), question=shape.lenses[lens])
    if not shape.agent:
        return await ask(visit, "vote", prompt, shape.model, VOTE)
    reply = await visit.perform(AgentCall(shape.agent), "vote", input=prompt)
    try:
        return json.loads(read_output(as_text(reply), VOTE))
    except InvalidReply as error:
        raise Stop(Reason.FAILED_GRADING, str(error)) from None
