"""Creating Pydantic AI's model for each provider. The transport adds the key, so its SDK gets a dummy."""

import re
from typing import Any

from pydantic_ai.models import Model

from fleet.models.address import Address

_DUMMY_KEY = "set-by-the-transport"


def open_model(name: str, address: Address, client: Any) -> Model:
    """Return Pydantic AI's model for the address's protocol. It sends its requests with `client`."""
    if address.cloud and address.protocol == "bedrock":
        from fleet.models.protocols.native.bedrock import BedrockModel

        return BedrockModel(name, address.cloud, client)
    return {"openai": _openai, "anthropic": _anthropic, "google": _google}[address.protocol](
        name, address, client
    )


def _openai(name: str, address: Address, client: Any) -> Model:
    from openai import AsyncOpenAI
    from pydantic_ai.models.openai import OpenAIResponsesModel
    from pydantic_ai.providers.azure import AzureProvider
    from pydantic_ai.providers.openai import OpenAIProvider

    sdk: Any = AsyncOpenAI(api_key=_DUMMY_KEY, base_url=address.url, http_client=client, max_retries=0)
    provider = AzureProvider(openai_client=sdk) if address.cloud else OpenAIProvider(openai_client=sdk)
    return OpenAIResponsesModel(name, provider=provider)


def _anthropic(name: str, address: Address, client: Any) -> Model:
    from anthropic import AsyncAnthropic, AsyncAnthropicVertex
    from pydantic_ai.models.anthropic import AnthropicModel
    from pydantic_ai.providers.anthropic import AnthropicProvider

    url = _unversioned(address.url)
    sdk: AsyncAnthropic | AsyncAnthropicVertex
    if cloud := address.cloud:
        sdk = AsyncAnthropicVertex(
            region=cloud.region,
            project_id=cloud.project,
            access_token=_DUMMY_KEY,
            base_url=f"{url}/v1",
            http_client=client,
            max_retries=0,
        )
    else:
        sdk = AsyncAnthropic(api_key=_DUMMY_KEY, base_url=url, http_client=client, max_retries=0)
    return AnthropicModel(name, provider=AnthropicProvider(anthropic_client=sdk))


def _google(name: str, address: Address, client: Any) -> Model:
    from google.genai.types import HttpRetryOptions
    from google.oauth2.credentials import Credentials
    from pydantic_ai.models.google import GoogleModel
    from pydantic_ai.providers.google import GoogleProvider
    from pydantic_ai.providers.google_cloud import GoogleCloudProvider

    once = HttpRetryOptions(attempts=1)
    http: dict[str, Any] = {
        "base_url": _unversioned(address.url),
        "http_client": client,
        "retry_options": once,
    }
    if cloud := address.cloud:
        credentials = Credentials(_DUMMY_KEY)
        vertex = GoogleCloudProvider(
            credentials=credentials, project=cloud.project, location=cloud.region, **http
        )
        return GoogleModel(name, provider=vertex)
    return GoogleModel(name, provider=GoogleProvider(api_key=_DUMMY_KEY, **http))


def _unversioned(url: str) -> str:
    """Strip the API version from a URL. People often write it, and these SDKs add it themselves."""
    return re.sub(r"(/v1(beta1?)?)?/?$", "", url)
