"""The prompt cache on disk, which lets a new process skip the part of a prompt that an earlier one has read.

On two cores, reading an agent's instructions and worked examples takes about a minute, and loading the saved
attention state takes a few milliseconds. llama.cpp reuses a state only as far as its tokens match the new
prompt, so an outdated file costs time and never changes what the model is asked.
"""

import contextlib
import hashlib
import secrets
from collections.abc import AsyncIterator, Awaitable, Callable
from pathlib import Path

from fleet.types.errors import ModelError

MOST_BYTES = 2_000_000_000

# Asks the server to "save" or "restore" its state, under a file name in the cache's folder.
SlotAction = Callable[[str, str], Awaitable[object]]


class PromptCache:
    """Keeps one saved state for each system prompt, deleting the least recently used past `MOST_BYTES`."""

    def __init__(self, folder: Path, weights: Path, act: SlotAction) -> None:
        self._folder = folder
        # A state is only valid for the weights that made it.
        self._model = f"{weights} {weights.stat().st_size} {weights.stat().st_mtime_ns}"
        self._act = act
        self._loaded: str | None = None

    @contextlib.asynccontextmanager
    async def using(self, system: str) -> AsyncIterator[None]:
        """Wrap one request. If its system prompt is new, restore that state before and save it after."""
        name = hashlib.sha256(f"{self._model}\n{system}".encode(errors="replace")).hexdigest()[:32]
        if name == self._loaded:
            yield
            return
        if self._loaded:
            await self._save(self._loaded)
        self._loaded = None
        if (self._folder / name).exists():
            with contextlib.suppress(ModelError):  # The file is damaged, or from a larger context.
                await self._act("restore", name)
        yield
        self._loaded = name
        await self._save(name)

    async def _save(self, name: str) -> None:
        """Save the state if possible. A full disk, or another process deleting files, only costs time."""
        draft = self._folder / f"{secrets.token_hex(8)}.partial"
        with contextlib.suppress(ModelError, OSError):
            try:
                await self._act("save", draft.name)
                draft.replace(self._folder / name)
            finally:
                draft.unlink(missing_ok=True)
            self._evict()

    def _evict(self) -> None:
        files = sorted(self._folder.iterdir(), key=lambda file: file.stat().st_mtime, reverse=True)
        kept = 0
        for file in files:
            kept += file.stat().st_size
            if kept > MOST_BYTES:
                file.unlink()
