"""`skeptics`: the anchor decides which findings may ship, and the lenses' vote can only take some away."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import replace
from typing import Any

from fleet.contracts.errors import InvalidReply, Reason, Stop
from fleet.contracts.graph import AgentCall, RunChecks, Template
from fleet.contracts.graph_shapes import Skeptics
from fleet.contracts.messages import Json
from fleet.folders.graph.commands import fill_command
from fleet.folders.graph.templates import as_text
from fleet.graphs.shapes.steps import ask, items_of, object_with
from fleet.graphs.visit import Failure, Visit
from fleet.loop.specialist import read_output
from fleet.prompts import render

VOTE = object_with(holds={"type": "boolean"}, source={"type": "string"})


async def skeptics(shape: Skeptics, visit: Visit) -> Json:
    """Each finding ends in just one of `kept`, `rejected` and `unjudged`."""
    result: Json = {"kept": [], "rejected": [], "unjudged": []}
    findings = items_of(shape.over, visit)
    # The anchor goes first, so that no call is spent on a finding that could not ship.
    if shape.anchor:
        findings = await _anchored(shape, findings, visit, result)
    for finding, ends in zip(findings, await _polled(shape, findings, visit), strict=True):
        failed = [f"{lens}: {end.detail}" for lens, end in ends.items() if isinstance(end, Failure)]
        votes = {lens: end for lens, end in ends.items() if not isinstance(end, Failure)}
        if failed:
            result["unjudged"].append({"finding": finding, "why": "; ".join(failed)})
        elif survives(votes.values()):
            result["kept"].append({"finding": finding, "anchored": bool(shape.anchor), "votes": votes})
        else:
            against = ", ".join(lens for lens, vote in votes.items() if not vote["holds"])
            result["rejected"].append({"finding": finding, "why": f"voted down by {against}"})
    counts = ", ".join(f"{len(found):,} {name}" for name, found in result.items())
    visit.decide(f"Findings: {counts}.{'' if shape.anchor else ' Those kept are unanchored.'}")
    return result


def survives(votes: Iterable[Json]) -> bool:
    """It takes more votes for than against, if any is against. Like votes on one source count once."""
    counted = {(vote["holds"], vote["source"].strip().casefold() or n) for n, vote in enumerate(votes)}
    against = sum(not holds for holds, _ in counted)
    return not against or len(counted) > 2 * against


async def _anchored(shape: Skeptics, findings: Sequence[Any], visit: Visit, result: Json) -> list[Any]:
    """The findings that the anchor holds. The others go into `result`."""

    async def test(inner: Visit, finding: Any) -> Any:
        checks = tuple(
            replace(each, value=fill_command(each.value, inner.names))
            if isinstance(each.value, Template)
            else each
            for each in shape.anchor
        )
        text = inner.render(shape.text) if shape.text else finding
        return await inner.perform(RunChecks(checks), "checks", input=text)

    held = []
    ends = await visit.fan_out(findings, test, visit.node.width, "anchor")
    for finding, end in zip(findings, ends, strict=True):
        if isinstance(end, Failure):
            result["unjudged"].append({"finding": finding, "why": f"anchor: {end.detail}"})
        elif end["passed"]:
            held.append(finding)
        else:
            result["rejected"].append({"finding": finding, "why": "; ".join(end["failures"])})
    return held


async def _polled(shape: Skeptics, findings: Sequence[Any], visit: Visit) -> list[Json]:
    """For each finding, each lens's vote or `Failure`."""
    purpose = visit.node.input and visit.render(visit.node.input)

    async def look(inner: Visit, asked: Json) -> Any:
        finding, question = as_text(asked["finding"]), shape.lenses[asked["lens"]]
        prompt = render("graph/lens", purpose=purpose, finding=finding, question=question)
        if not shape.agent:
            return await ask(inner, "vote", prompt, shape.model, VOTE)
        reply = await inner.perform(AgentCall(shape.agent), "vote", input=prompt)
        try:
            return json.loads(read_output(as_text(reply), VOTE))
        except InvalidReply as error:
            raise Stop(Reason.FAILED_GRADING, f"{shape.agent} gave no vote. {error}") from None

    asked = [{"lens": lens, "finding": finding} for finding in findings for lens in shape.lenses]
    ends = iter(await visit.fan_out(asked, look, visit.node.width, "lens"))
    return [{lens: next(ends) for lens in shape.lenses} for _ in findings]
