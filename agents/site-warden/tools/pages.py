"""The links and anchors of an HTML page."""

import contextlib
from html.parser import HTMLParser

from yarl import URL

_SOURCES = {"img", "script", "iframe", "source", "video", "audio", "embed"}
_HINTS = {"preconnect", "dns-prefetch"}


class Page(HTMLParser):
    def __init__(self, url: URL, html: str) -> None:
        super().__init__()
        self.anchors: set[str] = set()
        self.malformed: list[str] = []
        self._base: str | None = None
        self._written: list[str] = []
        with contextlib.suppress(AssertionError):  # How older versions of the parser reject `<![x`.
            self.feed(html)
        base = self._resolve(url, self._base or "") or url
        links = (self._resolve(base, written) for written in dict.fromkeys(self._written))
        self.links = [link for link in links if link and link.scheme in ("http", "https")]

    def handle_starttag(self, tag: str, attrs: list[tuple[str, str | None]]) -> None:
        given = {name: value for name, value in reversed(attrs) if value}
        self.anchors.update(given[key] for key in (("id", "name") if tag == "a" else ("id",)) if key in given)
        if tag == "base":
            self._base = self._base or given.get("href")
        elif tag in ("a", "area", "link") and "href" in given and given.get("rel") not in _HINTS:
            self._written.append(given["href"])
        elif tag in _SOURCES and "src" in given:
            self._written.append(given["src"])

    def _resolve(self, base: URL, written: str) -> URL | None:
        try:
            return resolve(base, written)
        except ValueError:
            self.malformed.append(" ".join(written.split())[:100])
            return None


def resolve(base: URL, written: str) -> URL:
    """One spelling for each address, with no user name or password. `ValueError` if it is malformed."""
    url = base.join(URL(written.strip()))
    if url.scheme not in ("http", "https"):
        return url
    return URL(f"{url.origin()}{url.raw_path_qs}").with_fragment(url.fragment or None)
