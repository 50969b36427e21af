"""Turning a fetched page into the text that a reader would see."""

import contextlib
import re
from dataclasses import dataclass, field
from html.parser import HTMLParser
from urllib.parse import urldefrag, urljoin

from fleet.tools.decoding import decode
from fleet.tools.web.requests import Response
from fleet.types.errors import ToolError

_HIDDEN_TAGS = re.compile("script|style|noscript|template|svg|iframe")
_PARAGRAPH_TAGS = re.compile(
    "p|h[1-6]|title|pre|blockquote|table|[uod]l|section|article|header|footer|nav|hr"
)
_LINE_TAGS = re.compile(
    "br|div|li|tr|d[td]|main|aside|form|option|details|summary|figure|(fig)?caption|address"
)
_META_CHARSET = re.compile(rb"<meta[^>]{0,200}charset=[\"']?([\w-]+)", re.IGNORECASE)
_NOT_TEXT = re.compile(r"(image/(?!svg)|audio/|video/|font/|application/(pdf|zip|gzip))")


@dataclass(frozen=True, slots=True)
class WebPage:
    """A page's visible text and its links, by URL. Links are kept out of `text`, so that it can be quoted."""

    text: str
    links: dict[str, str] = field(default_factory=dict)


def read_page(response: Response, url: str) -> WebPage:
    text = None if _NOT_TEXT.match(response.content_type) else _decode(response)
    if text is None:
        raise ToolError(f"{url} is not text: it is {response.content_type}.")
    untyped = response.content_type == "application/octet-stream"
    if "html" in response.content_type or (untyped and re.match(r"(?i)\s*<(!doctype )?html", text)):
        return read_html(text, url)
    return WebPage(text)


def _decode(response: Response) -> str | None:
    guess = decode(response.body)
    if guess and guess.mark:
        return guess.text
    meta = _META_CHARSET.search(response.body[:2048])
    if charset := response.charset or (meta and meta[1].decode()):
        # Browsers read Latin-1 as Windows-1252, and pages rely on that for their quotation marks.
        charset = "cp1252" if charset.lower() in ("iso-8859-1", "latin1") else charset
        with contextlib.suppress(LookupError):
            text = response.body.decode(charset, errors="replace")
            return None if "\0" in text else text
    return guess.text if guess else None


def read_html(html: str, url: str = "") -> WebPage:
    reader = _TextExtractor(url)
    # No tag can end after the last ">", and some versions of the parser take quadratic time to find so.
    tags, end, rest = html.rpartition(">")
    reader.feed(tags + end + rest.replace("<", "&lt;"))
    reader.close()
    return WebPage("".join(reader.pieces).strip(), reader.links)


class _TextExtractor(HTMLParser):
    def __init__(self, url: str) -> None:
        super().__init__()
        self.pieces: list[str] = []
        self.links: dict[str, str] = {}
        self._url = url
        self._gap = ""  # The white space to put before the next word.
        self._hidden: list[str] = []
        self._verbatim = False
        self._link: tuple[str, int] | None = None

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        if _HIDDEN_TAGS.fullmatch(tag):
            self._hidden.append(tag)
        elif tag == "a":
            self._link = (dict(attrs).get("href") or "", len(self.pieces))
        self._verbatim |= tag == "pre"
        self._separate(tag)

    def handle_endtag(self, tag: str) -> None:
        if tag in self._hidden[-5:]:
            while self._hidden.pop() != tag:
                pass
        elif tag == "a" and self._link:
            self._keep_link(*self._link)
            self._link = None
        self._verbatim &= tag != "pre"
        self._separate(tag)

    def handle_data(self, data: str) -> None:
        if self._hidden:
            return
        words = data if self._verbatim else " ".join(data.split())
        if not self._verbatim and data[:1].isspace():
            self._gap = self._gap or " "
        if words:
            self.pieces.append(self._gap + words)
            self._gap = " " if not self._verbatim and data[-1].isspace() else ""

    def parse_marked_section(self, i: int, report: bool = True) -> int:
        """Read `<![…>` as a comment, as browsers do. The parser's own way can raise."""
        return self.parse_bogus_comment(i)

    def _separate(self, tag: str) -> None:
        if _PARAGRAPH_TAGS.fullmatch(tag):
            self._gap = "\n\n"
        elif "\n" not in self._gap and _LINE_TAGS.fullmatch(tag):
            self._gap = "\n"
        elif "\n" not in self._gap and tag in ("td", "th"):
            self._gap = " | "

    def _keep_link(self, href: str, start: int) -> None:
        words = " ".join("".join(self.pieces[start:]).split()).removeprefix("| ")[:80]
        with contextlib.suppress(ValueError):
            link = urldefrag(urljoin(self._url, href.strip())).url
            if words and link != self._url and link.startswith(("http://", "https://")):
                self.links.setdefault(link, words)
