"""`summarize`: batches are summarised in layers, until what is left fits one call."""

import itertools
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from fleet.graphs.fan_out import ItemFailure
from fleet.graphs.loading.templates import as_text
from fleet.graphs.patterns.spec import BATCH, Summarize
from fleet.graphs.patterns.steps import ask, items_of
from fleet.graphs.visit import Visit
from fleet.loop.converse import prompt_capacity
from fleet.prompts import excerpt, render
from fleet.types.errors import Reason, Stop
from fleet.types.messages import ModelSpec

# The characters that the tags around a text take, and the mark in an excerpt.
WRAPPING = 50
SMALLEST_ROOM = 10 * WRAPPING


@dataclass(frozen=True, slots=True)
class Piece:
    """Text that stands for the items from `first` to `last`."""

    text: str
    first: int
    last: int


async def summarize(shape: Summarize, visit: Visit) -> str:
    purpose = visit.render(visit.node.input) if visit.node.input else visit.state.task.text
    return await summary_layers(visit, items_of(shape.over, visit), purpose, shape.batch, shape.model)


async def summary_layers(
    visit: Visit, items: Sequence[Any], purpose: str, most: int = BATCH, model: ModelSpec | None = None
) -> str:
    """One summary of the items, which ends by naming any that it lacks. No items make no call."""
    window = prompt_capacity(replace(visit.agent, model=model or visit.agent.model), visit.scope)
    purpose = excerpt(purpose, window // 4)
    room = window - len(_prompt([], purpose, last=False)) - WRAPPING
    if room < SMALLEST_ROOM:
        raise Stop(Reason.LIMIT, "The model's window is too small to summarise in. Name a larger model.")

    async def condense(inner: Visit, texts: list[str]) -> Any:
        return await ask(inner, "summary", _prompt(texts, purpose, last=False), model)

    pieces, gaps = split(map(as_text, items), room), []
    if not pieces:
        return ""
    for layer in itertools.count(1):
        if len(groups := batches(pieces, most, room)) == 1:
            break
        texts = [[piece.text for piece in group] for group in groups]
        ends = await visit.fan_out(texts, condense, visit.node.width, f"layer-{layer}")
        visit.decide(f"Layer {layer} summarised {len(pieces):,} texts in {len(groups):,} batches.")
        pieces = []
        for group, end in zip(groups, ends, strict=True):
            first, last = group[0].first, group[-1].last
            if isinstance(end, ItemFailure):
                gaps.append(f"Items {first} to {last} are missing from this summary: {end.detail}")
                visit.decide(gaps[-1])
                continue
            # Any two must fit one batch, or the layers would never end.
            if (cut := excerpt(end, room // 2 - 2 * WRAPPING)) != end:
                visit.decide(f"The summary of items {first} to {last} was too long, and was cut.")
            pieces.append(Piece(cut, first, last))
        if not pieces:
            raise Stop(ends[0].reason, f"No batch could be summarised. {ends[0].detail}")
    summary = await ask(visit, "summary", _prompt([each.text for each in pieces], purpose, last=True), model)
    return "\n\n".join([summary, *gaps])


def split(texts: Iterable[str], room: int) -> list[Piece]:
    """A text that no call could hold becomes several pieces."""
    size = room - WRAPPING
    return [
        Piece(text[start : start + size], number, number)
        for number, text in enumerate(texts, 1)
        for start in range(0, len(text), size)
    ]


def batches(pieces: Iterable[Piece], most: int, room: int) -> list[list[Piece]]:
    groups: list[list[Piece]] = []
    left = 0
    for piece in pieces:
        size = len(piece.text) + WRAPPING
        if size > left or len(groups[-1]) == most:
            groups.append([])
            left = room
        groups[-1].append(piece)
        left -= size
    return groups


def _prompt(texts: list[str], purpose: str, *, last: bool) -> str:
    return render("graph/summarize", items=texts, purpose=purpose, last=last)
