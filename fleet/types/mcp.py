"""The types for MCP: servers, their tools, remote agents, and the answer of a served agent."""

from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True, slots=True)
class McpServer:
    """An MCP server: either a `url`, or a `command` that runs in `folder` with the variables in `env`."""

    name: str
    command: tuple[str, ...] = ()
    folder: Path | None = None
    env: tuple[str, ...] = ()
    url: str | None = None
    token_env: str | None = None
    start_timeout: float = 30

    def __str__(self) -> str:
        return f'The MCP server "{self.name}"' if self.command else f'"{self.name}" at {self.host}'

    @property
    def host(self) -> str:
        """The host and port alone, since the rest of an address can hold a key."""
        from urllib.parse import urlsplit

        return urlsplit(self.url or "").netloc


@dataclass(frozen=True, slots=True)
class McpTool:
    """A tool on an MCP server, under the server's own `name`. The policy sets `effect`, never the server."""

    server: McpServer
    name: str
    effect: Literal["read", "external"] = "external"


@dataclass(frozen=True, slots=True)
class Remote:
    """An agent that `fleet serve` offers elsewhere."""

    server: McpServer
    agent: str


# MCP clients see this class's name and docstring, in the output schema of every served agent.
@dataclass(frozen=True, slots=True)
class Answer:
    """How a call to a served agent ended. Only an accepted one has an `output`; any other has a `detail`.

    The `detail` of an accepted one names the changes that were dropped, if any were.
    """

    status: Literal["accepted", "parked", "waiting", "failed"]
    run_id: str | None = None
    output: str | None = None
    reason: str | None = None
    detail: str | None = None
    version: Literal[1] = 1

    def __post_init__(self) -> None:
        if (self.status == "accepted") != (self.output is not None):
            raise ValueError("an answer has an output if and only if it is accepted")
