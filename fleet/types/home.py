"""The types of a loaded home."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, Literal

from fleet.types.agent import Agent, Budget
from fleet.types.messages import ModelSpec
from fleet.types.project import Project
from fleet.types.rule_table import RuleTable

SandboxChoice = Literal["auto", "bubblewrap", "landlock", "seatbelt", "none"]
NOTIFIED_BY_DEFAULT = ("waiting", "needs_input", "partial", "failed")


@dataclass(frozen=True, slots=True)
class NotifyTarget:
    """An entry of `notify`: the variable that holds its URL, its statuses, and its line in fleet.yaml."""

    url_env: str
    on: tuple[str, ...] = NOTIFIED_BY_DEFAULT
    line: int = 1


@dataclass(frozen=True, slots=True)
class SearchConfig:
    """The provider behind `web_search`."""

    provider: Literal["searxng", "brave", "tavily"]
    url: str | None = None
    api_key_env: str | None = None


@dataclass(frozen=True, slots=True)
class HomeConfig:
    """A loaded home: its settings and its agents. For a run, `agents` may hold only those it can reach.

    `env` is the process's environment over the home's `.env`. It holds keys, so it is never shown.
    `state_elsewhere` replaces `state/` in an eval case. `outside_files` are the files outside `agents/` that
    the home refers to, such as a check named `../../checks.py:name`.
    """

    path: Path
    agents: Mapping[str, Agent]
    root: str = "orchestrator"
    grader: str = "eval-grader"
    models: Mapping[str, ModelSpec] = field(default_factory=dict)
    concurrency: int = 16
    budget: Budget = Budget()
    vars: Mapping[str, Any] = field(default_factory=dict)
    search: SearchConfig | None = None
    sandbox: SandboxChoice = "auto"
    env: Mapping[str, str] = field(default_factory=dict, repr=False)
    state_elsewhere: Path | None = None
    rules: RuleTable = field(default_factory=RuleTable)
    project: Project = field(default_factory=Project)
    outside_files: tuple[Path, ...] = ()
    notify: tuple[NotifyTarget, ...] = ()
    telemetry: Literal["otel"] | None = None

    @property
    def state(self) -> Path:
        return self.state_elsewhere or self.path / "state"

    @property
    def protected(self) -> tuple[Path, ...]:
        """The folders that no tool may touch."""
        return self.path / "agents", self.path / "evals", self.path / "state"

    def needs_grader(self, agent: Agent, *, as_part: bool = False) -> bool:
        """Return whether the grader scores an agent's work, which it does if the rubric has criteria.

        The root's plan is graded only if the root has a rubric of its own. `as_part` says that the agent is
        given a task rather than a goal to plan, and then the general rubric applies to the root too.
        """
        only_plans = agent.name == self.root and not (as_part or agent.rubric or agent.graph)
        return agent.name != self.grader and not only_plans and bool(agent.judged_by.criteria)

    def team(self, name: str) -> list[Agent]:
        """Return an agent and every agent that it can reach, each once."""
        names = [name]
        for member in names:
            names += [other for other in self.agents[member].reaches if other not in names]
        return [self.agents[member] for member in names]
