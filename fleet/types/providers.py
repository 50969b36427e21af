"""The table of model providers, which `provider:name` chooses from."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Literal


@dataclass(frozen=True, slots=True)
class Provider:
    """A model provider's protocol, address and key.

    `protocol` is `chat` for Chat Completions; any other is also the name of the extra that it needs.
    `key_variable` is None when no key is needed, and `other_key_variable` is read when it is not set. `free`
    marks a model that runs on the user's own machine. With `has_credentials`, the cloud's own credentials can
    be used in place of a key.
    """

    protocol: Literal["chat", "openai", "anthropic", "google", "bedrock", "local"]
    base_url: str | None = None
    key_variable: str | None = None
    free: bool = False
    other_key_variable: str | None = None
    has_credentials: bool = False


PROVIDERS: Mapping[str, Provider] = {
    "local": Provider("local", free=True),
    "openai": Provider("openai", "https://api.openai.com/v1", "OPENAI_API_KEY"),
    "anthropic": Provider("anthropic", "https://api.anthropic.com", "ANTHROPIC_API_KEY"),
    "google": Provider(
        "google",
        "https://generativelanguage.googleapis.com",
        "GOOGLE_API_KEY",
        other_key_variable="GEMINI_API_KEY",
    ),
    # For the clouds' addresses, see clouds.py. Vertex speaks Anthropic's protocol for a Claude model.
    "azure": Provider("openai", key_variable="AZURE_OPENAI_API_KEY"),
    "bedrock": Provider("bedrock", key_variable="AWS_BEARER_TOKEN_BEDROCK", has_credentials=True),
    "vertex": Provider("google", has_credentials=True),
    "cerebras": Provider("chat", "https://api.cerebras.ai/v1", "CEREBRAS_API_KEY"),
    "deepseek": Provider("chat", "https://api.deepseek.com", "DEEPSEEK_API_KEY"),
    "fireworks": Provider("chat", "https://api.fireworks.ai/inference/v1", "FIREWORKS_API_KEY"),
    "groq": Provider("chat", "https://api.groq.com/openai/v1", "GROQ_API_KEY"),
    "mistral": Provider("chat", "https://api.mistral.ai/v1", "MISTRAL_API_KEY"),
    "moonshotai": Provider("chat", "https://api.moonshot.ai/v1", "MOONSHOTAI_API_KEY"),
    "ollama": Provider("chat", "http://127.0.0.1:11434/v1", free=True),
    "openrouter": Provider("chat", "https://openrouter.ai/api/v1", "OPENROUTER_API_KEY"),
    "together": Provider("chat", "https://api.together.xyz/v1", "TOGETHER_API_KEY"),
    "xai": Provider("chat", "https://api.x.ai/v1", "XAI_API_KEY"),
}
