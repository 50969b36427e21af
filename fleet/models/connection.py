"""HTTP to one model server, through the user's proxy and with the user's certificates."""

import re
import ssl
from collections.abc import Mapping
from urllib.parse import urlsplit
from urllib.request import proxy_bypass_environment  # type: ignore[attr-defined]

import aiohttp

from fleet.models.faults import Fault, Kind, http_fault

LARGEST_REPLY = 8_000_000
_CONNECT_SECONDS = 10
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")


class Connection:
    """Reads proxy settings once. aiohttp's `trust_env` reads them at each call, and sends `.netrc` logins."""

    def __init__(self, url: str, env: Mapping[str, str]) -> None:
        self._proxy = proxy_for(url, env)
        if self._proxy and not self._proxy.startswith(("http://", "https://")):
            raise Fault(
                Kind.FATAL, "only HTTP proxies are supported; name one in HTTPS_PROXY, or set NO_PROXY"
            )
        self._session = aiohttp.ClientSession(
            connector=aiohttp.TCPConnector(
                limit=0, ssl=_certificates(env) if url.lower().startswith("https") else True
            ),
            timeout=aiohttp.ClientTimeout(total=None, sock_connect=_CONNECT_SECONDS),
            cookie_jar=aiohttp.DummyCookieJar(),
        )

    async def post(self, url: str, headers: Mapping[str, str], body: bytes) -> str:
        """The body of a successful response, or a `Fault`. Following a redirect could leak the key."""
        try:
            async with self._session.post(
                url, data=body, headers=headers, proxy=self._proxy, allow_redirects=False
            ) as response:
                text = await _read(response)
        except aiohttp.ClientConnectorCertificateError as error:
            advice = "If you trust its issuer, name that certificate in SSL_CERT_FILE"
            raise Fault(Kind.FATAL, f"{error.certificate_error}. {advice}") from None
        except ValueError as error:
            raise Fault(Kind.FATAL, f"the base_url or the proxy's address is not usable: {error}") from None
        except (aiohttp.ClientError, OSError) as error:
            raise Fault(
                Kind.PASSING, f"the connection failed: {str(error) or type(error).__name__}"
            ) from None
        if response.status >= 300:
            raise http_fault(response.status, text, response.headers)
        return text

    async def aclose(self) -> None:
        await self._session.close()


def proxy_for(url: str, env: Mapping[str, str]) -> str | None:
    def setting(name: str) -> str:
        return env.get(f"{name}_proxy") or env.get(f"{name.upper()}_PROXY") or ""

    parts = urlsplit(url)
    proxy = setting(parts.scheme) or setting("all")
    if not proxy or _LOOPBACK.fullmatch(parts.hostname or ""):
        return None
    if proxy_bypass_environment(parts.netloc.rpartition("@")[2], {"no": setting("no")}):
        return None
    return proxy if "://" in proxy else f"http://{proxy}"


def _certificates(env: Mapping[str, str]) -> ssl.SSLContext | bool:
    file = env.get("SSL_CERT_FILE") or env.get("REQUESTS_CA_BUNDLE") or env.get("CURL_CA_BUNDLE") or None
    folder = env.get("SSL_CERT_DIR") or None
    try:
        return ssl.create_default_context(cafile=file, capath=folder) if file or folder else True
    except OSError as error:
        raise Fault(Kind.FATAL, f"cannot read the certificates in {file or folder}: {error}") from None


async def _read(response: aiohttp.ClientResponse) -> str:
    body = bytearray()
    while chunk := await response.content.readany():
        body += chunk
        if len(body) > LARGEST_REPLY:
            raise Fault(Kind.FATAL, f"the reply is larger than the limit of {LARGEST_REPLY // 10**6} MB")
    return body.decode("utf-8-sig", "replace")
