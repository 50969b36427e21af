"""The embedded model, which needs no key: llama.cpp runs on this machine, and starts at the first call."""

import ctypes
import importlib.util
import sys
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING

from fleet.installation import install_command
from fleet.models.embedded.settings import EmbeddedSettings
from fleet.types.errors import FleetError
from fleet.types.messages import ModelSpec

if TYPE_CHECKING:
    from fleet.models.embedded.model import EmbeddedModel


def preflight(spec: ModelSpec) -> None:
    """Refuse a model that cannot start here. Touches no network and imports nothing heavy."""
    EmbeddedSettings.of(spec)
    if not all(map(importlib.util.find_spec, ("xllamacpp", "huggingface_hub", "gguf"))):
        raise FleetError(f'the model "{spec}" needs an extra: {install_command("local")}')
    if sys.platform == "linux":
        try:
            ctypes.CDLL("libgomp.so.1")
        except OSError:
            raise FleetError(
                f'the model "{spec}" needs the system library libgomp.so.1: '
                "install libgomp1 (Debian, Ubuntu) or libgomp (Fedora, Alpine)"
            ) from None


def window(spec: ModelSpec) -> int:
    """Return the model's context window in tokens."""
    return EmbeddedSettings.of(spec).context


def open_embedded(spec: ModelSpec, env: Mapping[str, str], notify: Callable[[str], None]) -> "EmbeddedModel":
    from fleet.models.embedded.model import EmbeddedModel

    return EmbeddedModel(EmbeddedSettings.of(spec), env, notify)
