"""A run's folder under `state/runs/`, which holds its request, its journal and its report."""

import contextlib
import json
import secrets
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path

from fleet.store.disk import write_atomically, writing
from fleet.store.serialization import dump, load
from fleet.types.errors import FleetError
from fleet.types.messages import Json
from fleet.types.run_request import RunRequest

VERSION = 1
# A Fleet that does not know --branch, --review-plan or threads must refuse such a run. It would resume it in
# the working tree, with no review, or with a goal that makes no sense alone.
EXTENDED_VERSION = 2


class RunBusyError(FleetError):
    """The error for a run that another process is working on."""


def new_run_id() -> str:
    """Return the id for a new run. Ids sort by time, down to the millisecond."""
    now = datetime.now(UTC)
    return f"{now:%Y%m%d-%H%M%S}-{now.microsecond // 1000:03x}{secrets.token_hex(2)}"


def make_state(state: Path) -> None:
    """Make a new `state/` that git ignores. One that has runs is left as its user has it."""
    if not (state / ".gitignore").exists() and not (state / "runs").exists():
        write_atomically(state / ".gitignore", b"*\n!.gitignore\n")


@dataclass(frozen=True, slots=True)
class RunHeader:
    """The content of run.json: the request (stored as `order`), and what the run began with.

    `files` holds the hash of each file of each agent in the run, and `rules` the hash of the rule table.
    """

    started_at: str
    order: RunRequest
    files: Mapping[str, Mapping[str, str]] = field(default_factory=dict)
    rules: str | None = None


@dataclass(frozen=True, slots=True)
class RunFolder:
    """The folder of one run. Its name is the run's id."""

    path: Path

    @classmethod
    def create(
        cls,
        state: Path,
        request: RunRequest,
        files: Mapping[str, Mapping[str, str]],
        rules: str | None = None,
        run_id: str | None = None,
    ) -> "RunFolder":
        """Make a new run's folder and write its header."""
        now = datetime.now(UTC)
        folder = cls(state / "runs" / (run_id or new_run_id()))
        make_state(state)
        folder.save_header(RunHeader(now.strftime("%Y-%m-%dT%H:%M:%SZ"), request, files, rules))
        return folder

    @classmethod
    def all(cls, state: Path) -> list["RunFolder"]:
        """Return the home's runs, oldest first."""
        return [cls(header.parent) for header in sorted(state.glob("runs/*/run.json"))]

    @classmethod
    def find(cls, state: Path, name: str | None) -> "RunFolder":
        """Return the run whose id starts or ends with `name`. With no name, return the latest."""
        runs = cls.all(state)
        if not runs:
            raise FleetError(f'There are no runs in {state}. Start one with: fleet run "your goal"')
        if name is None:
            return runs[-1]
        found = [run for run in runs if run.id.startswith(name) or run.id.endswith(name)]
        if len(found) != 1:
            problem = f"fits {len(found)} runs" if found else "is not the id of a run"
            raise FleetError(f'"{name}" {problem}. `fleet runs` lists them.')
        return found[0]

    @property
    def id(self) -> str:
        return self.path.name

    @property
    def journal(self) -> Path:
        return self.path / "journal.jsonl"

    def exists(self) -> bool:
        """Return whether the run has been made. A folder with no header is not a run."""
        return (self.path / "run.json").exists()

    def header(self) -> RunHeader:
        path = self.path / "run.json"
        try:
            stored = json.loads(path.read_bytes())
            if stored["version"] not in (VERSION, EXTENDED_VERSION):
                raise FleetError(f"{path}: version {stored['version']} needs a newer Fleet.")
            return load(RunHeader, stored)
        except (OSError, ValueError, TypeError, KeyError) as error:
            raise FleetError(f"{path}: cannot be read ({str(error).splitlines()[0]}).") from None

    def save_header(self, header: RunHeader) -> None:
        request = header.order
        version = EXTENDED_VERSION if request.branch or request.review_plan or request.thread else VERSION
        self.save("run.json", {"version": version, **dump(RunHeader, header)})

    def save(self, name: str, content: Json) -> None:
        write_atomically(self.path / name, json.dumps(content, indent=2).encode())

    @contextlib.contextmanager
    def held(self) -> Iterator[None]:
        """Lock the run for this process. The lock is released when the process ends, even by a kill."""
        from filelock import FileLock, Timeout

        lock = FileLock(self.path / "lock", thread_local=False)
        with writing(self.path / "lock"):
            try:
                # `is_running` in another process takes the lock for a moment, so wait a little.
                lock.acquire(timeout=0.2, poll_interval=0.02)
            except Timeout:
                raise RunBusyError(
                    f"Run {self.id} is running in another process. Wait for it, or end it."
                ) from None
        try:
            yield
        finally:
            lock.release()

    def is_running(self) -> bool:
        try:
            with self.held():
                return False
        except FleetError as error:
            return isinstance(error, RunBusyError)
