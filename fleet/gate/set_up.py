"""Making sure that a project's tests can start, before an agent is paid to make them pass."""

from fleet.contracts.agent import Agent
from fleet.contracts.checks import TESTS_PASS
from fleet.contracts.errors import FleetError, Reason, Stop
from fleet.contracts.work import Task
from fleet.loop.scope import Scope
from fleet.workspace import PrivateCopy


def suite_commands(agent: Agent) -> list[str]:
    """The command of each `tests_pass` that judges an agent. It may be `auto`."""
    return list(dict.fromkeys(str(check.value) for check in agent.checks if check.kind == TESTS_PASS))


async def require_suites(agent: Agent, task: Task, copy: PrivateCopy, scope: Scope) -> None:
    """Raise FleetError if no suite can start. The gate reuses these runs as its baseline."""
    if any(scope.step.below("checks")):
        return
    for command in suite_commands(agent):
        try:
            # Parts that start together then share one run.
            async with scope.run.locks[TESTS_PASS]:
                warnings = await _start(command, task, copy)
        except Stop as stop:
            await copy.discard()
            raise FleetError(
                f"{scope.run.secrets.redact(stop.detail)}\nNo attempt of {agent.name} was used. "
                f"`fleet doctor` shows what the tests print, and `fleet resume {scope.run.id}` goes on. "
                "To name another command, give either --test COMMAND."
            ) from None
        for warning in warnings if task.feedback is None else ():
            scope.tell("notice", text=scope.run.secrets.redact(warning))


async def _start(command: str, task: Task, copy: PrivateCopy) -> list[str]:
    """A warning for each suite that its environment hinders. It is a Stop if that ends them all."""
    from fleet.gate.checks.subject import scratch
    from fleet.gate.checks.suite.baseline import baseline
    from fleet.gate.checks.suite.obstacles import obstacle_in
    from fleet.gate.checks.suite.runners import find_suites

    async with scratch(copy, ()) as base:
        suites = find_suites(command, base)
    trials = [await baseline(each.command, copy) for each in suites]
    found = [each for trial in trials if (each := obstacle_in(trial, copy, task.text))]
    if trials and sum(each.stops for each in found) == len(trials):
        raise Stop(Reason.AGENT_ERROR, "\n".join(map(str, found)))
    return list(map(str, found))
