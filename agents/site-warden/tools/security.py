"""A site's certificate and security headers."""

import asyncio
import ssl
from collections.abc import Mapping
from datetime import UTC, datetime

from yarl import URL

WARNING_DAYS = 30


async def certificate(site: URL, trust: ssl.SSLContext) -> str:
    """A line on a valid certificate's expiry. `ssl.SSLCertVerificationError` for any other."""
    async with asyncio.timeout(15):
        _, writer = await asyncio.open_connection(site.raw_host, site.port, ssl=trust)
    end = datetime.fromtimestamp(ssl.cert_time_to_seconds(writer.get_extra_info("peercert")["notAfter"]), UTC)
    writer.transport.abort()
    days = (end - datetime.now(UTC)).days
    kind = "Certificate fault" if days < WARNING_DAYS else "Certificate"
    return f"- {kind}: expires on {end:%Y-%m-%d}, in {days} days."


def missing_headers(headers: Mapping[str, str], is_https: bool) -> list[str]:
    policy = headers.get("Content-Security-Policy", "").lower()
    strict = headers.get("Strict-Transport-Security", "").lower().replace('"', "").replace(" ", "").split(";")
    present = {
        "Strict-Transport-Security": not is_https
        or any(part.startswith("max-age=") and part != "max-age=0" for part in strict),
        "Content-Security-Policy": bool(policy),
        "X-Content-Type-Options": "nosniff" in headers.get("X-Content-Type-Options", "").lower(),
        "X-Frame-Options": "X-Frame-Options" in headers or "frame-ancestors" in policy,
        "Referrer-Policy": "Referrer-Policy" in headers,
    }
    return [name for name, is_set in present.items() if not is_set]
