"""Finding the quotations in an output and looking them up in sources, for `quotes_in_sources`."""

import json
import re
import unicodedata
from collections.abc import Iterable, Iterator

from fleet.types.work import Source

FEWEST_WORDS = 3

_FENCE = re.compile(r"^[ \t]*(`{3,}+(?!.*`)|~{3,}+)(?s:.*?)(?:^[ \t]*\1[`~]*[ \t]*$|\Z)", re.MULTILINE)
_CODE_SPAN = re.compile(r"(?<!`)(`++)(?:[^\n]|\n(?!\n)){1,1000}?(?<!`)\1(?!`)")
_BLOCK = re.compile(r"(?:^[ \t]*+(?:(?:[-*+]|\d+\.) +)?>.*\n?)+", re.MULTILINE)
_BLOCK_MARK = re.compile(r"^[ \t]*+(?:(?:[-*+]|\d+\.) +)?(?:>[ \t]*)+", re.MULTILINE)
# A straight mark after a letter or digit opens nothing: it is an inch, as in 27".
_INLINE = re.compile(
    r'“((?:[^“”]|“[^“”]*+”)++)”|„([^„“”]++)[“”]|(?:“|(?<![A-Za-z0-9])")([^"“”]++)["”]|'
    r'(?<![A-Za-z0-9])"([^"]++)"'
)
# The end of a block quote that is not part of the quotation: a credit, on its own line or after the closing
# mark, or a citation.
_CREDIT = re.compile(
    r'(?:\n|(?<=["”]))[ \t]*+(?:[—–―(\[]|--|(?<=["”] )-|Source:).{0,200}\Z'
    r"|(?:\[\^?\d+\]|\([^\s()]{1,200}\.[a-z][^\s()]{0,200}\))\Z"
)
_ELLIPSIS = re.compile(r"[\[(]?(?:…|\.(?: ?\.){2,})[\])]?")
_LINK = re.compile(r"\[([^\[\]\n]*+)\]\([^()\s]*+\)")
_MARGIN = re.compile(r"^[ \t]*+(?:(?:>|#+|//+)[ \t]*)+", re.MULTILINE)
_TYPOGRAPHY = str.maketrans(
    dict.fromkeys("‘’‚‛ʼ′", "'")
    | dict.fromkeys("‐‑‒–—―−", "-")
    | dict.fromkeys('"“”„«»*`', " ")
    | dict.fromkeys("\u00ad\u200b\u2060\ufeff", "")
)
# Chinese and Japanese put no space between words, so each of their characters stands alone.
_LETTER = r"[^\W_\u3040-\u30ff\u3400-\u9fff]"
_TOKEN = re.compile(rf"{_LETTER}+(?:(?:['_]|[.,](?=\d)){_LETTER}+)*|-+|[^\s'_]")


def quotations_in(output: str) -> list[str]:
    """Return each distinct quotation in an output."""
    found = (each for text in _prose(output) for each in quotations(text) if _pieces(each))
    return list(dict.fromkeys(found))


def unsupported_quotations(found: Iterable[str], sources: Iterable[Source]) -> list[str]:
    """Return the quotations that are in none of the sources."""
    texts = [f" {comparable(source.text)} " for source in set(sources)]
    return [each for each in found if not any(_occurs_in(each, text) for text in texts)]


def word_count(quotation: str) -> int:
    return _words(_pieces(quotation))


def quoted_pieces(output: str) -> list[str]:
    """Return the runs of words that an output quotes, normalized by `comparable`."""
    pieces = (piece for each in quotations_in(output) for piece in _pieces(each))
    return [piece for piece in dict.fromkeys(pieces) if _words([piece]) >= FEWEST_WORDS]


def quotations(text: str) -> Iterator[str]:
    """Yield the text of each block quote and each inline quotation, outside fenced code."""
    text = _FENCE.sub("", text.replace("\r\n", "\n"))
    # A code span keeps its words, since it may be part of a quotation, but its marks open and close nothing.
    text = _CODE_SPAN.sub(lambda span: re.sub('["“”„\n]', " ", span[0]), text)
    for block in _BLOCK.findall(text):
        for paragraph in _BLOCK_MARK.sub("", block).split("\n\n"):
            if not paragraph.startswith(("—", "–", "―")):
                yield _CREDIT.sub("", paragraph.strip())
    for marked in _INLINE.findall(_BLOCK.sub("\n", text)):
        yield "".join(marked)


def _prose(output: str) -> list[str]:
    """Return the output, or its strings if it is JSON, whose own quotation marks are only syntax."""
    try:
        value = json.loads(output)
        return [output] if isinstance(value, str) else list(_strings(value))
    except (ValueError, RecursionError):
        return [output]


def _strings(value: object) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict | list):
        for each in value.values() if isinstance(value, dict) else value:
            yield from _strings(each)


def _occurs_in(quotation: str, source: str) -> bool:
    """Return whether the pieces of a quotation occur in the source, in order."""
    pieces = _pieces(quotation)
    # Single words joined by ellipses could make any source say anything.
    if len(pieces) > 1 and _words(pieces) < 2 * len(pieces):
        return False
    position = 0
    for piece in pieces:
        position = source.find(f" {piece} ", position)
        if position < 0:
            return False
        position += len(piece) + 1
    return True


def _pieces(quotation: str) -> list[str]:
    """Split a quotation at its ellipses, and strip the punctuation of the sentence around it."""
    return [piece for each in _ELLIPSIS.split(quotation) if (piece := comparable(each).strip(" .,;:!?。"))]


def comparable(text: str) -> str:
    """Normalize text to words and punctuation, one space apart, without typography, case or Markdown."""
    text = _LINK.sub(r"\1", _MARGIN.sub("", text)).translate(_TYPOGRAPHY)
    tokens = _TOKEN.findall(unicodedata.normalize("NFKC", text).casefold())
    return " ".join("-" if token.startswith("-") else token for token in tokens)


def _words(pieces: list[str]) -> int:
    return sum(token[0].isalnum() for piece in pieces for token in piece.split())
