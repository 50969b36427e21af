"""Guarding against Ollama's context window.

The window is small by default, and Ollama silently drops the oldest messages of a prompt that exceeds it.
"""

import asyncio
import contextlib
from collections.abc import Callable
from typing import TYPE_CHECKING
from urllib.parse import urlsplit

from fleet.models.address import Address
from fleet.models.errors import ErrorKind, RequestError
from fleet.models.json_text import as_dict
from fleet.models.protocols.endpoint import read_body
from fleet.models.tokens import prompt_tokens
from fleet.types.messages import ModelSpec, Request

if TYPE_CHECKING:
    from fleet.models.transport.http_client import HttpClient

DEFAULT_WINDOW = 4096
_PORT = ":11434"
_LOOKUP_SECONDS = 5
_ADVICE = "Start Ollama with a larger OLLAMA_CONTEXT_LENGTH, such as 64000"


def is_ollama(spec: ModelSpec) -> bool:
    """Whether Ollama itself runs the model. One tagged `cloud` runs remotely, with its full window."""
    at_its_port = spec.provider is None and urlsplit(spec.base_url or "").netloc.endswith(_PORT)
    return (spec.provider == "ollama" or at_its_port) and not spec.name.endswith("cloud")


def window_of(spec: ModelSpec, reported: int | None) -> int:
    """Return the smaller of the window that Ollama reports and the model's `context` setting."""
    return min(filter(None, (reported, spec.context)), default=DEFAULT_WINDOW)


class OllamaWindow:
    """The context window of one Ollama model. Ollama reports it only while the model is loaded."""

    def __init__(self, spec: ModelSpec, address: Address, notify: Callable[[str], None]) -> None:
        self._spec, self._address, self._notify = spec, address, notify
        self.reported: int | None = None

    async def look_up(self, client: "HttpClient") -> None:
        """Ask Ollama for the window unless it is known, and warn the user if it is small."""
        if self.reported:
            return
        base = urlsplit(self._address.url)
        root = base.path.rstrip("/").removesuffix("/chat/completions").removesuffix("/v1")
        key = {"authorization": f"Bearer {self._address.key}"} if self._address.key else {}
        with contextlib.suppress(RequestError, TimeoutError):
            async with asyncio.timeout(_LOOKUP_SECONDS):
                url = base._replace(path=f"{root}/api/ps").geturl()
                loaded = read_body(await client.get(url, {**self._address.headers, **key})).get("models")
            name = self._spec.name.lower()
            for model in map(as_dict, loaded if isinstance(loaded, list) else ()):
                window = model.get("context_length")
                if str(model.get("name")).lower() in (name, f"{name}:latest") and isinstance(window, int):
                    self.reported = max(window, 0)
            if self.reported and self.reported <= DEFAULT_WINDOW:
                cut = f"has a window of only {self.reported:,} tokens, so what it reads will be cut short"
                self._notify(f"The {self._address} {cut}. {_ADVICE}.")

    def require_fit(self, request: Request) -> None:
        """Raise `RequestError` if the prompt is estimated to exceed the window."""
        if (needed := prompt_tokens(request)) > (window := window_of(self._spec, self.reported)):
            known = "is" if self.reported or self._spec.context else "is taken to be"
            raise RequestError(
                ErrorKind.OVERFLOW,
                f"the prompt has about {needed:,} tokens and the window {known} {window:,}, so Ollama "
                f"would drop its start. {_ADVICE}",
            )
