"""Starting and stopping the child process that serves the model."""

import asyncio
import contextlib
import json
import os
import re
import secrets
import sys
from collections.abc import Callable, Mapping

from fleet.models.embedded.settings import EmbeddedSettings
from fleet.types.errors import ModelError

# The environment variables that Python, the hub's client and llama.cpp need. They include no provider's key.
_PASSED_ON = re.compile(
    r"(HF|XDG|OMP|GGML|CUDA|LC|LD|DYLD|SSL_CERT)_.*|PYTHON.*|.*_(PROXY|CA_BUNDLE)|PATH|HOME|LANG|TMPDIR",
    re.IGNORECASE,
)


class ServerProcess:
    """The child process that runs `server.py`. `key` protects its port from the machine's other users."""

    def __init__(
        self, settings: EmbeddedSettings, env: Mapping[str, str], notify: Callable[[str], None]
    ) -> None:
        self.key = secrets.token_urlsafe(24)
        self._settings = settings
        self._env = {
            name: value for name, value in {**os.environ, **env}.items() if _PASSED_ON.fullmatch(name)
        }
        self.weights = settings.weights(self._env)
        self.prompt_cache = settings.prompt_cache(self._env)
        self._notify = notify
        self._child: asyncio.subprocess.Process | None = None

    async def start(self) -> str:
        """Fetch and load the model, and return the server's address."""
        self._child = child = await asyncio.create_subprocess_exec(
            # -P keeps the current folder, which agents write to, off the import path.
            *(sys.executable, "-P", "-m", "fleet.models.embedded.server"),
            stdin=asyncio.subprocess.PIPE,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.DEVNULL,
            env=self._env,
            start_new_session=True,
        )
        assert child.stdin and child.stdout
        config = {
            "source": self._settings.source,
            "context": self._settings.context,
            "threads": self._settings.threads,
            "weights": str(self.weights),
            "prompt_cache": str(self.prompt_cache),
            "key": self.key,
        }
        child.stdin.write(json.dumps(config).encode() + b"\n")
        async for line in child.stdout:
            match json.loads(line):
                case {"note": note}:
                    self._notify(note)
                case {"error": error}:
                    raise ModelError(error)
                case {"address": address}:
                    return str(address)
        raise ModelError(
            f"the embedded model ended with code {await child.wait()} while it loaded "
            f"{self._settings.source}. Check that there is memory enough, or name a smaller model."
        )

    async def stop(self) -> None:
        if self._child:
            with contextlib.suppress(ProcessLookupError):
                self._child.kill()
            await self._child.wait()
