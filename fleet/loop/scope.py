"""Where work happens: the run's services, and one place in that run."""

import asyncio
from collections import defaultdict
from collections.abc import Awaitable, Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Protocol

from fleet.store.approvals import Decision, DecisionStore
from fleet.store.budget import Ledger
from fleet.store.events import Event, EventHandler
from fleet.store.secrets import Secrets
from fleet.store.steps import Step
from fleet.tools.mcp import McpClients
from fleet.tools.stdout import hidden_keys
from fleet.tools.toolbox import Toolbox
from fleet.types.agent import Agent
from fleet.types.home import HomeConfig
from fleet.types.images import Image
from fleet.types.messages import Model, ModelSpec
from fleet.types.outcomes import Approval, Invoke, Outcome
from fleet.types.work import Action, Task
from fleet.workspace import PrivateCopy, Workspace

Approver = Callable[[Approval], Awaitable[Decision | None]]
# Makes and judges an attempt on another machine. It gives the gate's `Attempt`.
AttemptExecutor = Callable[[Agent, Task, "Scope", PrivateCopy | None], Awaitable[Any]]


class ModelSource(Protocol):
    def get(self, spec: ModelSpec) -> Model: ...

    def window(self, spec: ModelSpec) -> int | None: ...


@dataclass(frozen=True, slots=True)
class Run:
    """What every part of one run shares.

    `park` puts whatever is parked in an outcome on the parked list. `person` is there only on a terminal.
    `actions` holds the external calls made so far, by part. `workers` bounds the attempts under way.
    `attachments` are shown with the first prompt of every conversation.
    """

    id: str
    home: HomeConfig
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
    max_items: int | None = None
    remote_executor: AttemptExecutor | None = None
    attachments: tuple[Image, ...] = ()
    toolbox: Callable[[Agent, HomeConfig, Workspace], Toolbox] = Toolbox
    actions: defaultdict[str, list[Action]] = field(default_factory=lambda: defaultdict(list))
    locks: defaultdict[str, asyncio.Lock] = field(default_factory=lambda: defaultdict(asyncio.Lock))

    def __post_init__(self) -> None:
        hidden_keys.add(self.secrets)


@dataclass(frozen=True, slots=True)
class Scope:
    """`part` is the id of the part being worked on, and `payers` the agents whose budgets that draws on."""

    run: Run
    step: Step
    workspace: Workspace
    part: str = ""
    payers: tuple[str, ...] = ()

    def __truediv__(self, name: str) -> "Scope":
        return Scope(self.run, self.step / name, self.workspace, self.part, self.payers)

    def nested_id(self, name: str) -> str:
        """The id of a part within this one, as in `a/b`."""
        return f"{self.part}/{name}".lstrip("/")

    def paid_by(self, agent: Agent) -> "Scope":
        return self if agent.name in self.payers else replace(self, payers=(*self.payers, agent.name))

    def emit(self, kind: str, /, **data: Any) -> None:
        self.run.watch(Event(kind, self.part, data))
