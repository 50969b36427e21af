"""A bounded crawl that requests nothing outside the allowed sites."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Mapping
from dataclasses import dataclass, field

import aiohttp
from pages import Page, resolve
from pydantic import BaseModel, PositiveFloat, PositiveInt
from robots import Robots, read_robots
from yarl import URL

MOST_REDIRECTS = 10
OUTSIDE = "outside the allowed sites"


class Limits(BaseModel, extra="forbid"):
    pages: PositiveInt = 200
    depth: PositiveInt = 5
    bytes: PositiveInt = 2_000_000
    seconds: PositiveFloat = 90


class Unchecked(Exception):
    """An address is not known to be broken or sound. The message says why."""


class Fault(Exception):
    """Its arguments are the kind of finding and a detail."""


@dataclass
class Answer:
    status: int
    headers: Mapping[str, str]
    text: str
    is_whole: bool


@dataclass
class Survey:
    """`findings` are lines by their kind, and `unchecked` addresses by the reason."""

    requests: int = 0
    headers: Mapping[str, str] | None = None
    findings: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))
    unchecked: dict[str, list[str]] = field(default_factory=lambda: defaultdict(list))


def is_within(url: URL, site: URL) -> bool:
    folder = (site.parent if "." in site.name else site).path.rstrip("/")
    same_server = (url.scheme, url.host, url.port) == (site.scheme, site.host, site.port)
    return same_server and f"{url.path}/".startswith(f"{folder}/") and ".." not in url.path.split("/")


class Crawl:
    def __init__(self, session: aiohttp.ClientSession, sites: list[URL], limits: Limits) -> None:
        self._session, self._sites, self._limits = session, sites, limits
        self._deadline = asyncio.get_running_loop().time() + limits.seconds
        self._answers: dict[URL, Answer] = {}
        self._robots: dict[URL, Robots | None] = {}
        self._pages: dict[URL, Page] = {}
        self._survey = Survey()

    async def run(self, start: URL) -> Survey:
        queue = deque([(start, "the start", 0)])
        seen = {start}
        homes = {start.host}
        while queue:
            link, origin, depth = queue.popleft()
            try:
                url, answer = await self._visit(link, origin, depth)
            except Unchecked as reason:
                self._survey.unchecked[str(reason)].append(str(link))
                continue
            except Fault as fault:
                self._note(fault.args[0], f"{link} ({fault.args[1]})", origin)
                continue
            if not depth:
                self._survey.headers = answer.headers
                homes.add(url.host)
            if url not in self._pages:
                page = self._pages[url] = await asyncio.to_thread(Page, url, answer.text)
                if url.host in homes:
                    queue += [(each, str(url), depth + 1) for each in page.links if each not in seen]
                    seen.update(page.links)
                    self._note_gaps(url, page, answer)
            if answer.is_whole and answer.text and _lacks(self._pages[url], link.fragment):
                self._note("Broken anchor", str(link), origin)
        return self._survey

    def _note(self, kind: str, what: str, origin: str) -> None:
        self._survey.findings[kind].append(f"{what} linked from {origin}")

    def _note_gaps(self, url: URL, page: Page, answer: Answer) -> None:
        for written in page.malformed:
            self._note("Malformed link", written, str(url))
        if not answer.is_whole:
            self._survey.unchecked["the part of a page past the size limit"].append(str(url))

    async def _visit(self, link: URL, origin: str, depth: int) -> tuple[URL, Answer]:
        """Where a link leads. Each hop of a redirect is held to the same rules as the first."""
        chain = [link.with_fragment(None)]
        while True:
            try:
                answer = await self._fetch(chain[-1], depth)
            except Unchecked as reason:
                if len(chain) > 1:
                    raise Unchecked(f"it redirects to {chain[-1]} which is {reason}") from None
                raise
            if not (target := _redirect(chain[-1], answer)):
                break
            if target in chain or len(chain) > MOST_REDIRECTS:
                raise Fault("Redirect loop", f"still redirecting at {chain[-1]}")
            chain.append(target)
        if answer.status in (401, 403, 429):
            raise Unchecked(f"refused with {answer.status}")
        if answer.status >= 400:
            raise Fault("Broken link", answer.status)
        if len(chain) > 1:
            self._note("Redirect", f"{link} ({self._answers[chain[0]].status} to {chain[-1]})", origin)
        return chain[-1], answer

    async def _fetch(self, url: URL, depth: int) -> Answer:
        if not any(is_within(url, site) for site in self._sites):
            raise Unchecked(OUTSIDE)
        if url not in self._answers:
            if depth > self._limits.depth:
                raise Unchecked("past the depth limit")
            if self._survey.requests >= self._limits.pages:
                raise Unchecked("past the page limit")
            if url.origin() not in self._robots:
                self._robots[url.origin()] = await self._read_robots(url.origin())
            if (robots := self._robots[url.origin()]) is None:
                raise Unchecked("on a site whose robots.txt could not be read")
            if not robots.allows(url.raw_path_qs):
                raise Unchecked("forbidden by robots.txt")
            self._answers[url] = await self._get(url, self._limits.bytes)
            self._survey.requests += 1
        return self._answers[url]

    async def _read_robots(self, origin: URL) -> Robots | None:
        url = origin / "robots.txt"
        for _ in range(MOST_REDIRECTS):
            answer = await self._get(url, 512_000, any_type=True)
            if not (target := _redirect(url, answer)):
                if answer.status >= 500:
                    return None
                return read_robots(answer.text if answer.status < 300 else "")
            if target.origin() not in [site.origin() for site in self._sites]:
                raise Unchecked(f"on a site whose robots.txt redirects to {target} ({OUTSIDE})")
            url = target
        return None

    async def _get(self, url: URL, most_bytes: int, *, any_type: bool = False) -> Answer:
        limit = asyncio.timeout_at(self._deadline)
        if asyncio.get_running_loop().time() >= self._deadline:
            raise Unchecked("past the time limit")
        try:
            async with limit, self._session.get(url, allow_redirects=False) as response:
                body = bytearray()
                if any_type or "html" in response.content_type:
                    while len(body) <= most_bytes and (chunk := await response.content.read(65536)):
                        body += chunk
                text = _decode(bytes(body[:most_bytes]), response.charset)
                return Answer(response.status, response.headers, text, len(body) <= most_bytes)
        except (aiohttp.ClientError, TimeoutError) as error:
            if limit.expired():
                raise Unchecked("past the time limit") from error
            self._survey.requests += 1
            raise Fault("Broken link", f"no answer: {type(error).__name__}") from error


def _redirect(url: URL, answer: Answer) -> URL | None:
    if answer.status not in (301, 302, 303, 307, 308):
        return None
    try:
        return resolve(url, answer.headers["Location"]).with_fragment(None)
    except (KeyError, ValueError) as error:
        raise Fault("Broken link", "it redirects to no valid address") from error


def _lacks(page: Page, fragment: str) -> bool:
    # Browsers know `#top` and text fragments, and scripts use `#/` and `#!` as routes.
    anchor = fragment.partition(":~:")[0]
    return anchor.lower() not in ("", "top") and anchor[0] not in "/!" and anchor not in page.anchors


def _decode(body: bytes, charset: str | None) -> str:
    try:
        return body.decode(charset or "utf-8", errors="replace")
    except LookupError:
        return body.decode(errors="replace")
