"""Making sure that a project's tests can start, before anything is spent on making them pass."""

from collections.abc import Sequence

from fleet.checks import suite_commands
from fleet.loop.scope import Scope
from fleet.store import keys, kinds
from fleet.types.agent import Agent
from fleet.types.checks import TESTS_PASS
from fleet.types.errors import FleetError, Reason, Stop
from fleet.types.outcomes import Part
from fleet.types.work import Task
from fleet.workspace import PrivateCopy


async def require_planned_suites(parts: Sequence[Part], scope: Scope) -> None:
    """Raise FleetError, before any part of a plan starts, if the tests that will judge one cannot start.

    Tests that run on a worker, or that an earlier part may repair, are left to `require_suites`.
    """
    home = scope.run.home
    agents = {part: home.agents[part.agent] for part in parts if part.agent}
    writing = {part for part, agent in agents.items() if any(m.writes_files for m in home.team(agent.name))}
    for part, agent in agents.items():
        has_begun = (scope / keys.part(part.id)).step.count(kinds.MODEL) > 0
        if suite_commands(agent.checks) and not (
            scope.run.remote_executor or has_begun or (part.needs and writing - {part})
        ):
            # Not a fork: that would pin these files, and a resume would miss the user's fix.
            copy = await scope.workspace.copy_of(await scope.workspace.snapshot(), "set-up")
            await _require(agent, part.task, copy, scope)
            await copy.discard()


async def require_suites(agent: Agent, task: Task, copy: PrivateCopy, scope: Scope) -> None:
    """Raise FleetError if no suite can start. The gate reuses these runs as its baseline."""
    if scope.step.count(kinds.CHECKS):
        return
    warnings = await _require(agent, task.text, copy, scope)
    for warning in warnings if task.feedback is None else ():
        scope.emit("notice", text=scope.run.secrets.redact(warning))


async def require_suites_to_merge(agent: Agent, task: Task, copy: PrivateCopy, scope: Scope) -> None:
    """Raise FleetError if the tests that a worker ran cannot start here, where merged files are checked."""
    try:
        await _require(agent, task.text, copy, scope)
    except FleetError as error:
        raise FleetError(
            f"Part {scope.part} passed on a worker, and is kept. The workspace has changed since it began, "
            f"so this machine must run its tests on the merged files.\n{error}"
        ) from None


async def _require(agent: Agent, task: str, copy: PrivateCopy, scope: Scope) -> list[str]:
    warnings = []
    for command in suite_commands(agent.checks):
        try:
            # Parts that start together then share one run.
            async with scope.run.locks[TESTS_PASS]:
                warnings += await _try_suites(command, task, copy)
        except Stop as stop:
            await copy.discard()
            raise FleetError(
                f"{scope.run.secrets.redact(stop.detail)}\nNo attempt of {agent.name} was used. "
                "`fleet doctor` shows what the tests print. It and `fleet resume` take --test COMMAND."
            ) from None
    return warnings


async def _try_suites(command: str, task: str, copy: PrivateCopy) -> list[str]:
    """Run the suites on the base, and return their set-up problems. Raise `Stop` if none starts."""
    from fleet.checks.subject import scratch_copy
    from fleet.checks.suite.baseline import baseline
    from fleet.checks.suite.runners import find_suites
    from fleet.checks.suite.setup_problems import find_setup_problem

    async with scratch_copy(copy, ()) as base:
        suites = find_suites(command, base)
    runs = [await baseline(each.command, copy) for each in suites]
    found = [each for run in runs if (each := find_setup_problem(run, copy, task))]
    if runs and sum(each.stops for each in found) == len(runs):
        raise Stop(Reason.AGENT_ERROR, "\n".join(map(str, found)))
    return list(map(str, found))
