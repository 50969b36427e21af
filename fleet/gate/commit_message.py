"""The message of the commit that an accepted part gets on a run's branch."""

import re
import textwrap
from collections.abc import Callable, Iterable, Mapping

from fleet.loop.scope import Scope
from fleet.store.records import Attempt
from fleet.types.outcomes import Accepted, flatten
from fleet.types.text import short
from fleet.types.verdict import TOP_SCORE, Verdict

WIDTH = 72
LONGEST_TEXT = 1500
MOST_NESTED = 20
MERGED = (
    "It was judged before it was merged with later commits, or converted by git's attributes. "
    "Any command checks ran again on this commit's files."
)
# CI services obey these anywhere in a message.
_SKIPS_CI = re.compile(r"\[([^\[\]]*\b(?:skip|no ci)\b[^\[\]]*)\]", re.IGNORECASE)


class CommitMessage:
    """Builds a message in which text from a user or a model stays text.

    All such text is redacted and put after a prefix, so no line of it can be a trailer, a `---` that ends the
    message, or a subject such as `fixup!`.
    """

    def __init__(self, author: str, task: str, redact: Callable[[str], str]) -> None:
        self._redact = redact
        self._paragraphs = [self._line(f"{author}: {task}", WIDTH)]
        self.add("Task:", [task])

    def add(self, heading: str, texts: Iterable[str] = ()) -> None:
        """Add a paragraph: a heading of Fleet's own, and each text quoted below it."""
        lines = textwrap.wrap(heading, WIDTH)
        for text in texts:
            line = self._line(text, LONGEST_TEXT)
            lines += textwrap.wrap(line, WIDTH, initial_indent="> ", subsequent_indent=">   ")
        self._paragraphs.append("\n".join(lines))

    def with_trailers(self, trailers: Mapping[str, str]) -> str:
        """Return the whole message."""
        last = "\n".join(f"{name}: {self._line(value, LONGEST_TEXT)}" for name, value in trailers.items())
        return "\n\n".join([*self._paragraphs, last]) + "\n"

    def _line(self, text: str, width: int) -> str:
        printable = "".join(each if each.isprintable() else " " for each in self._redact(text))
        return _SKIPS_CI.sub(r"(\1)", short(printable, width))


def passed_message(agent: str, task: str, made: Attempt, verdict: Verdict, scope: Scope, merged: bool) -> str:
    """Return the message for an attempt that passed. `merged` says that other files were judged."""
    message = CommitMessage(agent, task, scope.run.secrets.redact)
    scores = (f"{each.name} {each.score}/{TOP_SCORE}: {each.justification}" for each in verdict.criteria)
    message.add(f"Verdict: passed{_total(verdict)}", [f"{verdict.rubric}: {verdict.summary}", *scores])
    message.add("Proof:", [made.proof.line if made.proof else "No tests_pass check judged this part."])
    if made.doubt:
        message.add("The tests alone could not accept it, and it was approved:", made.doubt.reasons)
    if nested := [each for each in flatten(made.parts) if isinstance(each, Accepted)]:
        more = [f"and {len(nested) - MOST_NESTED} more"] * (len(nested) > MOST_NESTED)
        message.add("Parts:", [*map(_nested_line, nested[:MOST_NESTED]), *more])
    if merged:
        message.add(MERGED)
    trailers = {"Fleet-Run": scope.run.id, "Fleet-Part": scope.part, "Fleet-Agent": agent}
    return message.with_trailers(trailers | {"Fleet-Verdict": "passed"})


def _nested_line(each: Accepted) -> str:
    proof = each.proof.line if each.proof else ""
    return f"{each.part.id} ({each.part.agent}) passed{_total(each.verdict)}. {proof}"


def _total(verdict: Verdict) -> str:
    return f", {verdict.overall_score}/{verdict.max_score}" if verdict.criteria else ""
