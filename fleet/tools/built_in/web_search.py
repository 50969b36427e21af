"""The `web_search` tool, which queries the provider that fleet.yaml names."""

import json
import random
import re
from collections.abc import Iterator
from typing import Any

from fleet.tools.built_in.definition import BuiltInTool
from fleet.tools.context import BuiltInContext, ToolRefused
from fleet.tools.web.requests import Response, request
from fleet.types.addresses import host_of
from fleet.types.agent import Grant
from fleet.types.errors import ToolError
from fleet.types.home import HomeConfig, SearchConfig

MAX_RESULTS = 8
RETRIES = 6
MAX_WAIT_SECONDS = 15
BRAVE = "https://api.search.brave.com/res/v1/web/search"
TAVILY = "https://api.tavily.com/search"


def _provider_host(grant: Grant, home: HomeConfig) -> tuple[str, ...]:
    return (host_of(home.search.url or "") or home.search.provider,) if home.search else ()


def _missing_set_up(home: HomeConfig) -> Iterator[str]:
    if (search := home.search) is None:
        yield "web_search has no provider. Add `search: brave` (or tavily, or searxng) to agents/fleet.yaml."
        return
    needs_key, variable = search.api_key_env or search.provider != "searxng", _key_variable(search)
    if needs_key and not home.env.get(variable, "").strip():
        yield f"web_search needs {variable}. Set it in the environment or in the home's .env."


@BuiltInTool(effect="read", hosts=_provider_host, exposes_private_data=False, missing_set_up=_missing_set_up)
async def web_search(ctx: BuiltInContext, query: str) -> str:
    """Search the web, and get titles, addresses and snippets. Fetch a page before you quote it."""
    search = ctx.home.search
    if search is None:
        raise ToolRefused(
            "Web search is not set up. A person must add `search: {provider: brave}` "
            "(or tavily, or searxng with a `url`) to agents/fleet.yaml."
        )
    if not query.strip():
        raise ToolError("The query is empty.")
    response = await _query_with_retries(ctx, search, query)
    if response.status != 200:
        raise ToolError(
            f"{search.provider} answered HTTP {response.status}.{_advice(search, response.status)}"
        )
    try:
        found = json.loads(response.body)
        results = (
            (found.get("web") or {}).get("results", []) if search.provider == "brave" else found["results"]
        )
        return (
            "\n\n".join(_format_result(search, result) for result in results[:MAX_RESULTS]) or "No results."
        )
    except (ValueError, LookupError, TypeError, AttributeError) as error:
        raise ToolError(f"{search.provider} sent no search results. Check `search` in fleet.yaml.") from error


async def _query_with_retries(ctx: BuiltInContext, search: SearchConfig, query: str) -> Response:
    """Query the provider, retrying on a rate limit. Brave's smallest plan allows one query a second."""
    import asyncio

    response = await _query(ctx, search, query)
    for retry in range(1, RETRIES + 1):
        if response.status != 429 or (wait := _retry_after(response)) > MAX_WAIT_SECONDS:
            break
        await asyncio.sleep(wait * random.uniform(1, 1 + retry))
        response = await _query(ctx, search, query)
    return response


def _retry_after(response: Response) -> int:
    """Return the seconds to wait after HTTP 429. Brave lists each limit's size, remainder and reset time."""

    def numbers(header: str) -> list[int]:
        listed = response.headers.get(header, "").split(",")
        return [int(each) for each in listed if re.fullmatch(r"\s*[0-9]{1,12}\s*", each)]

    limits = zip(*(numbers(f"X-RateLimit-{name}") for name in ("Limit", "Remaining", "Reset")), strict=False)
    # A limit of 0 is no limit.
    return max(
        [*numbers("Retry-After"), *(reset for most, left, reset in limits if most and not left)], default=1
    )


async def _query(ctx: BuiltInContext, search: SearchConfig, query: str) -> Response:
    if search.provider == "searxng":
        if not search.url:
            raise ToolRefused("searxng has no address. A person must add `url` under `search` in fleet.yaml.")
        url = search.url.rstrip("/").removesuffix("/search") + "/search"
        headers = {"Authorization": f"Bearer {ctx.key(search.api_key_env)}"} if search.api_key_env else {}
        return await request("GET", url, headers=headers, params={"q": query, "format": "json"})
    key = ctx.key(_key_variable(search))
    if search.provider == "brave":
        headers = {"X-Subscription-Token": key, "Accept": "application/json"}
        return await request(
            "GET", search.url or BRAVE, headers=headers, params={"q": query, "count": MAX_RESULTS}
        )
    headers = {"Authorization": f"Bearer {key}"}
    return await request(
        "POST", search.url or TAVILY, headers=headers, json={"query": query, "max_results": MAX_RESULTS}
    )


def _key_variable(search: SearchConfig) -> str:
    return search.api_key_env or f"{search.provider.upper()}_API_KEY"


def _advice(search: SearchConfig, status: int) -> str:
    if status == 429:
        return " Its rate limit or quota is used up."
    if search.provider == "searxng":
        return " Its settings.yml must list `json` under `search.formats`." if status == 403 else ""
    return f" Check the key in {_key_variable(search)}." if status in (401, 403, 422) else ""


def _format_result(search: SearchConfig, result: dict[str, Any]) -> str:
    title, snippet = result.get("title") or "", result.get("description") or result.get("content") or ""
    if search.provider == "brave":  # It marks the query's words with tags.
        from fleet.tools.web.pages import read_html

        title, snippet = read_html(title).text, read_html(snippet).text
    return f"{title}\n{result['url']}\n{' '.join(snippet.split())}".strip()
