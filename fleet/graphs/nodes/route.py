"""The `route` pattern: a model picks a label, and code passes the payload on unchanged."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING

from fleet.graphs.nodes.base import DeclaredNames, Fields, Parsers, build_if_valid
from fleet.graphs.nodes.pattern import Pattern, choose, with_shorthand
from fleet.graphs.templates import fill_data
from fleet.parsing.models import model_parser
from fleet.parsing.parsers import TRIMMED, mapping_of, names_of, short_or_long
from fleet.parsing.yaml_nodes import YamlNode
from fleet.prompts import render
from fleet.types.messages import Json, ModelSpec

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit


@dataclass(frozen=True, slots=True)
class Route(Pattern):
    """`route`: classifies the node's input. `labels` maps each label to what it means."""

    yaml_key = "route"

    labels: Mapping[str, str]
    model: ModelSpec | None = None

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        def build(fields: Fields, place: YamlNode) -> Route:
            if len(fields["labels"]) < 2:
                raise place.error("a route needs at least two labels to choose between; add one")
            return cls(**fields)

        bare = names_of(TRIMMED).then(lambda names, _: dict.fromkeys(names, ""))
        settings: Parsers = {
            "labels": short_or_long(bare, mapping_of(TRIMMED)).about("Each label, with what it means."),
            "model": model_parser(declared.models),
        }
        parser = build_if_valid(with_shorthand("labels", bare, settings), build)
        return {"route": parser.about("A model picks a label. Its value is {label, payload}.")}

    async def run(self, visit: Visit) -> Json:
        text = visit.input_text()
        prompt = render("graph/route", labels=self.labels, item=text)
        label = await choose(visit, "label", prompt, self.model, self.labels)
        if visit.node.each:
            return {"label": label, "payload": visit.values["item"]}
        return {"label": label, "payload": fill_data(visit.node.input or text, visit.variables)}
