"""Deciding an issue's likely duplicate, labels and reply."""

import math
import re
from collections import Counter, defaultdict
from dataclasses import dataclass

from issues import Issue, Tracker

LIKELY = 0.5
TITLE_WEIGHT = 3
# A word in more issues than this tells none apart, and would make the search quadratic.
COMMON = 100

_FILLER = re.compile(
    r"an?|and|are|as|at|be|but|by|for|from|ha(s|ve)|if?|in|is|it|my|of|on|or|that|the|this|to|when|with"
)
_TEMPLATE = re.compile(r"<!--(?s:.*?)(?:-->|\Z)|^#+ .*|^- \[[ xX]\].*|_No response_", re.MULTILINE)
# The usual names of a kind of label, and the words that suggest it.
_KINDS = {
    "bug|defect": r"\b(crash|error|exception|traceback|fail|broken|regression|freez|hangs)",
    "enhancement|feature": r"\b(feature|add|support for|would be (nice|great|useful))\b",
    "documentation|docs": r"\b(docs?|documentation|readme|typo)\b",
    "question": r"\bhow (do|can|to)\b",
}
# These record a maintainer's decision, which no wording implies.
_DECISION = re.compile(r"duplicate|invalid|won.?t.?fix|good first|help wanted|stale|priority|status", re.I)


@dataclass(frozen=True)
class Proposal:
    issue: Issue
    original: Issue | None
    labels: list[str]
    reply: str

    @property
    def is_needed(self) -> bool:
        is_marked = any("duplicate" in label.lower() for label in self.issue.labels)
        return self.issue.is_open and (not self.issue.labels or (bool(self.original) and not is_marked))


def propose(tracker: Tracker) -> list[Proposal]:
    originals = _originals(tracker.issues)
    return [_proposal(issue, originals.get(issue.number), tracker.labels) for issue in tracker.issues]


def _originals(issues: list[Issue]) -> dict[int, Issue]:
    """For each issue, the earlier one that is most like it, by the cosine of their TF-IDF weights."""
    counts = {issue: _words(issue) for issue in reversed(issues)}
    spread = Counter(word for words in counts.values() for word in words)
    earlier: dict[str, list[tuple[int, float]]] = defaultdict(list)
    by_number = {issue.number: issue for issue in issues}
    originals = {}
    for issue, words in counts.items():
        weights = {word: n * math.log(1 + len(issues) / spread[word]) for word, n in words.items()}
        length = math.hypot(*weights.values())
        likeness: dict[int, float] = defaultdict(float)
        for word, weight in weights.items():
            if spread[word] <= COMMON:
                for number, theirs in earlier[word]:
                    likeness[number] += theirs * weight / length
                earlier[word].append((issue.number, weight / length))
        if likely := [(round(score, 6), -number) for number, score in likeness.items() if score >= LIKELY]:
            originals[issue.number] = by_number[-max(likely)[1]]
    return originals


def _words(issue: Issue) -> dict[str, int]:
    return dict.fromkeys(_stems(_own_text(issue)), 1) | dict.fromkeys(_stems(issue.title), TITLE_WEIGHT)


def _own_text(issue: Issue) -> str:
    return _TEMPLATE.sub("", issue.body[:4000])


def _stems(text: str) -> list[str]:
    words = (word for word in re.findall(r"\w+", text.casefold()) if not _FILLER.fullmatch(word))
    return [re.sub(r"(?<=\w{3})(ing|ed|es|s|e)$", "", word) for word in words]


def _proposal(issue: Issue, original: Issue | None, known: list[str]) -> Proposal:
    text = f"{issue.title}\n{_own_text(issue)}".casefold()
    kind = next((kind for kind, signs in _KINDS.items() if re.search(signs, text)), None)
    title = set(_stems(issue.title))

    def fits(label: str) -> bool:
        if _DECISION.search(label):
            return bool(original) and "duplicate" in label.lower()
        topic = set(_stems(re.split("[:/]", label)[-1]))
        is_kind = bool(kind and re.search(rf"\b({kind})\b", label.lower()))
        return is_kind or bool(topic and topic <= title) or bool(original and label in original.labels)

    labels = [label for label in known if label not in issue.labels and fits(label)]
    if original:
        reply = f"Thanks. This looks like #{original.number}. Does that describe your case?"
    elif kind == "bug|defect" and not re.search(r"reproduc|steps|```", text):
        reply = "Thanks. Could you add the steps to reproduce this, and your version?"
    else:
        reply = "Thanks for writing this up. It is ready for a maintainer to review."
    return Proposal(issue, original, labels, reply)
