"""The tool of site-warden."""

import ssl

import aiohttp
from crawling import Crawl, Limits, Survey, is_within
from pages import resolve
from pydantic import ValidationError
from robots import AGENT
from security import certificate, missing_headers
from yarl import URL

from fleet import ToolContext, ToolError, tool

MOST_LISTED = 10
KINDS = ("Broken link", "Redirect loop", "Broken anchor", "Malformed link", "Redirect")
SET_UP = (
    "A person must list its address under `vars` in agents/fleet.yaml, as `sites: [https://example.com]`."
)


@tool(effect="read", network=True)
async def check_site(ctx: ToolContext, site: str = "") -> str:
    """Crawl an allowed site, and report broken links and anchors, redirects, its certificate and headers.

    Args:
        site: The address to start from. Leave it out if only one site is allowed.
    """
    sites, limits = _settings(ctx)
    start = _start(site.strip(), sites)
    trust = ssl.create_default_context()
    try:
        secure = await certificate(start, trust) if start.scheme == "https" else "- No HTTPS at this address."
    except ssl.SSLCertVerificationError as error:
        lines = [f"{start} was not crawled.", f"- Certificate fault: {error.verify_message}."]
    except OSError as error:
        lines = [f"{start} was not crawled.", f"- Broken link: {start} (no answer: {type(error).__name__})"]
    else:
        async with aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(ssl=trust),
            cookie_jar=aiohttp.DummyCookieJar(),
            headers={"User-Agent": AGENT},
            timeout=aiohttp.ClientTimeout(15),
        ) as session:
            lines = _digest(start, secure, await Crawl(session, sites, limits).run(start))
    ctx.add_source(str(start), "\n".join(lines))
    return "\n".join(lines)


def _settings(ctx: ToolContext) -> tuple[list[URL], Limits]:
    listed = ctx.vars.get("sites")
    if not listed:
        raise ToolError(f"No site is allowed. {SET_UP}")
    sites = [_address(str(each)) for each in (listed if isinstance(listed, list) else [listed])]
    try:
        return sites, Limits.model_validate(ctx.vars.get("site_limits") or {})
    except ValidationError as error:
        keys = ", ".join(Limits.model_fields)
        raise ToolError(f"`site_limits` in agents/fleet.yaml takes positive numbers for: {keys}.") from error


def _address(written: str, scheme: str = "https") -> URL:
    try:
        url = resolve(URL(), written if "://" in written else f"{scheme}://{written}")
    except ValueError as error:
        raise ToolError(f"{written} is not a web address.") from error
    if url.scheme not in ("http", "https"):
        raise ToolError(f"{written} is not an http or https address.")
    return url


def _start(asked: str, sites: list[URL]) -> URL:
    allowed = ", ".join(map(str, sites))
    if not asked:
        if len(sites) > 1:
            raise ToolError(f"Name one of the allowed sites: {allowed}")
        return sites[0]
    for site in sites:
        if is_within(url := _address(asked, site.scheme), site):
            return url
    raise ToolError(f"{asked} is not an allowed site. {SET_UP} Allowed now: {allowed}")


def _digest(start: URL, secure: str, survey: Survey) -> list[str]:
    counts = ", ".join(f"{kind.lower()}s {len(survey.findings[kind])}" for kind in KINDS)
    lines = [f"Crawled {start} and checked {survey.requests} addresses. Found: {counts}.", secure]
    for kind in KINDS:
        found = survey.findings[kind]
        lines += [f"- {kind}: {each}" for each in found[:MOST_LISTED]]
        if len(found) > MOST_LISTED:
            lines.append(f"- And {len(found) - MOST_LISTED} more {kind.lower()}s.")
    if survey.headers is not None:
        missing = missing_headers(survey.headers, start.scheme == "https")
        lines.append(f"- Security headers missing from the first page: {', '.join(missing) or 'none'}.")
    reasons = sorted(survey.unchecked.items(), key=lambda pair: -len(pair[1]))
    for reason, links in reasons[:MOST_LISTED]:
        more = f" and {len(links) - MOST_LISTED} more" if len(links) > MOST_LISTED else ""
        lines.append(f"- Not checked, {reason}: {' '.join(links[:MOST_LISTED])}{more}")
    if others := sum(len(links) for _, links in reasons[MOST_LISTED:]):
        lines.append(f"- Not checked, for other reasons: {others} more.")
    return lines
