"""The `web_fetch` tool, which gets a page from a host that the policy allows."""

import socket
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

from fleet.parsing.hosts import HOSTS
from fleet.tools.built_in.definition import BuiltInTool
from fleet.tools.context import BuiltInContext, ToolRefused
from fleet.tools.web.requests import Response, request
from fleet.types.addresses import ANY_PUBLIC_HOST, Access, access, is_public
from fleet.types.errors import ToolError

if TYPE_CHECKING:
    from yarl import URL

MAX_REDIRECTS = 10
MAX_LINKS = 60


@BuiltInTool(
    effect="read",
    settings={"hosts": HOSTS.about("Default: any public host.")},
    hosts=lambda grant, _: grant.hosts or (ANY_PUBLIC_HOST,),
    exposes_private_data=False,
)
async def web_fetch(ctx: BuiltInContext, url: str) -> str:
    """Fetch a web page and get its text.

    Args:
        url: The full address, starting with http:// or https://.
    """
    from fleet.tools.calling import call_built_in
    from fleet.tools.web.pages import read_page

    first = _parse_url(url)
    address, response = await _get_following_redirects(first, ctx.grant.hosts)
    if response.status >= 300:
        raise ToolError(f"{address} answered HTTP {response.status}.")
    page = await call_built_in(read_page, response, str(address))
    ctx.add_source(str(address), page.text)
    moved = [f"[redirected to {address}]"] if address != first else []
    links = [f"- {words}: {link}" for link, words in page.links.items()][:MAX_LINKS]
    listing = ["\n".join(["Links:", *links])] if links else []
    return "\n\n".join([*moved, page.text or "(the page has no text)", *listing])


async def _get_following_redirects(url: "URL", hosts: tuple[str, ...] | None) -> tuple["URL", Response]:
    response = await _get(url, hosts)
    for _ in range(MAX_REDIRECTS):
        if response.redirect is None:
            break
        try:
            target = _parse_url(response.redirect, base=url)
            url, response = target, await _get(target, hosts)
        except ToolRefused as error:  # A request has gone out, so the call counts as made.
            raise ToolError(f"{url} redirects to an address that is refused. {error}") from error
    if response.redirect is not None:
        raise ToolError(f"Gave up after {MAX_REDIRECTS} redirects, at {url}.")
    return url, response


def _parse_url(text: str, base: "URL | None" = None) -> "URL":
    # Use the HTTP client's own parser, so that the host which is checked is the one which is contacted.
    from yarl import URL

    try:
        url = base.join(URL(text.strip())) if base else URL(text.strip())
        valid = url.scheme in ("http", "https") and url.host and url.port
    except ValueError:
        valid = False
    if not valid:
        raise ToolRefused(f'"{text}" is not a web address. Give one that starts with http:// or https://.')
    if url.user or url.password:
        raise ToolRefused("An address may not hold a user name or a password.")
    return url.with_fragment(None)


async def _get(url: "URL", hosts: tuple[str, ...] | None) -> Response:
    allowed = access(url, hosts)
    if allowed is Access.NONE:
        raise ToolRefused(
            f"{url.host} is not among the hosts that the policy allows: {', '.join(hosts or ())}"
        )
    return await request(
        "GET", url, open_socket=_PublicSocketFactory(url) if allowed is Access.PUBLIC else None
    )


@dataclass(frozen=True, slots=True)
class _PublicSocketFactory:
    """A socket factory that refuses private addresses. Checking at connect time defeats DNS rebinding."""

    url: "URL"

    def __call__(self, candidate: tuple[Any, ...]) -> socket.socket:
        family, kind, protocol, _, (address, *_) = candidate
        if not is_public(address):
            raise ToolRefused(
                f"{self.url.host} is a private, loopback or link-local address. "
                "It is refused unless `hosts` in the policy names it."
            )
        return socket.socket(family, kind, protocol)
