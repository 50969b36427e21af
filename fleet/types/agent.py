"""An agent, as its folder describes it."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import TYPE_CHECKING, Literal

from fleet.types.checks import Check
from fleet.types.mcp import McpServer, McpTool, Remote
from fleet.types.messages import Json, ModelSpec
from fleet.types.program import Program

if TYPE_CHECKING:  # These are in higher layers. An agent only carries them.
    from fleet.graphs.spec import Graph
    from fleet.tools.built_in.definition import BuiltInTool

Effect = Literal["read", "write", "external"]
# What a sandbox reaches: nothing, the whole network, or only these hosts.
Network = bool | tuple[str, ...]

# The window, in tokens, of a small model that does not give its `context`.
SMALL_WINDOW = 8192


@dataclass(frozen=True, slots=True)
class Grant:
    """Permission to use one tool. A denied tool has no grant. None for `paths` or `hosts` means no limit."""

    mode: Literal["allow", "ask"] = "allow"
    paths: tuple[str, ...] | None = None
    hosts: tuple[str, ...] | None = None
    network: Network = False
    timeout: float = 120


@dataclass(frozen=True, slots=True)
class OwnTool:
    """A function under `tools/`, as read from its source without running it."""

    name: str
    file: Path
    effect: Effect
    network: bool = False


@dataclass(frozen=True, slots=True)
class Skill:
    """A folder of instructions that an agent can load when it needs them."""

    name: str
    description: str
    folder: Path


@dataclass(frozen=True, slots=True)
class Limits:
    """An agent's limits: `turns` and `minutes` per attempt, `attempts` per part, and `parts` per plan."""

    turns: int = 30
    attempts: int = 3
    minutes: float | None = 10
    parts: int = 20


@dataclass(frozen=True, slots=True)
class Budget:
    """A limit on spending. None means no limit."""

    usd: float | None = None
    tokens: int | None = None
    minutes: float | None = None


@dataclass(frozen=True, slots=True)
class Requires:
    """What an agent needs on the machine. `fleet doctor` looks for each; a run does not."""

    programs: tuple[str, ...] = ()
    modules: tuple[str, ...] = ()
    env: tuple[str, ...] = ()
    vars: tuple[str, ...] = ()


@dataclass(frozen=True, slots=True)
class Rubric:
    """What work is judged by: criteria for the grader, and checks that code runs."""

    name: str
    criteria: Mapping[str, str]
    checks: tuple[Check, ...] = ()


GENERAL_RUBRIC = Rubric(
    "general",
    {
        "completeness": "The output does all that the task asks.",
        "correctness": "The output is right, and claims nothing that the evidence contradicts.",
    },
)


@dataclass(frozen=True, slots=True)
class Agent:
    """An agent, loaded from its folder.

    `instructions` is the final text, and `rubric` is None when the folder has none. `examples` are sample
    tasks, for planners. `built_in_tools` holds the definitions of the built-in tools in `grants`. `graph` is
    the graph that it runs: that of graph.yaml, or `small_graph` when its model is small. With a `program`,
    that does its work, and it has no model or tools.
    """

    name: str
    folder: Path
    description: str
    instructions: str
    model: ModelSpec
    subagents: tuple[str, ...] = ()
    fallback: str | None = None
    limits: Limits = Limits()
    budget: Budget = Budget()
    output_schema: Json | None = None
    grants: Mapping[str, Grant] = field(default_factory=dict)
    built_in_tools: Mapping[str, "BuiltInTool"] = field(default_factory=dict)
    own_tools: Mapping[str, OwnTool] = field(default_factory=dict)
    skills: tuple[Skill, ...] = ()
    rubric: Rubric | None = None
    graph: "Graph | None" = None
    mcp_tools: Mapping[str, McpTool] = field(default_factory=dict)
    remote: Remote | None = None
    requires: Requires = Requires()
    retry: Literal["fresh", "keep"] = "fresh"
    conventions: bool = True
    examples: tuple[str, ...] = ()
    small_graph: "Graph | None" = None
    program: Program | None = None

    @property
    def system_prompt(self) -> str:
        """The instructions. For a small model they may fill about a quarter of the window, and no more."""
        most_characters = (self.model.context or SMALL_WINDOW) if self.model.small else None
        return self.instructions[:most_characters]

    @property
    def is_orchestrator(self) -> bool:
        """Whether a model plans its parts. A graph calls its subagents as its nodes say."""
        return bool(self.subagents) and self.graph is None

    @property
    def gates_parts(self) -> bool:
        """Whether the work that it delegates can be graded, even if its own output is not."""
        return self.is_orchestrator or bool(self.graph and self.graph.gates_parts)

    @property
    def models(self) -> tuple[ModelSpec, ...]:
        """The models that it calls itself, each once."""
        if self.remote or self.program:
            return ()
        found = [each or self.model for each in self.graph.models] if self.graph else [self.model]
        return tuple({repr(each): each for each in found}.values())

    @property
    def checks(self) -> tuple[Check, ...]:
        """The checks of its rubric and of its graph's nodes."""
        return (self.rubric.checks if self.rubric else ()) + (self.graph.checks if self.graph else ())

    @property
    def judged_by(self) -> Rubric:
        """Its own rubric, or the general one."""
        return self.rubric or GENERAL_RUBRIC

    @property
    def reaches(self) -> tuple[str, ...]:
        """The agents that this one can call."""
        return tuple(dict.fromkeys((*self.subagents, *filter(None, [self.fallback]))))

    @property
    def servers(self) -> tuple[McpServer, ...]:
        """The MCP servers that it can call, each once."""
        granted = (tool.server for name, tool in self.mcp_tools.items() if name in self.grants)
        return (self.remote.server,) if self.remote else tuple(dict.fromkeys(granted))

    def effect_of(self, tool: str) -> Effect:
        if tool in self.mcp_tools:
            return self.mcp_tools[tool].effect
        return self.own_tools[tool].effect if tool in self.own_tools else self.built_in_tools[tool].effect

    @property
    def runs_commands(self) -> bool:
        """Whether it is a program, or one of its tools runs commands in the sandbox."""
        return bool(self.program) or any(tool.runs_commands for tool in self.built_in_tools.values())

    @property
    def reading_grants(self) -> tuple[Grant, ...]:
        """The grants of its built-in tools that list or read the workspace's files."""
        return tuple(self.grants[name] for name, tool in self.built_in_tools.items() if tool.reads_files)

    @property
    def writes_files(self) -> bool:
        return bool(self.program) or any(self.effect_of(tool) == "write" for tool in self.grants)

    @property
    def file_paths(self) -> tuple[str, ...]:
        """The globs of the files whose contents its tools can read or write."""
        if self.runs_commands:
            return ("**",)
        bounds = [
            self.grants[name].paths
            for name, tool in self.built_in_tools.items()
            if tool.reads_files == "contents"
        ]
        bounds += [self.write_paths] if self.writes_files else []
        return tuple(glob for paths in bounds for glob in paths or ("**",))

    @property
    def write_paths(self) -> tuple[str, ...] | None:
        """The globs that limit what the agent writes, by any tool. None when its policy names none."""
        if self.program:
            return self.program.paths
        bounds = [
            grant.paths
            for tool, grant in self.grants.items()
            if grant.paths is not None and self.effect_of(tool) == "write"
        ]
        return tuple(glob for paths in bounds for glob in paths) if bounds else None
