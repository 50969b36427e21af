"""Working with text by its words: what it names, what it resembles, and the turns of a prompt."""

import re
import secrets
from collections.abc import Iterable

from fleet.prompts import render

_COMMON = frozenset(
    "about also and answer are but can does for from has have how into its not one please quotation quote "  # noqa: SIM905
    "say says should than that the their them then there these they this was were what when where which "
    "who why will with you your".split()
)
_URL = re.compile(r"https?://[^\s<>\"'`]*[^\s<>\"'`.,;:!?)]")
_FILE = re.compile(r"(?<![\w./@-])[\w./-]{0,200}\w\.[A-Za-z]\w{1,7}\b|\b(?:README|LICENSE|CHANGELOG)\b")


def turns(prompt: str, /, **values: object) -> list[str]:
    """A template as a chat. `{{ turn }}` parts the turns, with a mark that no value can hold."""
    mark = secrets.token_hex(16)
    return [turn.strip() for turn in render(f"small/{prompt}", turn=mark, **values).split(mark)]


def urls_in(text: str) -> list[str]:
    return list(dict.fromkeys(_URL.findall(text)))


def files_in(text: str) -> list[str]:
    return list(dict.fromkeys(_FILE.findall(_URL.sub(" ", text))))


def stems(text: str) -> set[str]:
    """The start of each telling word, so that "refunds" meets "refunded"."""
    words = re.findall(r"[^\W_]{3,}", text.lower())
    return {word.removesuffix("s")[:5] for word in words if word not in _COMMON}


def closest(text: str, candidates: Iterable[str]) -> list[str]:
    """The candidates, those that share most words with `text` first."""
    wanted = stems(text)
    return sorted(candidates, key=lambda candidate: -len(wanted & stems(candidate)))
