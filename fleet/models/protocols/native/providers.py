"""Opening Pydantic AI's model for each provider. Its SDK gets no real key: the transport adds that."""

import re
from typing import Any

from pydantic_ai.models import Model

from fleet.models.address import Address

_NOT_THE_KEY = "set-by-the-transport"


def open_model(name: str, address: Address, client: Any) -> Model:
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

    sdk: Any = AsyncOpenAI(api_key=_NOT_THE_KEY, base_url=address.url, http_client=client, max_retries=0)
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
            access_token=_NOT_THE_KEY,
            base_url=f"{url}/v1",
            http_client=client,
            max_retries=0,
        )
    else:
        sdk = AsyncAnthropic(api_key=_NOT_THE_KEY, base_url=url, http_client=client, max_retries=0)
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
        credentials = Credentials(_NOT_THE_KEY)
        vertex = GoogleCloudProvider(
            credentials=credentials, project=cloud.project, location=cloud.region, **http
        )
        return GoogleModel(name, provider=vertex)
    return GoogleModel(name, provider=GoogleProvider(api_key=_NOT_THE_KEY, **http))


def _unversioned(url: str) -> str:
    """These SDKs add the version themselves, and people are used to writing it."""
    return re.sub(r"(/v1(beta1?)?)?/?$", "", url)
