"""The state that a worker keeps for each starting command whose requirements it meets."""

import contextlib
import tempfile
import time
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path

from fleet.config import read_home
from fleet.distributed.cases import WorkerCases
from fleet.distributed.reporter import Reporter
from fleet.distributed.requirements import WorkerRequirements, differences, files_in, requirements_of
from fleet.distributed.worker_attempts import WorkerAttempts
from fleet.models import ModelPool
from fleet.tools.mcp import require_prerequisites
from fleet.types.errors import FleetError
from fleet.types.messages import Json
from fleet.workspace.tree import remove


class WorkerHome:
    """A worker's home, and the command that sets up a project there.

    Python that was imported stays so, which is why an edit needs a restart.
    """

    def __init__(self, path: Path, env: Mapping[str, str], setup: str | None = None) -> None:
        self.path, self.env, self.setup = path, env, setup
        self._at_start = {scoring: files_in(path, scoring) for scoring in (False, True)}

    def edited(self, scoring: bool) -> str:
        return differences(self._at_start[scoring], files_in(self.path, scoring))


class WorkerSession:
    """The home and models for one starting command. Raises `FleetError` if the worker does not match."""

    def __init__(
        self, folders: WorkerHome, requirements: WorkerRequirements, notify: Callable[[str], None]
    ) -> None:
        reading = read_home(folders.path, folders.env, requirements.model)
        home = self._home = reading.home
        if names := differences(
            requirements.marks, requirements_of(home, requirements.model, requirements.scoring).marks
        ):
            raise FleetError(f"it differs in {names}. Give it the same agents/, and start it again.")
        if names := folders.edited(requirements.scoring):
            raise FleetError(f"it was started before an edit to {names}. Start it again.")
        self._scratch = Path(tempfile.mkdtemp(prefix="fleet-worker-"))
        self._models = ModelPool(home.env, home.concurrency, notify)
        self._attempts = WorkerAttempts(home, self._models, self._scratch, folders.setup)
        self._cases = WorkerCases(reading, self._models, self._scratch) if requirements.scoring else None
        self._jobs, self._last_used = 0, time.monotonic()
        # Why it could not begin a job, by the job's id, so that it does not run the tests again to find out.
        self.refused: dict[str, str] = {}

    @property
    def idle_seconds(self) -> float:
        return 0 if self._jobs else time.monotonic() - self._last_used

    @contextlib.contextmanager
    def in_use(self) -> Iterator[None]:
        self._jobs += 1
        try:
            yield
        finally:
            self._jobs, self._last_used = self._jobs - 1, time.monotonic()

    def require_keys(self, name: str) -> None:
        """A case may be scripted or replayed, and then needs none."""
        if self._cases:
            return
        home = self._home
        agent, grader = home.agents[name], home.agents.get(home.grader)
        graded_by = grader.models if grader and home.needs_grader(agent, as_part=True) else ()
        for model in (*agent.models, *graded_by):
            self._models.preflight(model)
        for server in agent.servers:
            require_prerequisites(server, home.env)

    async def make(self, agent: str, request: Json, reporter: Reporter) -> Json:
        if self._cases:
            return await self._cases.make(agent, request)
        return await self._attempts.make(self._home.agents[agent], request, reporter)

    async def aclose(self) -> None:
        await self._models.aclose()
        remove(self._scratch)
