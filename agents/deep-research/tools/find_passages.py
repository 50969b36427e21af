"""Choosing what is worth a model's reading."""

import re
from collections import Counter
from collections.abc import Iterator

from fleet import ToolContext, tool

DOCUMENTS = (".md", ".markdown", ".txt", ".rst", ".adoc")
MOST_PASSAGES = 20
PASSAGE_CHARACTERS = 2000
MOST_BYTES = 2_000_000
FILLER = (
    "and are but can did does for from has have how our that the this was what when where which who why with"
)


@tool(effect="read")
def find_passages(ctx: ToolContext, question: str) -> list[dict[str, str]]:
    """Find the passages of the workspace's documents that share most with a question.

    Args:
        question: In the words that the documents would use.
    """
    wanted = _stems(question) - _stems(FILLER)
    passages = [(name, text, wanted & _stems(text)) for name, text in _passages(ctx)]
    spread = Counter(stem for *_, shared in passages for stem in shared)
    # A word that few passages have says more than one that most have.
    passages.sort(key=lambda passage: -sum(1 / spread[stem] for stem in sorted(passage[2])))
    chosen = [{"source": name, "text": text} for name, text, shared in passages[:MOST_PASSAGES] if shared]
    for passage in chosen:
        ctx.add_source(passage["source"], passage["text"])
    return chosen


def _passages(ctx: ToolContext) -> Iterator[tuple[str, str]]:
    for name in ctx.files():
        if name.lower().endswith(DOCUMENTS) and (file := ctx.path(name)).is_file():
            text = file.read_text("utf-8-sig", "replace") if file.stat().st_size <= MOST_BYTES else ""
            while text := text.strip():
                end = _end(text)
                yield name, text[:end]
                text = text[end:]


def _end(text: str) -> int:
    """Where the first passage ends: at a paragraph if it can, or else at a sentence."""
    if len(text) <= PASSAGE_CHARACTERS:
        return len(text)
    ends = (text.rfind(mark, PASSAGE_CHARACTERS // 2, PASSAGE_CHARACTERS) + 1 for mark in ("\n\n", ". ", " "))
    return next(filter(None, ends), PASSAGE_CHARACTERS)


def _stems(text: str) -> set[str]:
    return {word.removesuffix("s")[:6] for word in re.findall(r"\w{3,}", text.casefold())}
