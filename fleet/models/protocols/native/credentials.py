"""Authentication headers, from an API key or from a cloud's own credentials library."""

import asyncio
import functools
import threading
from collections.abc import Awaitable, Callable, Mapping
from typing import Any

from fleet.models.address import Address
from fleet.models.errors import ErrorKind, RequestError

# Takes a request's URL and body, and returns its authentication headers.
Authorize = Callable[[str, bytes], Awaitable[Mapping[str, str]]]

_KEY_HEADERS = {"anthropic": "x-api-key", "google": "x-goog-api-key"}
_GOOGLE_SCOPES = ["https://www.googleapis.com/auth/cloud-platform"]


def authorizer(address: Address, env: Mapping[str, str]) -> Authorize:
    """Return the function that authenticates requests to this address."""
    if address.cloud and not address.key:
        sign = _aws(address.cloud.region, env) if address.protocol == "bedrock" else _google(env)
        one_at_a_time = threading.Lock()

        def signed(url: str, body: bytes) -> Mapping[str, str]:
            with one_at_a_time:
                return sign(url, body)

        # Finding or renewing credentials reads files and may call the cloud.
        return lambda url, body: asyncio.to_thread(signed, url, body)
    header = None if address.cloud else _KEY_HEADERS.get(address.protocol)

    async def with_key(url: str, body: bytes) -> Mapping[str, str]:
        return {header: str(address.key)} if header else {"authorization": f"Bearer {address.key}"}

    return with_key


def _aws(region: str, env: Mapping[str, str]) -> Callable[[str, bytes], Mapping[str, str]]:
    from botocore import auth, awsrequest, credentials, exceptions, session

    @functools.cache
    def found() -> Any:
        """Find the credentials. botocore reads only `os.environ`, and they may be in the home's .env."""
        key_id, secret = env.get("AWS_ACCESS_KEY_ID"), env.get("AWS_SECRET_ACCESS_KEY")
        if key_id and secret:
            return credentials.Credentials(key_id, secret, env.get("AWS_SESSION_TOKEN") or None)
        if chosen := session.Session(profile=env.get("AWS_PROFILE") or None).get_credentials():
            return chosen
        raise exceptions.NoCredentialsError

    def sign(url: str, body: bytes) -> Mapping[str, str]:
        request = awsrequest.AWSRequest("POST", url, data=body)
        try:
            auth.SigV4Auth(found().get_frozen_credentials(), "bedrock", region).add_auth(request)
        except (exceptions.BotoCoreError, exceptions.ClientError) as error:
            raise RequestError(ErrorKind.KEY, str(error)) from None
        return {name.lower(): value for name, value in request.headers.items()}

    return sign


def _google(env: Mapping[str, str]) -> Callable[[str, bytes], Mapping[str, str]]:
    import google.auth
    from google.auth.exceptions import GoogleAuthError, TransportError
    from google.auth.transport.requests import Request

    @functools.cache
    def found() -> Any:
        if file := env.get("GOOGLE_APPLICATION_CREDENTIALS"):
            return google.auth.load_credentials_from_file(file, _GOOGLE_SCOPES)[0]
        return google.auth.default(_GOOGLE_SCOPES)[0]

    def sign(url: str, body: bytes) -> Mapping[str, str]:
        headers: dict[str, str] = {}
        try:
            if not found().valid:
                found().refresh(Request())
        except GoogleAuthError as error:
            transient = isinstance(error, TransportError) or error.retryable
            raise RequestError(
                ErrorKind.TRANSIENT if transient else ErrorKind.KEY, str(error.args[0])
            ) from None
        found().apply(headers)
        return headers

    return sign
