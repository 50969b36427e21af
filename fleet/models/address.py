"""Resolving a model's settings to its URL, API key and headers."""

import re
from collections.abc import Mapping
from dataclasses import dataclass, field
from urllib.parse import urlsplit

from fleet.models.errors import ContextOverflow, ErrorKind, RequestError
from fleet.types.clouds import Cloud, cloud_of
from fleet.types.errors import FleetError, ModelError, ModelUnavailable
from fleet.types.messages import ModelSpec
from fleet.types.providers import PROVIDERS, Provider

EXTRA_HEADERS = "extra_headers"
_LONGEST_QUOTE = 500
_SIGN_IN = {
    "bedrock": "Check the AWS credentials (AWS_PROFILE, `aws sso login`) and their access to this model.",
    "vertex": "Check GOOGLE_APPLICATION_CREDENTIALS, or run `gcloud auth application-default login`.",
}
_LOOPBACK = re.compile(r"localhost|127(\.\d+){3}|::1|0\.0\.0\.0")
_HEADER_NAME = re.compile(r"(?!(content-length|transfer-encoding)$)[a-z\d_.-]+", re.ASCII)


@dataclass(frozen=True, slots=True)
class Address:
    """A model's URL, protocol and credentials. It prints without the key or a password in the URL."""

    model: str
    protocol: str
    url: str
    key_variable: str | None
    key: str | None = field(repr=False)
    headers: Mapping[str, str] = field(default_factory=dict, repr=False)
    cloud: Cloud | None = None

    def __str__(self) -> str:
        return f"model {self.model} at {urlsplit(self.url).netloc.rpartition('@')[2]}"

    def quote(self, failure: RequestError) -> str:
        """Return the error's text, shortened and without the key.

        Servers echo a key whole or with its middle starred, and both forms are removed.
        """
        text = str(failure).replace(self.key, "[key]") if self.key else str(failure)
        text = re.sub(r"[\w-]*\*{3,}[\w-]*", "[key]", text[: 2 * _LONGEST_QUOTE])
        text = re.sub(r"(?<=://)[^/\s]*@", "", text)
        return text if len(text) <= _LONGEST_QUOTE else f"{text[:_LONGEST_QUOTE]}…"

    def error(self, failure: RequestError) -> ModelError:
        """Turn a failure that no retry will fix into the user's error, with advice."""
        key = f"the key in {self.key_variable}" if self.key_variable else None
        sign_in = _SIGN_IN.get(self.cloud.provider) if self.cloud else None
        advice = {
            ErrorKind.KEY: f"Check {key}."
            if key
            else sign_in or "No key was sent: name its variable in api_key_env.",
            ErrorKind.CREDIT: f"Add credit to the account{f' behind {key}' if key else ''}.",
            ErrorKind.MISSING: "Check the model's name"
            f"{f', its base_url and {key}' if key else ' and base_url'}.",
            ErrorKind.OVERFLOW: "The prompt is too long for this model.",
        }.get(failure.kind, "")
        error_type = {ErrorKind.OVERFLOW: ContextOverflow, ErrorKind.CREDIT: ModelUnavailable}.get(
            failure.kind, ModelError
        )
        return error_type(f"{self}: {self.quote(failure).rstrip('.')}. {advice}".rstrip())


def address_of(spec: ModelSpec, env: Mapping[str, str]) -> Address:
    """Return a model's address. Raises `FleetError` if the model cannot be called as it is set up."""
    provider = PROVIDERS.get(spec.provider) if spec.provider else Provider("chat")
    if provider is None:
        raise FleetError(
            f'model {spec}: unknown provider "{spec.provider}"; use one of {", ".join(PROVIDERS)}'
        )
    cloud = cloud_of(spec, env)
    url = cloud.url if cloud else spec.base_url or provider.base_url or ""
    if not _is_http(url):
        raise FleetError(f"model {spec}: base_url must look like http://127.0.0.1:8080/v1")
    usual = [name for name in (provider.key_variable, provider.other_key_variable) if name]
    names = [spec.api_key_env] if spec.api_key_env else usual
    needed = names[0] if names and (spec.api_key_env or not provider.has_credentials) else None
    variable = next((name for name in names if env.get(name, "").strip()), needed)
    key = env.get(variable, "").strip() if variable else None
    if key == "":
        either = " or ".join(names)
        raise FleetError(f"model {spec} needs a key: set {either} in the environment or in the home's .env")
    if key and not (key.isascii() and key.isprintable()):
        raise FleetError(f"model {spec}: {variable} holds a character that no key has; paste the key again")
    protocol = (
        "anthropic" if spec.provider == "vertex" and spec.name.startswith("claude") else provider.protocol
    )
    return Address(str(spec), protocol, url, variable, key, _headers(spec), cloud)


def _headers(spec: ModelSpec) -> dict[str, str]:
    """Return the model's extra headers. Names are lower-cased, so that none is sent under two spellings."""
    given = spec.settings.get(EXTRA_HEADERS) or {}
    if not isinstance(given, Mapping):
        raise FleetError(f"model {spec}: {EXTRA_HEADERS} must map names to values, as in {{X-Team: docs}}")
    for name, value in given.items():
        plain = isinstance(value, str | int | float) and str(value).isascii() and str(value).isprintable()
        if not (plain and _HEADER_NAME.fullmatch(name.lower())):
            raise FleetError(
                f"model {spec}: cannot send the header {name!r} in {EXTRA_HEADERS}; "
                "give it a plain name and one line of ASCII text"
            )
    return {
        name.lower(): str(value).lower() if isinstance(value, bool) else str(value)
        for name, value in given.items()
    }


def is_loopback(url: str) -> bool:
    """Whether the server is on this machine."""
    return bool(_LOOPBACK.fullmatch(urlsplit(url).hostname or ""))


def _is_http(url: str) -> bool:
    try:
        parts = urlsplit(url)
        return parts.scheme in ("http", "https") and bool(parts.hostname) and parts.port != 0
    except ValueError:
        return False
