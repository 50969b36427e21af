"""GitHub's REST API for the one repository that `vars` names: pages, rate limits and the token."""

import asyncio
import json
import re
import time
from typing import Any

import aiohttp
from yarl import URL

from fleet import ToolContext, ToolError

MOST_PAGES = 10
MOST_TRIES = 5
MOST_WAITING = 90
SET_UP = "A person must set `github_repo: owner/name` under `vars` in agents/fleet.yaml"


class GitHub:
    def __init__(self, ctx: ToolContext) -> None:
        self.repo = str(ctx.vars.get("github_repo", ""))
        if not re.fullmatch(r"[\w-]+/(?!\.+$)[\w.-]+", self.repo, re.ASCII):
            raise ToolError(f"No repository is set. {SET_UP}.")
        self._api = URL(str(ctx.vars.get("github_api", "https://api.github.com")).rstrip("/"))
        is_local = self._api.scheme == "http" and self._api.host in ("localhost", "127.0.0.1", "::1")
        if self._api.scheme != "https" and not is_local:
            raise ToolError("`github_api` must start with https://, since a token is sent to it.")
        self.token_name = str(ctx.vars.get("github_token_env", "GITHUB_TOKEN"))
        self._token = ctx.key(self.token_name, "").strip()
        self._waited = 0.0

    async def pages(self, path: str, **query: str) -> tuple[list[Any], bool]:
        """The entries of a list, and whether they are all of it."""
        url: URL | None = self._url(path).with_query(per_page=100, **query)
        entries: list[Any] = []
        for _ in range(MOST_PAGES):
            if url is None:
                break
            page, url = await self._send("GET", url)
            if not isinstance(page, list):
                raise ToolError(f"{self._api} did not answer with a list. Check `github_api`.")
            entries += page
        return entries, url is None

    async def labels(self) -> list[str]:
        return [label["name"] for label in (await self.pages("labels"))[0]]

    async def get(self, path: str) -> Any:
        return (await self._send("GET", self._url(path)))[0]

    async def post(self, path: str, body: dict[str, Any]) -> Any:
        return (await self._send("POST", self._url(path), body))[0]

    def _url(self, path: str) -> URL:
        return self._api / "repos" / self.repo / path

    async def _send(self, method: str, url: URL, body: object = None) -> tuple[Any, URL | None]:
        """The answer, and the address of its next page."""
        for _ in range(MOST_TRIES):
            response, text = await self._exchange(method, url, body)
            if response.status in (301, 302, 307, 308) and "Location" in response.headers:
                url = url.join(URL(response.headers["Location"]))
            elif (seconds := _pause(response, text)) is not None:
                await self._wait(seconds)
            else:
                following = response.links.get("next")
                return self._read(response.status, url, text), URL(following["url"]) if following else None
        raise ToolError(f"GitHub still redirected or limited the request after {MOST_TRIES} tries.")

    async def _exchange(self, method: str, url: URL, body: object) -> tuple[aiohttp.ClientResponse, str]:
        if (url.scheme, url.host, url.port) != (self._api.scheme, self._api.host, self._api.port):
            raise ToolError(f"The API pointed to another host ({url.host}), which was not followed.")
        headers = {"Accept": "application/vnd.github+json", "User-Agent": "fleet-triage-desk"}
        if self._token:
            headers["Authorization"] = f"Bearer {self._token}"
        try:
            async with (
                aiohttp.ClientSession(headers=headers, timeout=aiohttp.ClientTimeout(30)) as session,
                session.request(method, url, json=body, allow_redirects=False) as response,
            ):
                return response, await response.text(errors="replace")
        except (aiohttp.ClientError, TimeoutError) as error:
            doubt = " The post may have arrived; look before posting again." if method == "POST" else ""
            raise ToolError(f"No answer from {self._api} ({type(error).__name__}).{doubt}") from error

    async def _wait(self, seconds: float) -> None:
        self._waited += seconds
        if self._waited > MOST_WAITING:
            hint = "" if self._token else f" A token in {self.token_name} raises the limit."
            raise ToolError(f"GitHub's rate limit is reached. Try again in {seconds / 60:.0f} min.{hint}")
        await asyncio.sleep(seconds)

    def _read(self, status: int, url: URL, text: str) -> Any:
        if status in (401, 403, 404):
            raise ToolError(
                f"GitHub answered {status} for {url.path}. Check `github_repo`, and that "
                f"{self.token_name} holds a token with access to its issues."
            )
        if status >= 300:
            raise ToolError(f"GitHub answered {status} for {url.path}.")
        try:
            return json.loads(text)
        except ValueError as error:
            raise ToolError(f"{self._api} did not answer with JSON. Check `github_api`.") from error


def _pause(response: aiohttp.ClientResponse, text: str) -> float | None:
    """The seconds that GitHub asks a client to wait, or None if this is no rate limit."""
    headers = response.headers
    if response.status not in (403, 429):
        return None
    if headers.get("Retry-After", "").isdecimal():
        return int(headers["Retry-After"])
    if headers.get("X-RateLimit-Remaining") == "0" and headers.get("X-RateLimit-Reset", "").isdecimal():
        return max(int(headers["X-RateLimit-Reset"]) + 1 - time.time(), 0)
    return 60 if response.status == 429 or "rate limit" in text.lower() else None
