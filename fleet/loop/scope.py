"""The context that is passed down every call of a run."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from fleet.store.approvals import Decision, DecisionStore
from fleet.store.budget import Ledger
from fleet.store.events import Event, EventHandler
from fleet.store.records import Attempt
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.tools.mcp import McpClients
from fleet.tools.stdout import hidden_keys
from fleet.tools.toolbox import Toolbox
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.messages import Model, ModelSpec
from fleet.types.outcomes import Approval, Invoke, Outcome
from fleet.types.run_request import RunRequest
from fleet.types.work import Action, Task
from fleet.workspace import PrivateCopy, Workspace

# Asks a person about a waiting call. It returns None if they leave it for later.
Approver = Callable[[Approval], Awaitable[Decision | None]]


class AttemptExecutor(Protocol):
    """Makes and judges attempts on other machines. `begin` is called before an execution does any work."""

    async def begin(self, scope: "Scope") -> None: ...

    async def __call__(
        self, agent: Agent, task: Task, scope: "Scope", copy: PrivateCopy | None
    ) -> Attempt: ...


class ModelSource(Protocol):
    """Where a run gets its models: the real pool, or an eval's fakes."""

    def get(self, spec: ModelSpec) -> Model: ...

    def window(self, spec: ModelSpec) -> int | None: ...


@dataclass(frozen=True, slots=True)
class Run:
    """The services and state that all parts of one run share. `runtime.assembly.build_run` makes it.

    `request` holds the run's options. `park` puts the parked work in an outcome on the parked list.
    `attempt_slots` limits how many attempts are under way. `approver` is set only if a person can be asked,
    and `remote_executor` only if attempts go to workers. `actions` holds the external calls made so far,
    by part.
    """

    id: str
    home: HomeConfig
    request: RunRequest
    folder: Path
    models: ModelSource
    invoke: Invoke["Scope"]
    park: Callable[[Outcome], Awaitable[None]]
    ledger: Ledger
    decisions: DecisionStore
    secrets: Secrets
    attempt_slots: asyncio.Semaphore
    watch: EventHandler
    servers: McpClients
    approver: Approver | None = None
    remote_executor: AttemptExecutor | None = None
    toolbox: Callable[[Agent, HomeConfig, Workspace], Toolbox] = Toolbox
    actions: defaultdict[str, list[Action]] = field(default_factory=lambda: defaultdict(list))
    locks: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    @property
    def max_items(self) -> int | None:
        return self.request.max_items

    def __post_init__(self) -> None:
        hidden_keys.add(self.secrets)


@dataclass(frozen=True, slots=True)
class Scope:
    """The context passed down every call: the run's services, the workspace and the current step.

    `part` is the id of the part being worked on, and `payers` names the agents whose budgets pay for it.
    `scope / "name"` is the same scope at the step below.
    """

    run: Run
    step: Step
    workspace: Workspace
    part: str = ""
    payers: tuple[str, ...] = ()

    def __truediv__(self, name: str) -> "Scope":
        return Scope(self.run, self.step / name, self.workspace, self.part, self.payers)

    def nested_id(self, name: str) -> str:
        """Return the id of a part within this one, as in `a/b`."""
        return f"{self.part}/{name}".lstrip("/")

    def paid_by(self, agent: Agent) -> "Scope":
        """Return the scope with the agent's budget also paying for the work."""
        return self if agent.name in self.payers else replace(self, payers=(*self.payers, agent.name))

    def emit(self, kind: str, /, **data: Any) -> None:
        """Send a progress event about the current part."""
        self.run.watch(Event(kind, self.part, data))
