"""The `skeptics` pattern: checks decide which findings may be kept, and models' votes can only drop some."""

from __future__ import annotations

import json
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any

from fleet.checks import definition_of
from fleet.checks.loading import checks
from fleet.graphs.fan_out import ItemFailure, fan_out
from fleet.graphs.nodes.base import DeclaredNames, Fields, Parsers, build_if_valid
from fleet.graphs.nodes.checks import RunChecks
from fleet.graphs.nodes.models import AgentCall
from fleet.graphs.nodes.pattern import Pattern, ask, items_of, with_shorthand
from fleet.graphs.shell import fill_command
from fleet.graphs.spec import GraphNode, Template
from fleet.graphs.templates import CONDITION, TEMPLATE, as_text
from fleet.loop.specialist import read_output
from fleet.parsing.models import model_parser
from fleet.parsing.parsers import TRIMMED, mapping_of
from fleet.parsing.yaml_nodes import YamlNode
from fleet.prompts import render
from fleet.store import keys
from fleet.types.checks import Check
from fleet.types.errors import InvalidReply, Reason, Stop
from fleet.types.messages import Json, ModelSpec
from fleet.types.schemas import strict_object

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

LENSES: Mapping[str, str] = {
    "correctness": "Does the finding follow from the evidence that it gives?",
    "recency": "Is the finding free of any sign that it is out of date?",
    "source": "Does the finding name a source that could know this?",
}
VOTE = strict_object(holds={"type": "boolean"}, source={"type": "string"})


@dataclass(frozen=True, slots=True)
class Skeptics(Pattern):
    """`skeptics`: sorts each finding of the expression `over` into `kept`, `rejected` or `unjudged`.

    `anchor` has the checks that a finding must pass, and `text` is what they look at. The value of a `run`
    check among them is a `Template`. `lenses` maps a name to a question, to which yes is a vote to keep.
    With an `agent`, that subagent answers the questions.
    """

    yaml_key = "skeptics"
    always_verifies = True
    fans_out = True

    over: Template
    lenses: Mapping[str, str] = field(default_factory=lambda: LENSES)
    anchor: tuple[Check, ...] = ()
    text: Template | None = None
    agent: str | None = None
    model: ModelSpec | None = None

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        def build(fields: Fields, place: YamlNode) -> Skeptics:
            pattern = cls(**fields)
            if not pattern.lenses and not pattern.anchor:
                raise place.error('this would keep every finding; add "lenses" or an "anchor"')
            if pattern.agent and pattern.model:
                raise place.error('"agent" has a model of its own; remove "model"')
            if pattern.text and not pattern.anchor:
                raise place.error('"text" is what an "anchor" checks; add one, or remove it')
            return pattern

        anchor = checks(declared.tools).then(_commands_as_templates).then(declared.reject_templates)
        settings: Parsers = {
            "over": CONDITION.about("The channel of findings."),
            "lenses": mapping_of(TRIMMED).about("Questions by name. Default: correctness, recency, source."),
            "anchor": anchor.about("Checks that a finding must pass to be kept."),
            "text": TEMPLATE.about("What the anchor checks of an item. Default: the item."),
            "agent": TRIMMED.then(declared.subagent).about("A subagent that looks through each lens."),
            "model": model_parser(declared.models),
        }
        parser = build_if_valid(with_shorthand("over", CONDITION, settings), build)
        return {"skeptics": parser.about("Tests each finding. Its value is {kept, rejected, unjudged}.")}

    async def run(self, visit: Visit) -> Json:
        findings = items_of(self.over, visit)
        results = await fan_out(visit, findings, self._judge, "finding")
        groups: Json = {"kept": [], "rejected": [], "unjudged": []}
        for finding, result in zip(findings, results, strict=True):
            group, grounds = (
                ("unjudged", {"why": result.detail}) if isinstance(result, ItemFailure) else result
            )
            groups[group].append({"finding": finding, **grounds})
        counts = ", ".join(f"{len(found):,} {group}" for group, found in groups.items())
        visit.report_decision(f"Findings: {counts}.{'' if self.anchor else ' Those kept are unanchored.'}")
        return groups

    async def _judge(self, visit: Visit, finding: Any) -> list[Any]:
        """Return a finding's group and the grounds. Checks go first, so that a failure costs no call."""
        if self.anchor and (failures := await self._anchor_failures(visit, finding)):
            return ["rejected", {"why": "; ".join(failures)}]
        votes = {}
        for number, lens in enumerate(self.lenses, 1):
            try:
                votes[lens] = await self._vote(visit.child(keys.lens(number)), lens, finding)
            except Stop as stop:
                raise Stop(stop.reason, f"The lens {lens} gave no vote. {stop.detail}") from stop
        if survives(votes.values()):
            return ["kept", {"anchored": bool(self.anchor), "votes": votes}]
        against = ", ".join(lens for lens, vote in votes.items() if not vote["holds"])
        return ["rejected", {"why": f"voted down by {against}"}]

    async def _anchor_failures(self, visit: Visit, finding: Any) -> list[str]:
        filled = tuple(
            replace(each, value=fill_command(each.value, visit.variables))
            if definition_of(each).templated_in_anchor
            else each
            for each in self.anchor
        )
        text = visit.render(self.text) if self.text else finding
        return list((await visit.run_sub_step(RunChecks(filled), "anchor", input=text))["failures"])

    async def _vote(self, visit: Visit, lens: str, finding: Any) -> Any:
        purpose = visit.node.input and visit.render(visit.node.input)
        prompt = render("graph/lens", purpose=purpose, finding=as_text(finding), question=self.lenses[lens])
        if not self.agent:
            return await ask(visit, "vote", prompt, self.model, VOTE)
        reply = await visit.run_sub_step(AgentCall(self.agent), "vote", input=prompt)
        try:
            return json.loads(read_output(as_text(reply), VOTE))
        except InvalidReply as error:
            raise Stop(Reason.FAILED_GRADING, str(error)) from None

    def is_capped(self, node: GraphNode) -> bool:
        """Lenses call a model for each finding, with or without `each`."""
        return bool(self.lenses)

    def judged_results(self, node: GraphNode, passed: list[tuple[Any, Any]]) -> list[Any] | None:
        return None if node.each else [finding for finding, (group, _) in passed if group == "kept"]


def survives(votes: Iterable[Json]) -> bool:
    """Whether the votes keep a finding: none is against, or more are for than against.

    Votes that agree and cite the same source count once.
    """
    counted = {(vote["holds"], vote["source"].strip().casefold() or n) for n, vote in enumerate(votes)}
    against = sum(not holds for holds, _ in counted)
    return not against or len(counted) > 2 * against


def _commands_as_templates(found: tuple[Check, ...], place: YamlNode) -> tuple[Check, ...]:
    return tuple(
        Check(each.kind, TEMPLATE.read(place.with_text(each.value)))
        if definition_of(each).templated_in_anchor
        else each
        for each in found
    )
