"""Putting users' and models' text into Markdown, so that any renderer shows it as it was written.

Text that could be read as markup goes in a code span or a fenced block. Unlike backslashes, these leave the
text itself unchanged for someone who reads or searches the raw Markdown.
"""

import re

from fleet.reports.text import one_line, printable

_MARKUP = re.compile(
    r"""[<&*`~\\$@#|] | \]\( | (?<![^\W_])_ | _(?![^\W_])   # inline markup, mentions and mathematics
      | :// | www\.                                          # addresses that become links
      | ^[ \t>+=:\[-] | ^\d+[.)]                             # the start of a block
    """,
    re.VERBOSE | re.MULTILINE,
)


def inline(text: str, width: int = 2000) -> str:
    """Return the text on one line, cut to `width`."""
    line = printable(one_line(text, width))
    return code_span(line) if _MARKUP.search(line) else line


def quoted(text: str) -> str:
    """Return the text as a quotation, so that none of its lines can be taken for the document's own."""
    text = printable("\n".join(text.strip("\n").splitlines()))
    return indented(code_block(text) if _MARKUP.search(text) else text, "> ")


def labelled(label: str, text: str, indent: str = "") -> str:
    """Return a label with the whole text: beside it if the text is one line, else below it."""
    if text.strip() == one_line(text, len(text)):
        return f"{label}: {inline(text, len(text))}"
    return f"{label}:\n{indented(quoted(text), indent)}"


def code_span(line: str) -> str:
    fence = _fence(line, 1)
    return f"{fence} {line} {fence}" if "`" in line else f"{fence}{line}{fence}"


def code_block(text: str) -> str:
    fence = _fence(text, 3)
    return f"{fence}text\n{text}\n{fence}"


def indented(text: str, mark: str) -> str:
    return "\n".join((mark + line).rstrip() for line in text.strip("\n").splitlines())


def _fence(text: str, shortest: int) -> str:
    """Return a run of backticks that is longer than any in the text."""
    return "`" * max([shortest, *(len(run) + 1 for run in re.findall("`+", text))])
