"""What a visit leaves behind besides its value: evidence, gated parts, and what its model said."""

import dataclasses
import json
from collections.abc import Iterable, Iterator
from typing import Any

from fleet.store import kinds
from fleet.store.steps import Step
from fleet.types.outcomes import Outcome
from fleet.types.work import Evidence

NO_EVIDENCE = Evidence()
_LISTS = [
    field.name for field in dataclasses.fields(Evidence) if field.name not in ("patch", "diff", "test_diff")
]


class VisitLog:
    """Sub-steps keep the order in which they were started, whichever ends first."""

    def __init__(self, above: "VisitLog | None" = None) -> None:
        self.found: list[Evidence] = []
        self.ended: list[Outcome] = []
        self.decisions: list[str] = []
        self.above = above
        self._below: list[VisitLog] = []
        if above:
            above._below.append(self)

    @property
    def evidence(self) -> Evidence:
        found = [each for trail in self._all() for each in trail.found]
        return merge_evidence(found) if found else NO_EVIDENCE

    @property
    def parts(self) -> tuple[Outcome, ...]:
        return tuple(each for trail in self._all() for each in trail.ended)

    def take_parts(self) -> tuple[Outcome, ...]:
        parts = self.parts
        for trail in self._all():
            trail.ended.clear()
        return parts

    def _all(self) -> Iterator["VisitLog"]:
        yield self
        for trail in self._below:
            yield from trail._all()


def merge_evidence(evidence: Iterable[Evidence]) -> Evidence:
    """As `+` does, in one pass. A source that many nodes opened is kept once."""
    pieces = list(evidence)
    lists: dict[str, Any] = {
        name: tuple(item for each in pieces for item in getattr(each, name)) for name in _LISTS
    }
    lists["sources"] = tuple(dict.fromkeys(lists["sources"]))
    return Evidence(**lists)


def transcript(step: Step) -> str:
    lines = []
    for entry in step.entries():
        if model_call := kinds.MODEL.read(entry):
            lines.append(model_call.reply.text)
        elif call := kinds.TOOL.read(entry) or kinds.OUTSIDE.read(entry):
            lines.append(f"{call.tool} {json.dumps(call.arguments)} -> {call.outcome.content}")
    return "\n".join(filter(None, lines))
