"""Which hosts and addresses `web_fetch` and a sandbox's proxy may reach. Nothing here connects."""

import ipaddress
from enum import IntEnum
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

if TYPE_CHECKING:
    from yarl import URL

ANY_PUBLIC_HOST = "*"

_NAT64 = ipaddress.ip_network("64:ff9b::/96")
# Older Pythons call most of this block global.
_PROTOCOL_ASSIGNMENTS = ipaddress.ip_network("192.0.0.0/24")


class Access(IntEnum):
    """The addresses at which a host may be reached."""

    NONE = 0
    PUBLIC = 1
    ANY = 2


def access(url: "URL", hosts: tuple[str, ...] | None) -> Access:
    """Return what the `hosts` setting allows for a URL. Only a host that is named in full may be private."""
    if hosts is None:
        return Access.PUBLIC
    return max((_access_by(entry.strip(), url) for entry in hosts), default=Access.NONE)


def _access_by(entry: str, url: "URL") -> Access:
    if entry == ANY_PUBLIC_HOST:
        return Access.PUBLIC
    entry = entry.rpartition("://")[2]
    named = named_url(entry.removeprefix("*."))
    if named is None or named.explicit_port not in (None, url.port):
        return Access.NONE
    host, name = (url.raw_host or "").rstrip("."), (named.raw_host or "").rstrip(".")
    if entry.startswith("*."):
        return Access.PUBLIC if host.endswith(f".{name}") else Access.NONE
    return Access.ANY if host == name else Access.NONE


def named_url(entry: str) -> "URL | None":
    """Return the host and port that an entry of `hosts` names, or None if it names none."""
    from yarl import URL

    if entry.count(":") > 1 and not entry.startswith("["):
        entry = f"[{entry}]"
    try:
        named = URL(f"//{entry}")
        return named if named.raw_host and named.explicit_port != 0 else None
    except ValueError:
        return None


def loopback_address(url: "URL") -> str | None:
    """Return the loopback address that a URL spells out, or None. No name is resolved."""
    host = (url.raw_host or "").rstrip(".")
    try:
        return host if ipaddress.ip_address(host).is_loopback else None
    except ValueError:
        return "127.0.0.1" if host == "localhost" else None


def host_of(url: str) -> str:
    """Return a URL's host and port only, since the rest of it can hold a key."""
    return urlsplit(url).netloc.rpartition("@")[2]


def is_public(address: str) -> bool:
    """Return False for private, loopback, link-local and reserved addresses, even if wrapped in IPv6."""
    try:
        ip = ipaddress.ip_address(address)
    except ValueError:
        return False
    if isinstance(ip, ipaddress.IPv6Address):
        if ip.is_site_local:
            return False
        translated = ipaddress.IPv4Address(ip.packed[-4:]) if ip in _NAT64 else None
        ip = ip.ipv4_mapped or ip.sixtofour or translated or ip
    return ip.is_global and not (ip.is_multicast or ip.is_reserved or ip in _PROTOCOL_ASSIGNMENTS)
