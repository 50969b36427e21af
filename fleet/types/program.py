"""A program that does an agent's work, such as another maker's coding agent, and what it says of itself."""

import shlex
from dataclasses import dataclass
from typing import Literal

# The `tool` of the approvals that a program asks for, and the name that `--approve` takes for them.
PROGRAM = "program"
# The endings by which a word of a command is taken to name a script.
SCRIPT_SUFFIXES = (".py", ".js", ".mjs", ".cjs", ".ts", ".sh", ".rb", ".jar")


@dataclass(frozen=True, slots=True)
class Program:
    """A program's command, from agent.yaml, and what policy.yaml grants it.

    `env` names variables, and `read` paths that start with `~/`. None for `paths` means the whole workspace.
    """

    command: tuple[str, ...]
    protocol: Literal["acp", "text"]
    mode: Literal["allow", "ask"] = "allow"
    hosts: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    read: tuple[str, ...] = ()
    paths: tuple[str, ...] | None = None

    def __str__(self) -> str:
        return shlex.join(self.command)

    @property
    def name(self) -> str:
        return self.command[0].rpartition("/")[2]


@dataclass(frozen=True, slots=True)
class Claim:
    """Something that a program says it did or plans. It is shown to people, and is never evidence."""

    kind: Literal["message", "plan", "tool"]
    title: str
    status: str = ""
    detail: str = ""
