"""Reading an English goal as tasks. Code does it: a small model that rewrites a goal drops parts of it."""

import re
from collections.abc import Sequence

from fleet.models.embedded.small.words import stems

_VERB = (
    "(?:add|announce|answer|book|check|compose|create|describe|draft|email|explain|find|fix|implement|list|"
    "look up|prepare|repair|research|send|summari[sz]e|tell|translate|update|write)"
)
_SENTENCE_END = re.compile(
    r"(?<=[.!?])(?<!\d\.)(?<!\b[A-Z][a-z]\.)\s+(?=[A-Z])|(?<=\d\.)\s+(?=[A-Z])|\s*\n\s*"
)
_BULLET = re.compile(r"^[ \t]*(?:[-*•]|\d+[.)])[ \t]+", re.MULTILINE)
_WRAPPED = re.compile(r"(?<=[^\s.!?:])[ \t]*\r?\n[ \t]*(?=[a-z])")
_CLAUSE_END = re.compile(rf"(?:[,;]? and|[,;]|(?= then )) (?=(?:(?:then|also) )?{_VERB} )")
_ORDER = re.compile(rf"(?:(?:please|then|also|and|next|first|finally),? )*{_VERB}\b", re.IGNORECASE)
_WISH = re.compile(r"\b(?:I|we)(?: also)?(?: need| want| would|'d)\b", re.IGNORECASE)
_REMARK = re.compile(
    r"(?:please )?(?:the|an?|it|its|this|that|these|i|we|our|my|there|they|hi|hello|thanks?|"
    r"keep|use|quote|cite|include|mention|do not|don't|make sure)\b|(?:\S+ ){1,3}(?:is|are|was|has|have)\b|"
    r"(?:(?!that |so )\S+ ){1,9}(?:crashes|fails|raises|throws)\b",
    re.IGNORECASE,
)
_BACKWARD = re.compile(r"^(?:then|after)\b|\b(?:it|them|above|the results?|what changed)\b", re.IGNORECASE)
_EMPTY_WORD = re.compile(
    r"an?|the|i|me|my|we|us|our|you|your|it|them|this|that|these|those|all|(?:any|every|some)?things?|stuff|"
    r"please|kindly|just|now|thanks?|hi|hello|can|could|would|will|need|want|do|get|go|make|take|help|"
    r"and|for|of|on|out|to|up|with|better|done"
)


def is_vague(goal: str) -> bool:
    """Whether a goal lacks a verb or its object, once the words that name nothing are taken out."""
    words = [word for word in re.findall(r"\w+", goal.lower()) if not _EMPTY_WORD.fullmatch(word)]
    # Some scripts put no space between words.
    return len(words) < 2 and all(word.isascii() for word in words)


def split(goal: str) -> list[str]:
    """Each request in the goal, with the remarks around it. The user's words are kept as they are."""
    tasks: list[str] = []
    opening = ""
    for sentence in filter(None, _SENTENCE_END.split(_BULLET.sub("", _WRAPPED.sub(" ", goal.strip())))):
        if _asks(sentence):
            head, colon, facts = sentence.partition(": ")
            clauses = _CLAUSE_END.split(head)
            clauses[0], opening = opening + clauses[0], ""
            clauses[-1] += colon + facts
            tasks += clauses
        elif tasks:
            tasks[-1] += f" {sentence}"
        else:
            opening += f"{sentence} "
    return tasks if len(tasks) > 1 else [goal.strip()]


def refers_to(task: str, earlier: Sequence[str]) -> list[int]:
    """Which earlier tasks this one builds on: those whose verb it names ("the fix"), or else the last."""
    head = re.split(r"[:.?] ", task)[0]
    named = stems(" ".join(re.findall(r"\b(?:the|that|this) (\w+)", head)))
    found = [
        index
        for index, text in enumerate(earlier)
        if named & stems(" ".join(re.findall(_VERB, text.lower())[:1]))
    ]
    return found or ([len(earlier) - 1] if earlier and _BACKWARD.search(head) else [])


def left_out(text: str, kept: Sequence[str]) -> list[str]:
    """The requests in `text` of which most words are nowhere in `kept`."""
    present = stems(" ".join(kept))
    return [task for task in split(text) if 2 * len(stems(task) & present) < len(stems(task))]


def _asks(sentence: str) -> bool:
    if sentence.endswith("?") or _ORDER.match(sentence) or _WISH.search(sentence):
        return True
    return not (_REMARK.match(sentence) or sentence.endswith(":"))
