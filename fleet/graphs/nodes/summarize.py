"""The `summarize` pattern: batches are summarised in layers, until what is left fits one call."""

from __future__ import annotations

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

from fleet.graphs.fan_out import ItemFailure, fan_out
from fleet.graphs.nodes.base import DeclaredNames, Parsers, build_if_valid
from fleet.graphs.nodes.pattern import Pattern, ask, items_of, with_shorthand
from fleet.graphs.spec import Template
from fleet.graphs.templates import CONDITION, as_text
from fleet.loop.converse import prompt_capacity
from fleet.parsing.models import model_parser
from fleet.parsing.parsers import integer
from fleet.prompts import excerpt, render
from fleet.types.errors import Reason, Stop
from fleet.types.messages import ModelSpec

if TYPE_CHECKING:
    from fleet.graphs.visit import Visit

# The characters added to each text in a prompt: the tags around it, and the mark in an excerpt.
WRAPPING = 50
MIN_CAPACITY = 10 * WRAPPING


@dataclass(frozen=True, slots=True)
class Summarize(Pattern):
    """`summarize`: one summary of the items of the expression `over`.

    The node's `input` says what the summary is for. `batch` is the most items in one call.
    """

    yaml_key = "summarize"

    over: Template
    batch: int = 40
    model: ModelSpec | None = None

    @classmethod
    def parsers(cls, declared: DeclaredNames) -> Parsers:
        settings: Parsers = {
            "over": CONDITION.about("The channel of items."),
            "batch": integer(2).about("The most items in one call. Default: 40."),
            "model": model_parser(declared.models),
        }
        parser = build_if_valid(with_shorthand("over", CONDITION, settings), lambda fields, _: cls(**fields))
        return {"summarize": parser.about("One summary of a list, made in layers.")}

    async def run(self, visit: Visit) -> str:
        purpose = visit.render(visit.node.input) if visit.node.input else visit.state.task.text
        return await summarize_in_layers(visit, items_of(self.over, visit), purpose, self.batch, self.model)


@dataclass(frozen=True, slots=True)
class Chunk:
    """A text that covers the items numbered `first` to `last`: an item, a slice of one, or a summary."""

    text: str
    first: int
    last: int


async def summarize_in_layers(
    visit: Visit, items: Sequence[Any], purpose: str, batch_size: int, model: ModelSpec | None
) -> str:
    """Return one summary of the items, which ends by naming any that it lacks. No items make no call."""
    window = prompt_capacity(replace(visit.agent, model=model or visit.agent.model), visit.scope)
    purpose = excerpt(purpose, window // 4)
    capacity = window - len(_prompt([], purpose, last=False)) - WRAPPING
    if capacity < MIN_CAPACITY:
        raise Stop(Reason.LIMIT, "The model's window is too small to summarise in. Name a larger model.")

    async def condense(inner: Visit, texts: list[str]) -> Any:
        return await ask(inner, "summary", _prompt(texts, purpose, last=False), model)

    chunks, gaps = split(map(as_text, items), capacity), []
    if not chunks:
        return ""
    for layer in itertools.count(1):
        if len(groups := batches(chunks, batch_size, capacity)) == 1:
            break
        texts = [[chunk.text for chunk in group] for group in groups]
        results = await fan_out(visit, texts, condense, f"layer-{layer}")
        visit.report_decision(f"Layer {layer} summarised {len(chunks):,} texts in {len(groups):,} batches.")
        chunks = []
        for group, result in zip(groups, results, strict=True):
            first, last = group[0].first, group[-1].last
            if isinstance(result, ItemFailure):
                gaps.append(f"Items {first} to {last} are missing from this summary: {result.detail}")
                visit.report_decision(gaps[-1])
                continue
            # Any two summaries must fit one batch, or the layers would never end.
            if (cut := excerpt(result, capacity // 2 - 2 * WRAPPING)) != result:
                visit.report_decision(f"The summary of items {first} to {last} was too long, and was cut.")
            chunks.append(Chunk(cut, first, last))
        if not chunks:
            raise Stop(results[0].reason, f"No batch could be summarised. {results[0].detail}")
    summary = await ask(visit, "summary", _prompt([each.text for each in chunks], purpose, last=True), model)
    return "\n\n".join([summary, *gaps])


def split(texts: Iterable[str], capacity: int) -> list[Chunk]:
    """Return a chunk for each text, or several for a text that one call could not hold."""
    size = capacity - WRAPPING
    return [
        Chunk(text[start : start + size], number, number)
        for number, text in enumerate(texts, 1)
        for start in range(0, len(text), size)
    ]


def batches(chunks: Iterable[Chunk], batch_size: int, capacity: int) -> list[list[Chunk]]:
    """Group chunks in order, with at most `batch_size` chunks and `capacity` characters in a group."""
    groups: list[list[Chunk]] = []
    left = 0
    for chunk in chunks:
        size = len(chunk.text) + WRAPPING
        if size > left or len(groups[-1]) == batch_size:
            groups.append([])
            left = capacity
        groups[-1].append(chunk)
        left -= size
    return groups


def _prompt(texts: list[str], purpose: str, *, last: bool) -> str:
    return render("graph/summarize", items=texts, purpose=purpose, last=last)
