"""Who is compared, and installing each into an environment of its own, outside the checkout."""

import os
import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path

HERE = Path(__file__).resolve().parent
CHECKOUT = HERE.parent.parent
CACHE = Path(os.environ.get("XDG_CACHE_HOME") or Path.home() / ".cache") / "fleet-bench"
_VERSIONS = (
    "import sys, importlib.metadata as m; print(*(f'{n} {m.version(n)}' for n in sys.argv[1:]), sep=', ')"
)


@dataclass(frozen=True)
class System:
    """`key` names its environment and its program. `packages` are installed, and their versions reported."""

    name: str
    key: str
    packages: tuple[str, ...]

    @property
    def python(self) -> Path:
        return CACHE / f"{self.key}-{sys.implementation.cache_tag}" / "bin" / "python"

    def command(self, url: str, goal: str) -> list[str]:
        if self is FLEET:
            return [str(self.python.with_name("fleet")), "run", goal]
        return [str(self.python), str(HERE / "programs" / f"with_{self.key}.py"), url, goal]

    def install(self) -> str:
        """Install with bytecode compiled, and give the versions. Fleet is built anew from the checkout."""
        uv, environment = shutil.which("uv"), self.python.parent.parent
        if not self.python.exists():
            _run(sys.executable, "-m", "venv", *(["--without-pip"] if uv else []), environment)
        wanted = [CHECKOUT] if self is FLEET else self.packages
        if uv:
            options = ["--compile-bytecode", "--reinstall-package", "fleet-agents", "--python", self.python]
            _run(uv, "pip", "install", "--quiet", *options, *wanted)
        else:
            _run(self.python, "-m", "pip", "install", "--quiet", *wanted)
        return _run(self.python, "-c", _VERSIONS, *(name.partition("[")[0] for name in self.packages))


FLEET = System("Fleet", "fleet", ("fleet-agents", "aiohttp", "pydantic"))
AS_DOCUMENTED = (
    System(
        "LangGraph, SQLite",
        "langgraph",
        ("langgraph", "langgraph-checkpoint-sqlite", "langchain", "langchain-openai", "openai"),
    ),
    System("OpenAI Agents SDK", "openai_agents", ("openai-agents", "openai")),
    System("Pydantic AI", "pydantic_ai", ("pydantic-ai-slim[openai]", "openai")),
)
TUNED = System("LangGraph, tuned", "langgraph_tuned", ("langgraph", "langchain-openai", "openai[aiohttp]"))
PEERS = (*AS_DOCUMENTED, TUNED)
FLOOR = System("Bare aiohttp", "aiohttp", ("aiohttp",))
SYSTEMS = (FLEET, *PEERS, FLOOR)


def _run(*command: str | Path) -> str:
    ended = subprocess.run(command, stdout=subprocess.PIPE, text=True)
    if ended.returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}\nTo install afresh, delete {CACHE}.")
    return ended.stdout.strip()
