"""The doctor's check that the project's tests start in the sandbox, made by running them."""

import os
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Literal

from fleet.checks import suite_commands
from fleet.checks.command import succeeded
from fleet.checks.suite.formats import ReportedOutcome
from fleet.checks.suite.runners import find_suites
from fleet.checks.suite.running import SuiteRun, run_tests
from fleet.checks.suite.setup_problems import find_setup_problem
from fleet.types.errors import FleetError, Stop
from fleet.types.home import HomeConfig
from fleet.types.project import Project
from fleet.types.text import tail
from fleet.workspace import PrivateCopy, open_workspace
from fleet.workspace.toolchains import user_home

# A suite that still runs after this long is stopped, and counts as able to start.
START_SECONDS = 30
ProjectResult = tuple[str, Literal["ready", "note", "miss"], tuple[str, ...]]


async def diagnose_project(home: HomeConfig, root: Path, test: str | None) -> list[ProjectResult]:
    """Return a name, a status and details for each suite that judges an agent, and for bad settings."""
    project = home.project.for_run(home.env, test)
    results: list[ProjectResult] = []
    if problems := tuple(_settings_problems(project, root)):
        results.append(("settings", "note", problems))
    commands = suite_commands(check for agent in home.agents.values() for check in agent.checks)
    if not commands:
        return results
    if user_home().resolve().is_relative_to(root.resolve()):
        return [*results, ("tests", "note", (f"{root} is no project. Name one with --workspace.",))]
    with tempfile.TemporaryDirectory(prefix="fleet-doctor-", ignore_cleanup_errors=True) as store:
        try:
            workspace = open_workspace(
                root, store=Path(store), protected=home.protected, sandbox=home.sandbox, project=project
            )
            suites = {each.command: each for command in commands for each in find_suites(command, workspace)}
            for runner in suites.values():
                copy = await workspace.fork("doctor")
                results.append(_result(await run_tests(runner, copy, seconds=START_SECONDS), copy))
                await copy.discard()
        except (FleetError, Stop) as error:
            return [*results, ("tests", "miss", (str(error),))]
    none = f"none were found in {root}. If it has some, name their command as `project.test`."
    return results if suites else [*results, ("tests", "ready", (none,))]


def _settings_problems(project: Project, root: Path) -> Iterator[str]:
    for path in project.read:
        if not os.path.exists(root / os.path.expanduser(path)):
            yield f"`project.read` names {path}, which does not exist."
    for name, value in project.env.items():
        if value is None:
            yield f"`project.env` names {name}, which is not set in your shell or the home's .env."


def _result(suite_run: SuiteRun, copy: PrivateCopy) -> ProjectResult:
    command, done = suite_run.runner.command, suite_run.done
    if obstacle := find_setup_problem(suite_run, copy):
        return command, "miss" if obstacle.stops else "note", (str(obstacle), tail(done.output))
    passed, failed = (
        len(suite_run.with_outcome(ReportedOutcome.PASSED)),
        len(suite_run.with_outcome(ReportedOutcome.FAILED)),
    )
    python = (
        f", with {copy.context.environment.python}" if suite_run.runner.kind in ("pytest", "unittest") else ""
    )
    if done.timed_out:
        return command, "ready", (f"started in the sandbox, and was stopped after {START_SECONDS} s{python}",)
    counts = f"{passed} passed, {failed} failed" if suite_run.outcomes else f"exited {done.exit_code}"
    if succeeded(done):
        return command, "ready", (f"{counts} in the sandbox{python}",)
    hint = "If it passes in your shell, it may need `project.read` or `project.env`."
    return command, "note", (f"{counts} in the sandbox{python}. {hint}", tail(done.output))
