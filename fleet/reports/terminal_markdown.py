"""Markdown for a terminal. Links, images, HTML and asterisks are shown as they were written."""

import re
from collections.abc import Iterator
from typing import ClassVar

from markdown_it import MarkdownIt
from markdown_it.token import Token
from rich.console import Console, ConsoleOptions, RenderResult
from rich.markdown import CodeBlock, Heading, Markdown, MarkdownElement, Paragraph
from rich.segment import Segment
from rich.text import Text
from rich.theme import Theme

from fleet.reports.draw_tree import COLOURS
from fleet.reports.run import MARKS
from fleet.reports.text import printable

# Each level of a list or a quotation takes columns, and text with none left would be dropped.
MAX_DEPTH = 12
MIN_WIDTH = 30
# Laying out more characters than this would keep a person waiting.
MAX_LENGTH = 200_000

_RULES_THAT_HIDE_TEXT = [
    "link",
    "image",
    "autolink",
    "reference",
    "entity",
    "escape",
    "html_block",
    "html_inline",
]
_COMMAND = re.compile(r": (fleet resume|git apply) ")
_THEME = Theme(
    {
        "markdown.block_quote": "none",
        "markdown.code": "cyan",
        **{f"markdown.h{level}": "bold" for level in range(1, 7)},
    }
)


class _Heading(Heading):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        self.text.justify = "left"
        for status, mark in MARKS.items():
            if self.text.plain.startswith(mark) and options.max_width == console.width:
                self.text.stylize(COLOURS[status])
        yield self.text


class _Paragraph(Paragraph):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        """Let the terminal wrap a line that ends in a command, so that it can be copied whole."""
        if options.max_width == console.width and _COMMAND.search(self.text.plain):
            yield from self.text.render(console, end="\n")
        else:
            yield self.text


class _Fenced(CodeBlock):
    def __rich_console__(self, console: Console, options: ConsoleOptions) -> RenderResult:
        yield Text(self.text.plain.removesuffix("\n"))


class _Document(Markdown):
    elements: ClassVar[dict[str, type[MarkdownElement]]] = {
        **Markdown.elements,
        "heading_open": _Heading,
        "paragraph_open": _Paragraph,
        "fence": _Fenced,
    }


def print_markdown(console: Console, text: str) -> None:
    """Print Markdown with styles. Text that is too long or too nested for that is printed as it is."""
    text = printable(text)
    document = _Document("", code_theme="ansi_dark", hyperlinks=False)
    if len(text) <= MAX_LENGTH and console.width >= MIN_WIDTH:
        document.parsed = MarkdownIt().disable([*_RULES_THAT_HIDE_TEXT, "emphasis", "lheading"]).parse(text)
    if not document.parsed or any(token.level > MAX_DEPTH for token in document.parsed):
        console.print(Text(text), soft_wrap=True)
        return
    for token in document.parsed:
        _keep_line_breaks(token.children or [])
    with console.use_theme(_THEME):
        console.print(Text("\n").join(_lines(console, document)), soft_wrap=True)


def _keep_line_breaks(tokens: list[Token]) -> None:
    """Make each line end where its writer ended it."""
    for token in tokens:
        if token.type == "softbreak":
            token.type = "hardbreak"


def _lines(console: Console, document: Markdown) -> Iterator[Text]:
    """Yield the rendered lines without their padding, which would wrap if the window were narrowed."""
    for segments in Segment.split_lines(console.render(document)):
        line = Text.assemble(*((each.text, each.style or "") for each in segments))
        line.rstrip()
        yield line
