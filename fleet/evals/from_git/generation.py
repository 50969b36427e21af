"""Going through a project's commits, and writing a case file for each one that makes a case."""

import os
import tempfile
from collections.abc import AsyncIterator
from dataclasses import dataclass
from pathlib import Path

from fleet.checks import may_ask, suite_commands
from fleet.checks.built_in.hidden_tests import HiddenTests
from fleet.config import LoadResult
from fleet.config.evals import read_evals
from fleet.evals.case_text import case_file_text
from fleet.evals.from_git.verification import Skipped, SkipReason, skip_by_paths, verify
from fleet.store.disk import DiskError, write_atomically
from fleet.store.secrets import Secrets
from fleet.types.agent import Agent
from fleet.types.checks import TESTS_PASS
from fleet.types.errors import FleetError, Stop
from fleet.types.messages import Json
from fleet.workspace.checkouts import Checkouts
from fleet.workspace.history import Commit
from fleet.workspace.sandbox.backends import choose_sandbox
from fleet.workspace.tree import remove

TAG = "from-git"


@dataclass(frozen=True, slots=True)
class CommitCase:
    """The case of a commit. It is not `new` if an earlier call wrote it."""

    name: str
    file: Path
    new: bool


@dataclass(frozen=True, slots=True)
class Examined:
    """What became of one commit, which is the `number`th of `total`."""

    commit: Commit
    outcome: CommitCase | Skipped
    number: int
    total: int


class CaseMaker:
    """Makes cases for an agent from the commits of a project. `test` replaces the agent's test command."""

    def __init__(self, reading: LoadResult, agent: Agent, project: Path, test: str | None) -> None:
        self._home, self._project = reading.home, project.resolve()
        self._secrets = Secrets.of(self._home)
        (self._evals,) = read_evals(reading, [agent.name])
        if self._evals.has_adapter:
            raise FleetError(f"{agent.name} is scored by its evals/adapter.yaml, so it has no cases.")
        team = self._home.team(agent.name)
        if not any(member.writes_files for member in team):
            raise FleetError(f"{agent.name} cannot change files, so it would fail every case. Name a coder.")
        checks = [check for member in team for check in member.checks]
        self._command = test or next(iter(suite_commands(checks)), "auto")
        # Nobody is there to approve an edit to an old test, and the hidden tests replace it anyway.
        self._approves = agent.gates_parts and may_ask(checks)
        self._known = {
            check.value.commit: CommitCase(case.name, case.file, new=False)
            for case in self._evals.cases
            for check in case.expect
            if isinstance(check.value, HiddenTests)
        }

    async def examine(self, last: int) -> AsyncIterator[Examined]:
        """Yield what becomes of each of the last commits. A case is on disk before it is yielded."""
        choose_sandbox(self._home.sandbox)
        with tempfile.TemporaryDirectory(prefix="fleet-cases-", ignore_cleanup_errors=True) as name:
            scratch = Path(name).resolve()
            checkouts = Checkouts(self._project, self._home, self._secrets, scratch)
            commits = list(checkouts.history.main_line(last))
            for number, commit in enumerate(commits, 1):
                try:
                    outcome = await self._case_for(commit, checkouts, scratch / commit.id[:12])
                except DiskError:
                    raise
                except (FleetError, Stop) as error:
                    outcome = Skipped(
                        SkipReason.UNUSABLE, error.detail if isinstance(error, Stop) else str(error)
                    )
                finally:
                    remove(scratch / commit.id[:12])
                yield Examined(commit, outcome, number, len(commits))

    async def _case_for(self, commit: Commit, checkouts: Checkouts, folder: Path) -> CommitCase | Skipped:
        name = f"commit-{commit.id[:10]}"
        file = self._evals.folder / TAG / f"{name}.yaml"
        if known := next((case for hash, case in self._known.items() if commit.id.startswith(hash)), None):
            return known
        if os.path.lexists(file):
            return CommitCase(name, file, new=False)
        if not commit.parents:
            return Skipped(SkipReason.NO_PARENT)
        if skipped := skip_by_paths(list(checkouts.history.changes(commit))):
            return skipped
        if not (message := checkouts.history.message(commit)):
            return Skipped(SkipReason.NO_MESSAGE)
        copy = await checkouts.open(commit.parents[0], folder).fork("parent")
        if isinstance(check := await verify(commit.id, self._command, copy), Skipped):
            return check
        write_atomically(file, case_file_text(self._case(name, message, commit, check)).encode())
        return CommitCase(name, file, new=True)

    def _case(self, name: str, message: str, commit: Commit, check: HiddenTests) -> Json:
        project = Path(os.path.relpath(self._project, self._home.path)).as_posix()
        # A name that holds a key cannot be stored, and once redacted it would match no test.
        tests = [test for test in check.tests if self._secrets.redact(test) == test]
        return {
            "name": name,
            "input": self._secrets.redact(message),
            "checkout": {"project": project, "commit": commit.parents[0]},
            "tags": [TAG],
            **({"approve": [TESTS_PASS]} if self._approves else {}),
            "expect": [{"hidden_tests": {"commit": check.commit, "command": check.command, "tests": tests}}],
        }
