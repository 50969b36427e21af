"""The settings of a `local` model: where its weights are, and how it is run."""

import re
from collections.abc import Mapping
from dataclasses import dataclass
from pathlib import Path

from fleet.types.agent import SMALL_WINDOW
from fleet.types.errors import FleetError
from fleet.types.messages import ModelSpec

DEFAULT_REPO = "HuggingFaceTB/SmolLM3-3B"
DEFAULT_CONTEXT = SMALL_WINDOW

_ON_THE_HUB = re.compile(r"\w[\w.-]*/\w[\w.-]*(/(\w[\w.-]*/)*\w[\w.-]*\.gguf)?")


@dataclass(frozen=True, slots=True)
class EmbeddedSettings:
    """The validated settings of a `local` model.

    `source` is a GGUF file's absolute path, a hub repo, or a GGUF file in a hub repo.
    """

    source: str
    context: int = DEFAULT_CONTEXT
    threads: int | None = None

    @classmethod
    def of(cls, spec: ModelSpec) -> "EmbeddedSettings":
        for key, value in spec.settings.items():
            is_count = type(value) is int and value > 0
            if not ((key == "threads" and is_count) or (key == "small" and isinstance(value, bool))):
                raise FleetError(
                    f'the model "{spec}" cannot take the setting "{key}: {value}". '
                    "Its settings are threads (1 or more) and small (true or false)."
                )
        return cls(
            _source(spec.name or DEFAULT_REPO), spec.context or DEFAULT_CONTEXT, spec.settings.get("threads")
        )

    def weights(self, env: Mapping[str, str]) -> Path:
        """Return the path of the GGUF file. For a model on the hub, that is its place in the cache."""
        if Path(self.source).is_absolute():
            return Path(self.source)
        return _cache(env) / "models" / f"{self.source.removesuffix('.gguf').replace('/', '--')}.gguf"

    def prompt_cache(self, env: Mapping[str, str]) -> Path:
        """Return the folder of saved prompt states. It is private, since a state holds the prompt's text."""
        return _cache(env) / "prompts"


def chat_template(source: str) -> str | None:
    """Return the chat template to use in place of the model's own, or None to keep that."""
    if "smollm3" not in Path(source).name.lower():
        return None
    return Path(__file__).with_name("smollm3.jinja").read_text("utf-8")


def _cache(env: Mapping[str, str]) -> Path:
    return Path(env.get("XDG_CACHE_HOME") or Path.home() / ".cache", "fleet")


def _source(name: str) -> str:
    if Path(name).is_absolute():
        try:
            with open(name, "rb") as file:
                if file.read(4) != b"GGUF":
                    raise FleetError(f"the model file {name} is not in the GGUF format. Name a .gguf file.")
        except OSError as error:
            raise FleetError(
                f"cannot read the model file {name}: {error.strerror}. Check the path."
            ) from None
    elif not _ON_THE_HUB.fullmatch(name):
        raise FleetError(
            f'"local:{name}" names neither a .gguf file nor a hub repo. '
            "Write local:/path/to/model.gguf or local:owner/repo."
        )
    return name
